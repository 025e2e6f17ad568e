// A window of zeros gives exactly zero, but Winograd gives the rounding error of its neighbours.
// Without a bias to outweigh that, a ReLU would let gradients through on a black background.

#include <algorithm>

#include "device/cpu/own_routine.h"
#include "device/cpu/vectors.h"

namespace trainer {
namespace {

/// `line` and `column` are an output's.
bool is_blank(const Volume& v, const float* x, std::int64_t line, std::int64_t column) {
  const std::int64_t plane = line / v.out_height;
  const std::int64_t left = std::max<std::int64_t>(column - v.x.pad_before, 0);
  const std::int64_t right = std::min(column - v.x.pad_before + v.x.size, v.x.input);
  for (std::int64_t row = 0; row < v.z.size * v.y.size; ++row) {
    const std::int64_t z = plane % v.out_depth + row / v.y.size - v.z.pad_before;
    const std::int64_t y = line % v.out_height + row % v.y.size - v.y.pad_before;
    if (z < 0 || z >= v.z.input || y < 0 || y >= v.y.input) continue;
    const float* first =
        x + ((plane / v.out_depth * v.z.input + z) * v.y.input + y) * v.x.input * v.channels;
    if (std::any_of(first + left * v.channels, first + right * v.channels,
                    [](float value) { return value != 0; })) {
      return false;
    }
  }
  return true;
}

}  // namespace

void mend_blank_windows(const Volume& v, const Operands& io, int threads) {
  const auto* bias = static_cast<const float*>(io.epilogue().bias.data);
  // Biases start as zeros, and so need this only until their first update.
  if (!io.epilogue().has_relu ||
      (bias && std::any_of(bias, bias + v.filters, [](float b) { return b != 0; }))) {
    return;
  }
  const VectorEpilogue epilogue(io.epilogue());
  float* y = floats(io.out());
  in_parallel(threads, [&](int part) {
    const Stretch mine(v.batch * v.out_depth * v.out_height, part, threads);
    for (std::int64_t line = mine.begin; line < mine.end; ++line) {
      for (std::int64_t column = 0; column < v.out_width; ++column) {
        if (!is_blank(v, floats(io.in(0)), line, column)) continue;
        const std::int64_t position = line * v.out_width + column;
        std::fill_n(y + position * v.filters, v.filters, 0.0F);
        epilogue.apply_to_rows<4>(y, position, position + 1, v.filters);
      }
    }
  });
}

}  // namespace trainer
