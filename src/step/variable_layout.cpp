#include "step/variable_layout.h"

#include <algorithm>

#include "base/data_type.h"

namespace trainer {

VariableLayout::VariableLayout(const Variables& variables) : offsets_(variables.size()) {
  const auto lay_out = [&](Variable::Role role) {
    const std::size_t start = total_bytes_;
    for (std::size_t v = variables.size(); v-- > 0;) {
      if (variables[v].role != role) continue;
      if (role == Variable::Role::trainable) trainable_.push_back(v);
      offsets_[v] = total_bytes_;
      total_bytes_ += aligned(element_count(variables[v].shape) * sizeof(float));
    }
    return total_bytes_ - start;
  };
  trainable_bytes_ = lay_out(Variable::Role::trainable);
  statistics_bytes_ = lay_out(Variable::Role::statistic);
  lay_out(Variable::Role::frozen);
}

std::vector<VariableLayout::Bucket> VariableLayout::buckets(std::size_t tail_bytes) const {
  // A small first bucket gets the network going early; larger ones then use it well.
  constexpr std::size_t kFirstBytes = 1U << 20U;
  constexpr std::size_t kLargestBytes = 16U << 20U;
  std::vector<Bucket> all;
  std::size_t start = 0;
  std::size_t enough = kFirstBytes;
  for (const std::size_t variable : trainable_) {
    if (offset(variable) - start < enough) continue;
    all.push_back({start, offset(variable) - start});
    start = offset(variable);
    enough = std::min(2 * enough, kLargestBytes);
  }
  all.push_back({start, trainable_bytes_ + tail_bytes - start});
  return all;
}

}  // namespace trainer
