#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// Each row counts a stretch of the values into bins of its own, so no atomics are needed.
/// Values that name no bin are left out.
struct CountStretches : RowKernel {
  Values values, weights;
  float* counts;  ///< (stretches, bins)
  int size, stretch, bins;
  int values_per_weight;

  TRAINER_INLINE void run(int row) const {
    const int first_bin = row * bins;
    for (int bin = 0; bin < bins; ++bin) counts[first_bin + bin] = 0;
    const int first = row * stretch;
    const int end = size - first < stretch ? size : first + stretch;
    for (int i = first; i < end; ++i) {
      const float value = values.get(i);
      if (value >= 0 && value < static_cast<float>(bins)) {
        counts[first_bin + static_cast<int>(value)] +=
            weights ? weights.get(i / values_per_weight) : 1;
      }
    }
  }
};

}  // namespace trainer::kernels
