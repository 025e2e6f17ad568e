#pragma once

// Which sample comes when. Both are computed and not stored, so they take no memory for any size
// of data, and every rank can find its own samples without asking.

#include <cstdint>

namespace trainer {

/// A permutation of 0 .. size - 1.
class SampleOrder {
 public:
  static SampleOrder sequential() { return {}; }
  static SampleOrder shuffled(std::int64_t size, std::uint64_t seed, std::int64_t epoch);

  std::int64_t operator[](std::int64_t position) const;

 private:
  std::uint64_t size_ = 0;  ///< Zero for the sequential order.
  std::uint64_t seed_ = 0;
  std::uint32_t epoch_ = 0;
  unsigned half_bits_ = 0;
};

enum class SplitRule { random, last, interleaved };

/// Which of `count` cross-validation folds a position belongs to. No seed has a part in it, so the
/// folds of runs with different seeds still fit together. By the random rule, each stretch of
/// `count` samples gives one to each fold.
std::int64_t fold_of(std::int64_t position, std::int64_t total, std::int64_t count, SplitRule rule);

/// Some of a source's samples, in the source's order.
class Subset {
 public:
  static Subset all(std::int64_t size) { return {size, 0, SplitRule::last, 0, false}; }

  /// The random rule holds out one sample from each of `held_out` equal stretches of the data, so
  /// data sorted by class keeps its classes on both sides. The interleaved rule takes the first.
  Subset(std::int64_t total, std::int64_t held_out, SplitRule rule, std::uint64_t seed,
         bool is_held_out)
      : total_(total), held_out_(held_out), rule_(rule), seed_(seed), is_held_out_(is_held_out) {}

  std::int64_t size() const { return is_held_out_ ? held_out_ : total_ - held_out_; }
  /// The index in the source.
  std::int64_t operator[](std::int64_t index) const;

 private:
  std::int64_t stretch_start(std::int64_t stretch) const;
  std::int64_t held_out_of(std::int64_t stretch) const;

  std::int64_t total_;
  std::int64_t held_out_;
  SplitRule rule_;
  std::uint64_t seed_;
  bool is_held_out_;
};

}  // namespace trainer
