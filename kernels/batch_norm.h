#pragma once

// Columns are channels, and rows are everything else.

#include "kernels/epilogue.h"

namespace trainer::kernels {

/// The sums of x and x^2, which ranks can simply add. In float, a variance taken from them would
/// cancel when the mean is large. So the pass sums distances from the first row, in float, and
/// only the conversion to plain sums is in double.
struct Moments {
  Values x;
  double* moments;  ///< [2, channels]
  Extent extent;

  template <int N>
  TRAINER_INLINE Terms<N> terms(Position at) const {
    const auto distance = x.load<N>(at.index) - x.load<N>(at.column);
    return {distance, distance * distance};
  }
  TRAINER_INLINE void finish(int column, float sum, float squares) const {
    const double origin = extent.rows > 0 ? x.get(column) : 0;
    moments[column] = sum + extent.rows * origin;
    moments[extent.columns + column] = squares + origin * (2.0 * sum + extent.rows * origin);
  }
};

/// One row a channel. The variance is the biased one, as in Keras 3.
struct MeanAndVariance : RowKernel {
  const double* moments;
  Values mean, variance;
  int channels;
  double count;

  TRAINER_INLINE void run(int channel) const {
    const double average = moments[channel] / count;
    const double spread = moments[channels + channel] / count - average * average;
    mean.set(channel, static_cast<float>(average));
    variance.set(channel, static_cast<float>(spread < 0 ? 0 : spread));
  }
};

struct InverseDeviation : RowKernel {
  Values variance, inverse;
  float epsilon;

  TRAINER_INLINE void run(int channel) const {
    inverse.set(channel, 1 / sqrtf(variance.get(channel) + epsilon));
  }
};

/// (x - mean) / deviation
struct Standardized {
  Values x, mean, inverse_deviation;

  template <int N>
  TRAINER_INLINE Lanes<N> load(Position at) const {
    return (x.load<N>(at.index) - mean.load<N>(at.column)) * inverse_deviation.load<N>(at.column);
  }
};

struct Normalize {
  Standardized standardized;
  Values gamma, beta, y;
  Epilogue epilogue;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const auto in = standardized.load<N>(at);
    const auto scale = gamma.load<N>(at.column);
    const auto shift = beta.load<N>(at.column);
    y.store(at.index, epilogue.apply(at, in * scale + shift));
  }
};

/// This rank's gradients of beta and gamma, and a copy of both that can be summed over ranks.
struct NormalizeSums {
  Standardized standardized;
  Values dy, dgamma, dbeta, both;
  int channels;

  template <int N>
  TRAINER_INLINE Terms<N> terms(Position at) const {
    const auto in = standardized.load<N>(at);
    const auto gradient = dy.load<N>(at.index);
    return {gradient, gradient * in};
  }
  TRAINER_INLINE void finish(int column, float sum, float weighted_sum) const {
    dbeta.set(column, sum);
    dgamma.set(column, weighted_sum);
    both.set(column, sum);
    both.set(channels + column, weighted_sum);
  }
};

/// With `sums`, it includes the paths through the batch's mean and variance.
struct NormalizeGradient {
  Standardized standardized;
  Values dy, gamma, sums, dx;
  int channels;
  float inverse_count;
  Epilogue epilogue;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    auto gradient = dy.load<N>(at.index);
    if (sums) {
      const auto in = standardized.load<N>(at);
      const auto sum = sums.load<N>(at.column);
      const auto weighted_sum = sums.load<N>(channels + at.column);
      gradient = gradient - (sum + in * weighted_sum) * inverse_count;
    }
    const auto scale = gamma.load<N>(at.column);
    const auto inverse = standardized.inverse_deviation.load<N>(at.column);
    dx.store(at.index, epilogue.apply(at, gradient * scale * inverse));
  }
};

}  // namespace trainer::kernels
