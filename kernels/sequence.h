#pragma once

// Moves the steps that a mask keeps to the front of their sequence, and back.

#include "kernels/values.h"

namespace trainer::kernels {

/// For each step, a range of steps of the same sequence, as (first, end).
struct StepRanges {
  Values values;

  TRAINER_INLINE int first(int step) const { return static_cast<int>(values.get(2 * step)); }
  TRAINER_INLINE int end(int step) const { return static_cast<int>(values.get(2 * step + 1)); }
  TRAINER_INLINE void set(int step, int first_step, int end_step) const {
    values.set(2 * step, static_cast<float>(first_step));
    values.set(2 * step + 1, static_cast<float>(end_step));
  }
};

/// Pairs the n-th kept step with packed step n. With `repeats`, so are the masked steps that follow
/// it. Each result lists its steps' partners, so the two are transposes. One row a sequence.
struct PairSteps : RowKernel {
  Values mask;
  StepRanges of_packed, of_original;
  int steps;
  bool repeats;

  TRAINER_INLINE void run(int row) const {
    const int start = row * steps;
    int kept = 0;
    int last_kept = 0;
    for (int t = 0; t < steps; ++t) {
      const bool is_kept = mask.get(start + t) != 0;
      if (is_kept) {
        ++kept;
        last_kept = t;
      }
      of_packed.set(start + t, 0, 0);
      of_original.set(start + t, 0, 0);
      if (is_kept || (repeats && kept > 0)) {
        of_packed.set(start + kept - 1, last_kept, t + 1);
        of_original.set(start + t, kept - 1, kept);
      }
    }
  }
};

/// Each step of y is the sum of a range of x's. One row a step.
struct SumSteps {
  Values x, y;
  StepRanges ranges;
  int steps, width;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const int start = at.row - at.row % steps;
    Lanes<N> sum = splat<N>(0);
    for (int t = ranges.first(at.row), end = ranges.end(at.row); t < end; ++t) {
      sum = sum + x.load<N>((start + t) * width + at.column);
    }
    y.store(at.index, sum);
  }
};

}  // namespace trainer::kernels
