#pragma once

#include <memory>
#include <vector>

#include "device/device.h"
#include "device/workload.h"
#include "graph/graph.h"

namespace trainer {

/// Where one step's time on the compute stream went, by the device's own clock. It only records
/// events, so it never makes the host wait.
class Timeline {
 public:
  enum class Activity { upload, compute, collective };
  enum class Detail {
    none,
    waits,       ///< The step's ends, and its waits for other ranks.
    operations,  ///< Every node.
  };
  struct Span {
    Activity activity;
    const Node* node;  ///< Null unless it is one node's.
    Workload workload;
    double seconds;
  };

  explicit Timeline(Device& device) : device_(device) {}

  void begin(Detail detail);
  Detail detail() const { return detail_; }
  /// What has been queued since the last mark was this.
  void mark(Activity activity, const Node* node = nullptr, const Workload& workload = {});
  /// One after another. Only once the step has finished.
  const std::vector<Span>& spans();

 private:
  Device& device_;
  Detail detail_ = Detail::none;
  std::vector<std::unique_ptr<Event>> timers_;  ///< One before each span, and one after the last.
  std::vector<Span> spans_;
};

}  // namespace trainer
