// A window of zeros gives exactly zero, but Winograd gives the rounding error of its neighbours.
// Without a bias to outweigh that, a ReLU would let gradients through on a black background.

#include <algorithm>
#include <utility>

#include "device/cpu/output.h"
#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

/// The input's pixels in the window of an output, from the first to the one after the last.
std::pair<std::int64_t, std::int64_t> window_of(const WindowAxis& axis, std::int64_t spacing,
                                                std::int64_t output) {
  const std::int64_t first = output * axis.stride - axis.pad_before;
  return {blocks_in(std::max<std::int64_t>(first, 0), spacing),
          std::min(blocks_in(first + axis.size, spacing), axis.input)};
}

/// `line` and `column` are an output's.
bool is_blank(const Volume& v, std::int64_t spacing, kernels::Values x, std::int64_t line,
              std::int64_t column) {
  const std::int64_t plane = line / v.out_height;
  const auto [front, back] = window_of(v.z, 1, plane % v.out_depth);
  const auto [top, bottom] = window_of(v.y, spacing, line % v.out_height);
  const auto [left, right] = window_of(v.x, spacing, column);
  for (std::int64_t z = front; z < back; ++z) {
    for (std::int64_t y = top; y < bottom; ++y) {
      const std::int64_t first =
          ((plane / v.out_depth * v.z.input + z) * v.y.input + y) * v.x.input;
      for (std::int64_t i = (first + left) * v.channels; i < (first + right) * v.channels; ++i) {
        if (load_floats<1>(x, i) != 0) return false;
      }
    }
  }
  return true;
}

}  // namespace

void mend_blank_windows(const Volume& v, std::int64_t spacing, const Operands& io, int threads) {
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
        if (!is_blank(v, spacing, io.in(0), line, column)) continue;
        const std::int64_t position = line * v.out_width + column;
        in_vectors<4>(v.filters, [&](auto lanes, std::int64_t filter) {
          y.write<lanes>(Vector<lanes>{}, position * v.filters + filter, filter);
        });
      }
    }
  });
}

}  // namespace trainer
