#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace trainer {

enum class Balancing { none, by_weights, by_sampling };

/// Two ways to make rare classes count as much as common ones.
class ClassBalance {
 public:
  /// The class of each sample. A negative one is never drawn.
  explicit ClassBalance(const std::vector<std::int32_t>& labels);

  bool empty() const { return members_.empty(); }
  /// scikit-learn's "balanced": the samples, over the classes times the samples of that class.
  std::map<int, float> weights() const;
  /// The sample for a place, counted through all epochs. The classes take turns, and each goes
  /// through all of its samples before it repeats one.
  std::int64_t draw(std::uint64_t seed, std::int64_t place) const;

 private:
  std::vector<int> classes_;
  std::vector<std::vector<std::int32_t>> members_;
  std::int64_t total_ = 0;
};

}  // namespace trainer
