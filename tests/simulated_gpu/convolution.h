#pragma once

// A convolution's shapes, and its arithmetic by definition.

#include <array>
#include <vector>

namespace simulated_gpu {

/// Also the index of each in an array of all three.
enum Role { role_x, role_w, role_y };

/// Batch or filter, channel, and three axes of space. With two, the last has size 1.
struct Layout {
  std::array<int, 5> sizes{1, 1, 1, 1, 1};
  std::array<int, 5> strides{};

  std::size_t count() const;
  bool operator==(const Layout&) const = default;
};

struct Convolution {
  /// Refuses tensors that do not fit each other, or are not packed in one of the two formats.
  void check() const;
  bool is_packed(bool channels_last) const;
  int groups() const { return layouts[role_x].sizes[1] / layouts[role_w].sizes[1]; }

  /// Computes the array `written` from the two others: y itself, or the gradient of x or w.
  void compute(Role written, std::array<std::vector<double>, 3>& arrays) const;

  std::array<Layout, 3> layouts;
  std::array<int, 3> padding{};
  std::array<int, 3> padding_after{};
  std::array<int, 3> strides{1, 1, 1};
  std::array<int, 3> dilations{1, 1, 1};
  bool flips = false;
};

}  // namespace simulated_gpu
