#include "device/cpu/own_routine.h"

#include "device/cpu/vectors.h"

namespace trainer {

void in_parallel(int parts, const std::function<void(int)>& work) {
#pragma omp parallel for schedule(static, 1) if (parts > 1)
  for (int part = 0; part < parts; ++part) work(part);
}

void sum_parts(const float* first, std::int64_t stride, int parts, std::int64_t count,
               kernels::Values total) {
  constexpr std::int64_t kWorthAThread = 1 << 14;
  const int threads = count > kWorthAThread ? parts : 1;
  in_parallel(threads, [&](int thread) {
    const Stretch mine(count, thread, threads);
    vectorize([&](auto widest) {
      in_vectors<widest>(
          mine.end,
          [&](auto lanes, std::int64_t i) {
            Vector<lanes> sum = load<lanes>(first + i);
            for (int part = 1; part < parts; ++part) sum += load<lanes>(first + part * stride + i);
            with_elements(total, [&](auto* to) { store_floats<lanes>(to + i, sum); });
          },
          mine.begin);
    });
  });
}

void add_column_sums(const Rows& matrix, std::int64_t rows, std::int64_t columns, float* sums) {
  vectorize([=](auto widest) {
    in_vectors<widest>(columns, [&](auto lanes, std::int64_t column) {
      Vector<lanes> sum{};
      for (std::int64_t row = 0; row < rows; ++row) {
        sum += load_floats<lanes>(matrix.first, row * matrix.stride + column);
      }
      store<lanes>(sums + column, sum + load<lanes>(sums + column));
    });
  });
}

FilterShape::FilterShape(const Convolution& p)
    : is_depthwise(p.groups > 1 && p.groups == p.in_channels && p.groups == p.out_channels),
      suits_pairs(p.type == DataType::bf16 && !is_depthwise &&
                  instruction_set == InstructionSet::avx512_bf16),
      groups(is_depthwise ? 1 : p.groups),
      channels(p.in_channels / p.groups),
      columns(p.out_channels / groups),
      filters(p.out_channels),
      input_pixels(p.batch),
      output_pixels(p.batch) {
  for (const WindowAxis& axis : p.window) {
    taps *= axis.size;
    input_pixels *= axis.input;
    output_pixels *= axis.output();
  }
}

int FilterShape::threads_worth_waking(int threads) const {
  constexpr std::int64_t kVectorsForAThread = 1 << 12;
  const std::int64_t vectors = taps * channels * groups * blocks_in(columns, vector_lanes());
  return static_cast<int>(
      std::clamp<std::int64_t>(vectors * output_pixels / kVectorsForAThread, 1, threads));
}

std::int64_t staged_pixel_words(std::int64_t words, bool is_depthwise) {
  if (is_depthwise) words = round_up(words, vector_lanes());
  // Strides that are powers of two would put a band into a few sets of the cache.
  return words % 64 == 0 ? words + 16 : words;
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
