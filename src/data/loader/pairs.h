#pragma once

#include <cstdint>
#include <vector>

namespace trainer {

/// Draws pairs for a Siamese network from samples that have classes: every other one from one
/// class, the rest from two.
class PairDrawer {
 public:
  struct Pair {
    std::int64_t first = 0, second = 0;  ///< Positions in `labels`; never equal.
    bool same_class = false;
  };

  /// The class of each sample on one side of the split. Refuses labels that allow no pair of one
  /// of the two kinds.
  explicit PairDrawer(std::vector<std::int32_t> labels);

  /// A pure function of its arguments. An epoch has as many pairs as there are samples.
  Pair draw(std::uint64_t seed, std::int64_t epoch, std::int64_t position) const;

 private:
  struct Class {
    std::int64_t start, size;  ///< Its part of `by_class_`.
  };

  std::vector<std::int32_t> by_class_;
  std::vector<Class> classes_;  ///< Those with more than one sample come first.
  std::int64_t classes_with_pairs_ = 0;
};

}  // namespace trainer
