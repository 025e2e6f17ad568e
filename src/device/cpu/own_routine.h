#pragma once

// What the project's own CPU routines share. They compute in fp32.

#include <cstdint>
#include <span>

#include "device/device.h"
#include "graph/operands.h"
#include "graph/operations/convolution.h"

namespace trainer {

inline float* floats(const Operand& operand) { return static_cast<float*>(operand.values.data); }

inline std::int64_t blocks_in(std::int64_t count, std::int64_t block) {
  return (count + block - 1) / block;
}

/// Part `part` of `parts` of [0, size).
struct Stretch {
  Stretch(std::int64_t size, std::int64_t part, std::int64_t parts)
      : begin(size * part / parts), end(size * (part + 1) / parts) {}
  std::int64_t begin, end;
};

/// Lays out arrays of floats one after another, each on a cache line of its own.
class Scratch {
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
void sum_parts(const float* first, std::int64_t stride, int parts, std::span<float> total);

/// Adds each column of a dense matrix to `sums`.
void add_column_sums(const float* matrix, std::int64_t rows, std::span<float> sums);

/// (rows, columns) to (columns, rows), where the result's rows lie `stride` apart.
void transpose(const float* from, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t stride);

/// A convolution's sizes in three dimensions.
struct Volume {
  explicit Volume(const Convolution& p);

  std::int64_t taps() const { return z.size * y.size * x.size; }
  std::int64_t filter_count() const { return taps() * channels * filters; }

  std::int64_t batch, channels, filters;
  WindowAxis z, y, x;
  std::int64_t out_depth, out_height, out_width;
};

/// After a convolution with strides of one: gives outputs whose inputs are all zero their exact
/// value.
void mend_blank_windows(const Volume& v, const Operands& io, int threads);

// Each gives null for a problem that oneDNN does better.
std::unique_ptr<Routine> make_winograd(const Convolution& p, int threads);
std::unique_ptr<Routine> make_direct(const Convolution& p, int threads);
std::unique_ptr<Routine> make_scattering(const Convolution& p, int threads);
std::unique_ptr<Routine> make_depthwise(const Convolution& p, int threads);
std::unique_ptr<Routine> make_lstm(const Recurrent& p, int threads);

}  // namespace trainer
