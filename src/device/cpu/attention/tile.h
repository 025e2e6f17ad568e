#pragma once

// The loops over a tile of attention's scores, between the products that make and use it.

#include <cstdint>

#include "kernels/dropout.h"

namespace trainer {

/// Floats in a thread's scratch, whose rows may be read and written in whole vectors.
struct ScratchRows {
  float* first = nullptr;
  std::int64_t stride = 0;

  float* row(std::int64_t index) const { return first + index * stride; }
};

/// For each query: its highest score, and the sum of e^(score - peak) or its reciprocal.
struct RowStatistics {
  float *peaks, *sums;
};

/// The scores of some queries, by row, with some keys.
struct ScoreTile {
  static constexpr std::int64_t kMostRows = 48;
  /// Dropout may write so many floats on either side of a row.
  static constexpr std::int64_t kMargin = 16;

  ScratchRows scores;
  std::int64_t rows = 0, columns = 0;
  float scale = 1;  ///< What the scores still have to be multiplied by.
  std::int64_t first_query = 0;
  /// For each column up to a whole vector, the first query that may see it, or infinity.
  const float* seen_from = nullptr;

  /// A stride of zero gives all rows the same.
  void add_bias(const float* bias, std::int64_t stride);
  void add_to(float* sums, std::int64_t stride) const;

  /// One step of the online softmax: the scores become e^(score - peak). Where a row's peak rises,
  /// its sum and its `width` values of `y` shrink to match.
  void exponentiate(const RowStatistics& so_far, ScratchRows y, std::int64_t width) const;
  /// The scores become probabilities. Here the sums are reciprocals.
  void normalize(const RowStatistics& whole) const;

  /// Where the tile lies among the scores of its sample.
  struct Place {
    int sample;
    std::int64_t first_element, keys;
  };
  void drop(kernels::Dropout dropout, const Place& place) const;

  /// Turns the gradient of the dropped probabilities `kept` into that of the scores. The tile holds
  /// the probabilities, and `means` has each row's sum of y * dy.
  void backpropagate(ScratchRows gradient, ScratchRows kept, const float* means) const;
};

/// A matrix in a tensor.
struct TensorRows {
  kernels::Values first;
  std::int64_t stride;
};

/// Multiplies each row by a factor of its own, which lie `factor_step` apart.
void write_scaled_rows(ScratchRows from, std::int64_t rows, std::int64_t columns,
                       const float* factors, std::int64_t factor_step, TensorRows to);

void dot_rows(ScratchRows a, TensorRows b, std::int64_t rows, std::int64_t columns, float* dots);

}  // namespace trainer
