// A window of zeros gives exactly zero, but Winograd gives the rounding error of its neighbours.
// Without a bias to outweigh that, a ReLU would let gradients through on a black background.

#include <algorithm>

#include "device/cpu/output.h"
#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

/// `line` and `column` are an output's.
bool is_blank(const Volume& v, kernels::Values x, std::int64_t line, std::int64_t column) {
  const std::int64_t plane = line / v.out_height;
  const std::int64_t left = std::max<std::int64_t>(column - v.x.pad_before, 0);
  const std::int64_t right = std::min(column - v.x.pad_before + v.x.size, v.x.input);
  for (std::int64_t row = 0; row < v.z.size * v.y.size; ++row) {
    const std::int64_t z = plane % v.out_depth + row / v.y.size - v.z.pad_before;
    const std::int64_t y = line % v.out_height + row % v.y.size - v.y.pad_before;
    if (z < 0 || z >= v.z.input || y < 0 || y >= v.y.input) continue;
    const std::int64_t first = ((plane / v.out_depth * v.z.input + z) * v.y.input + y) * v.x.input;
    for (std::int64_t i = (first + left) * v.channels; i < (first + right) * v.channels; ++i) {
      if (load_floats<1>(x, i) != 0) return false;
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
  const Output y{io.out(), io.epilogue()};
  in_parallel(threads, [&](int part) {
    const Stretch mine(v.batch * v.out_depth * v.out_height, part, threads);
    for (std::int64_t line = mine.begin; line < mine.end; ++line) {
      for (std::int64_t column = 0; column < v.out_width; ++column) {
        if (!is_blank(v, io.in(0), line, column)) continue;
        const std::int64_t position = line * v.out_width + column;
        in_vectors<4>(v.filters, [&](auto lanes, std::int64_t filter) {
          y.write<lanes>(Vector<lanes>{}, position * v.filters + filter, filter);
        });
      }
    }
  });
}

}  // namespace trainer
