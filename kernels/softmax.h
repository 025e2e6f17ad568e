#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// The column of a row's largest value; the first, where several are equal.
TRAINER_INLINE int argmax(const Values& values, int first, int width) {
  int best = 0;
  for (int c = 1; c < width; ++c) {
    if (values.get(first + c) > values.get(first + best)) best = c;
  }
  return best;
}

/// The softmax of one row of logits, shifted by its peak so that nothing overflows.
struct SoftmaxRow {
  float peak;
  float sum = 0;

  TRAINER_INLINE SoftmaxRow(const Values& logits, int first, int width)
      : peak(logits.get(first + argmax(logits, first, width))) {
    for (int c = 0; c < width; ++c) sum += exponential(logits.get(first + c) - peak);
  }
  TRAINER_INLINE float probability(float logit) const { return exponential(logit - peak) / sum; }
  TRAINER_INLINE float negative_log(float logit) const { return logf(sum) + (peak - logit); }
};

struct Softmax : RowKernel {
  Values x, y;
  int width;

  TRAINER_INLINE void run(int row) const {
    const int first = row * width;
    const SoftmaxRow softmax(x, first, width);
    for (int i = first; i < first + width; ++i) y.set(i, softmax.probability(x.get(i)));
  }
};

/// dx = y * (dy - sum(dy * y))
struct SoftmaxGradient : RowKernel {
  Values dy, y, dx;
  int width;

  TRAINER_INLINE void run(int row) const {
    const int first = row * width;
    float dot = 0;
    for (int i = first; i < first + width; ++i) dot += dy.get(i) * y.get(i);
    for (int i = first; i < first + width; ++i) dx.set(i, y.get(i) * (dy.get(i) - dot));
  }
};

}  // namespace trainer::kernels
