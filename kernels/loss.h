#pragma once

// A row is one prediction: a sample's, or a pixel's. Cross-entropies take logits.

#include "kernels/softmax.h"

namespace trainer::kernels {

/// A model's outputs beside what they should have been.
struct Predictions {
  Values outputs, targets;
  int width;
  bool labelled;  ///< Targets are one class number a row, and not a value for each output.
  bool ignores;
  float ignored_label;

  TRAINER_INLINE bool counts(int row) const {
    return !(labelled && ignores && targets.get(row) == ignored_label);
  }
  TRAINER_INLINE float output(int row, int column) const {
    return outputs.get(row * width + column);
  }
  TRAINER_INLINE float target(int row, int column) const {
    if (labelled) return targets.get(row) == static_cast<float>(column) ? 1 : 0;
    return targets.get(row * width + column);
  }
};

enum class LossKind { categorical_crossentropy, binary_crossentropy, mean_squared_error };

/// Sums weighted losses, and counts the rows that are not ignored.
struct LossSum : RowKernel {
  Predictions rows;
  LossKind kind;
  Values weights, sum, count;

  TRAINER_INLINE float loss(int row) const {
    float total = 0;
    if (kind == LossKind::categorical_crossentropy) {
      const SoftmaxRow softmax(rows.outputs, row * rows.width, rows.width);
      for (int c = 0; c < rows.width; ++c) {
        const float target = rows.target(row, c);
        if (target != 0) total += target * softmax.negative_log(rows.output(row, c));
      }
      return total;
    }
    for (int c = 0; c < rows.width; ++c) {
      const float x = rows.output(row, c);
      const float t = rows.target(row, c);
      total += kind == LossKind::mean_squared_error
                   ? (x - t) * (x - t)
                   : (x < 0 ? 0 : x) - x * t + log1pf(exponential(-fabsf(x)));
    }
    return total / static_cast<float>(rows.width);
  }

  TRAINER_INLINE Terms<1> terms(int row) const {
    if (!rows.counts(row)) return {};
    return {{{loss(row) * (weights ? weights.get(row) : 1)}}, {{1}}};
  }
  TRAINER_INLINE void finish(int /*column*/, float total, float rows_counted) const {
    sum.set(0, total);
    count.set(0, rows_counted);
  }
};

struct LossGradient : RowKernel {
  Predictions rows;
  LossKind kind;
  Values weights, seed, dx;

  TRAINER_INLINE void run(int row) const {
    const int first = row * rows.width;
    const float factor = rows.counts(row) ? seed.get(0) * (weights ? weights.get(row) : 1) : 0;
    if (kind == LossKind::categorical_crossentropy) {
      const SoftmaxRow softmax(rows.outputs, first, rows.width);
      float mass = 0;
      for (int c = 0; c < rows.width; ++c) mass += rows.target(row, c);
      for (int c = 0; c < rows.width; ++c) {
        const float probability = softmax.probability(rows.output(row, c));
        dx.set(first + c, factor * (probability * mass - rows.target(row, c)));
      }
      return;
    }
    for (int c = 0; c < rows.width; ++c) {
      const float x = rows.output(row, c);
      const float t = rows.target(row, c);
      const float slope = kind == LossKind::mean_squared_error ? 2 * (x - t) : sigmoid(x) - t;
      dx.set(first + c, factor * slope / static_cast<float>(rows.width));
    }
  }
};

/// Counts right answers: by a threshold for one output, and otherwise by the largest.
struct AccuracySum : RowKernel {
  Predictions rows;
  float threshold;
  Values sum, count;

  TRAINER_INLINE bool is_right(int row) const {
    if (rows.width == 1) return (rows.output(row, 0) > threshold) == (rows.target(row, 0) > 0.5F);
    const int answer = argmax(rows.outputs, row * rows.width, rows.width);
    if (rows.labelled) return rows.target(row, answer) == 1;
    return answer == argmax(rows.targets, row * rows.width, rows.width);
  }

  TRAINER_INLINE Terms<1> terms(int row) const {
    if (!rows.counts(row)) return {};
    return {{{is_right(row) ? 1.0F : 0.0F}}, {{1}}};
  }
  TRAINER_INLINE void finish(int /*column*/, float right, float rows_counted) const {
    sum.set(0, right);
    count.set(0, rows_counted);
  }
};

}  // namespace trainer::kernels
