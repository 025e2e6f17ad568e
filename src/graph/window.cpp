#include "graph/window.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {

Window slide(const Shape& input, const Shape& size, const Shape& strides, const Shape& dilation,
             Padding padding) {
  Window window;
  for (std::size_t a = 0; a < size.size(); ++a) {
    WindowAxis axis{input[a + 1], size[a], strides[a], dilation[a]};
    if (padding == Padding::same) {
      const std::int64_t last_start = (axis.input - 1) / axis.stride * axis.stride;
      const std::int64_t total = std::max<std::int64_t>(last_start + axis.reach() - axis.input, 0);
      axis.pad_before = total / 2;
      axis.pad_after = total - axis.pad_before;
    } else if (axis.reach() > axis.input) {
      throw InputError(
          fmt::format("has a window {} wide, which does not fit its input {}.", axis.reach(),
                      to_string(without_batch(input))),
          "Use padding: same, a smaller window, or fewer layers that shrink the input before it.");
    }
    window.push_back(axis);
  }
  return window;
}

Window with_rank(Window window, std::size_t least_rank) {
  while (window.size() < least_rank) window.insert(window.begin(), WindowAxis{});
  return window;
}

Shape input_shape(const Window& window, std::int64_t batch, std::int64_t channels) {
  Shape shape{batch};
  for (const WindowAxis& axis : window) shape.push_back(axis.input);
  shape.push_back(channels);
  return shape;
}

Shape output_shape(const Window& window, std::int64_t batch, std::int64_t channels) {
  Shape shape = input_shape(window, batch, channels);
  for (std::size_t a = 0; a < window.size(); ++a) shape[a + 1] = window[a].output();
  return shape;
}

}  // namespace trainer
