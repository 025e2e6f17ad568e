#include "device/cpu/own_routine.h"

#include <algorithm>

#include "device/cpu/vectors.h"

namespace trainer {

void in_parallel(int parts, const std::function<void(int)>& work) {
#pragma omp parallel for schedule(static, 1) if (parts > 1)
  for (int part = 0; part < parts; ++part) work(part);
}

void sum_parts(const float* first, std::int64_t stride, int parts, std::span<float> total) {
  constexpr std::int64_t kWorthAThread = 1 << 15;
  const int threads = std::ssize(total) > kWorthAThread ? parts : 1;
  in_parallel(threads, [&](int thread) {
    const Stretch mine(std::ssize(total), thread, threads);
    std::copy(first + mine.begin, first + mine.end, total.begin() + mine.begin);
    for (int part = 1; part < parts; ++part) {
      const float* more = first + part * stride;
      for (std::int64_t i = mine.begin; i < mine.end; ++i) total[i] += more[i];
    }
  });
}

void add_column_sums(const float* matrix, std::int64_t rows, std::span<float> sums) {
  const std::int64_t columns = std::ssize(sums);
  vectorize([&](auto widest) {
    in_vectors<widest>(columns, [&](auto lanes, std::int64_t column) {
      Vector<lanes> sum{};
      for (std::int64_t row = 0; row < rows; ++row) {
        sum += load<lanes>(matrix + row * columns + column);
      }
      store<lanes>(&sums[column], sum + load<lanes>(&sums[column]));
    });
  });
}

void transpose(const float* from, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t stride) {
  constexpr std::int64_t kBand = 8;
  for (std::int64_t first = 0; first < rows; first += kBand) {
    const std::int64_t end = std::min(first + kBand, rows);
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = first; row < end; ++row) {
        to[column * stride + row] = from[row * columns + column];
      }
    }
  }
}

Volume::Volume(const Convolution& p)
    : batch(p.batch), channels(p.in_channels), filters(p.out_channels) {
  const Window axes = with_rank(p.window, 3);
  z = axes[0];
  y = axes[1];
  x = axes[2];
  out_depth = z.output();
  out_height = y.output();
  out_width = x.output();
}

}  // namespace trainer
