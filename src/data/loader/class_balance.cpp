#include "data/loader/class_balance.h"

#include "data/splits/order.h"

namespace trainer {

ClassBalance::ClassBalance(const std::vector<std::int32_t>& labels) {
  std::map<int, std::vector<std::int32_t>> by_class;
  for (std::int32_t sample = 0; sample < std::ssize(labels); ++sample) {
    if (labels[sample] >= 0) by_class[labels[sample]].push_back(sample);
  }
  for (auto& [label, members] : by_class) {
    total_ += std::ssize(members);
    classes_.push_back(label);
    members_.push_back(std::move(members));
  }
}

std::map<int, float> ClassBalance::weights() const {
  std::map<int, float> by_class;
  for (std::size_t c = 0; c < classes_.size(); ++c) {
    by_class[classes_[c]] =
        static_cast<float>(total_) / static_cast<float>(classes_.size() * members_[c].size());
  }
  return by_class;
}

std::int64_t ClassBalance::draw(std::uint64_t seed, std::int64_t place) const {
  const auto [turn, c] = std::div(place, std::ssize(members_));
  const std::vector<std::int32_t>& members = members_[c];
  const auto [round, position] = std::div(turn, std::ssize(members));
  return members[SampleOrder::shuffled(std::ssize(members), ~seed - c, round)[position]];
}

}  // namespace trainer
