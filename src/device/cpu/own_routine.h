#pragma once

// What the project's own CPU routines share. They sum in fp32, whatever their tensors hold.

#include <algorithm>
#include <cstdint>

#include "device/cpu/packing.h"
#include "device/device.h"
#include "graph/operands.h"
#include "graph/operations/neural/convolution.h"

namespace trainer {

inline float* floats(const Operand& operand) { return static_cast<float*>(operand.values.data); }

inline std::int64_t blocks_in(std::int64_t count, std::int64_t block) {
  return (count + block - 1) / block;
}

inline std::int64_t round_up(std::int64_t count, std::int64_t block) {
  return blocks_in(count, block) * block;
}

/// The size of each of the fewest equal parts of at most `most`, in whole grains and at least one.
inline std::int64_t even_part(std::int64_t count, std::int64_t most, std::int64_t grain) {
  const std::int64_t parts = blocks_in(count, std::max(most / grain * grain, grain));
  return round_up(blocks_in(count, parts), grain);
}

/// What one operand may take of a core's second cache, which is 512 KiB or more.
inline constexpr std::int64_t kCacheWords = 96 << 10;

/// Part `part` of `parts` of [0, size).
struct Stretch {
  Stretch(std::int64_t size, std::int64_t part, std::int64_t parts)
      : begin(size * part / parts), end(size * (part + 1) / parts) {}
  std::int64_t begin, end;
};

/// Lays out arrays of floats one after another, each on a cache line of its own.
class RoutineScratch {
 public:
  std::int64_t add(std::int64_t count) {
    constexpr std::int64_t kLine = 16;
    return std::exchange(size_, size_ + blocks_in(count, kLine) * kLine);
  }
  std::int64_t size() const { return size_; }

 private:
  std::int64_t size_ = 0;
};

/// Calls work(0) to work(parts - 1), each on a thread of its own.
void in_parallel(int parts, const std::function<void(int part)>& work);

/// Adds up `parts` arrays that lie `stride` apart, always in the same order.
void sum_parts(const float* first, std::int64_t stride, int parts, std::int64_t count,
               kernels::Values total);

void add_column_sums(const Rows& matrix, std::int64_t rows, std::int64_t columns, float* sums);

/// A convolution's filter as a matrix of (taps * channels, columns) for each group. A depthwise one
/// is a single matrix of one channel, for Product::Terms::depthwise.
struct FilterShape {
  explicit FilterShape(const Convolution& p);

  std::int64_t count() const { return taps * channels * columns * groups; }
  int threads_worth_waking(int threads) const;

  bool is_depthwise, suits_pairs;
  std::int64_t taps = 1, groups, channels, columns, filters;
  std::int64_t input_pixels, output_pixels;
};

/// More channels of a pixel at once would leave too few pixels for a band.
inline constexpr std::int64_t kMostStagedColumns = 256;

/// The distance between staged pixels of so many words.
std::int64_t staged_pixel_words(std::int64_t words, bool is_depthwise);

/// A convolution's sizes in three dimensions.
struct Volume {
  explicit Volume(const Convolution& p);

  std::int64_t taps() const { return z.size * y.size * x.size; }
  std::int64_t filter_count() const { return taps() * channels * filters; }

  std::int64_t batch, channels, filters;
  WindowAxis z, y, x;
  std::int64_t out_depth, out_height, out_width;
};

/// After a convolution, gives outputs whose inputs are all zero their exact value. Within a plane,
/// the input's pixels lie `spacing` apart.
void mend_blank_windows(const Volume& v, std::int64_t spacing, const Operands& io, int threads);

// These two take any convolution, the second for its weight gradient.
std::unique_ptr<Routine> make_direct(const Convolution& p, int threads);
std::unique_ptr<Routine> make_direct_weight_gradient(const Convolution& p, int threads);

// These give null for a problem that does not suit them.
std::unique_ptr<Routine> make_winograd(const Convolution& p, int threads);
std::unique_ptr<Routine> make_lstm(const Recurrent& p, int threads);

}  // namespace trainer
