#pragma once

// Columns are channels, and rows are everything else.

#include "kernels/values.h"

namespace trainer::kernels {

/// The sums of x and x^2, which ranks can simply add. In float, a variance taken from them would
/// cancel when the mean is large. So the pass sums distances from the first row, in float, and
/// only the conversion to plain sums is in double.
struct Moments {
  Values x;
  double* moments;  ///< [2, channels]
  Extent extent;

  TRAINER_DESCRIBE_STORED(x)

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

}  // namespace trainer::kernels
