#pragma once

#include <cstdint>
#include <vector>

#include "base/shape.h"

namespace trainer {

enum class Padding { valid, same };

/// How a convolution or a pool slides along one spatial axis.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  /// The distance from the first tap to the last, inclusive.
  std::int64_t reach() const { return (size - 1) * dilation + 1; }
  std::int64_t output() const { return (input + pad_before + pad_after - reach()) / stride + 1; }
  auto operator<=>(const WindowAxis&) const = default;
};

using Window = std::vector<WindowAxis>;

/// The window over a (batch, space..., channels) tensor, padded as Keras pads: where `same` needs
/// an odd amount, the extra element goes at the end. Refuses a window that does not fit.
Window slide(const Shape& input, const Shape& size, const Shape& strides, const Shape& dilation,
             Padding padding);

/// The same window with axes of size one in front, for libraries and kernels of a fixed rank.
Window with_rank(Window window, std::size_t least_rank);

Shape input_shape(const Window& window, std::int64_t batch, std::int64_t channels);
Shape output_shape(const Window& window, std::int64_t batch, std::int64_t channels);

}  // namespace trainer
