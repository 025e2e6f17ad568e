#include "device/timeline.h"

namespace trainer {

void Timeline::begin(Detail detail) {
  detail_ = detail;
  spans_.clear();
  if (detail == Detail::none) return;
  if (timers_.empty()) timers_.push_back(device_.make_timer());
  timers_[0]->record(Stream::compute);
}

void Timeline::mark(Activity activity, const Node* node, const Workload& workload) {
  if (detail_ == Detail::none) return;
  spans_.push_back({activity, node, workload, 0});
  if (timers_.size() == spans_.size()) timers_.push_back(device_.make_timer());
  timers_[spans_.size()]->record(Stream::compute);
}

const std::vector<Timeline::Span>& Timeline::spans() {
  for (std::size_t s = 0; s < spans_.size(); ++s) {
    spans_[s].seconds = timers_[s + 1]->seconds_since(*timers_[s]);
  }
  return spans_;
}

}  // namespace trainer
