#pragma once

#include <cstddef>
#include <vector>

#include "model/variable.h"

namespace trainer {

/// Where a model's variables lie in the flat buffers:
///
///     weights     | trainable | statistics | frozen |
///     gradients   | trainable | totals | proposed statistics |
///     each slot   | trainable |
///
/// Trainable variables are in the order in which backward finishes them, so a bucket is a slice.
/// Everything is counted in bytes, and aligned.
class VariableLayout {
 public:
  /// A slice of the gradients that is summed over ranks in one go.
  struct Bucket {
    std::size_t offset = 0;
    std::size_t bytes = 0;
  };

  explicit VariableLayout(const Variables& variables);

  std::size_t offset(std::size_t variable) const { return offsets_[variable]; }
  /// The trainable variables, in memory order.
  const std::vector<std::size_t>& trainable() const { return trainable_; }

  std::size_t trainable_bytes() const { return trainable_bytes_; }
  std::size_t statistics_bytes() const { return statistics_bytes_; }
  std::size_t total_bytes() const { return total_bytes_; }

  /// They cover the trainable part and `tail_bytes` after it.
  std::vector<Bucket> buckets(std::size_t tail_bytes) const;

 private:
  std::vector<std::size_t> offsets_;
  std::vector<std::size_t> trainable_;
  std::size_t trainable_bytes_ = 0;
  std::size_t statistics_bytes_ = 0;
  std::size_t total_bytes_ = 0;
};

}  // namespace trainer
