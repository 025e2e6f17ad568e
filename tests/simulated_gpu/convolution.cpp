#include "simulated_gpu/convolution.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "simulated_gpu/settings.h"

namespace simulated_gpu {
namespace {

using Point = std::array<int, 3>;

std::array<int, 5> packed_strides(const std::array<int, 5>& sizes, bool channels_last) {
  const auto [n, c, d, h, w] = sizes;
  if (channels_last) return {d * h * w * c, 1, h * w * c, w * c, c};
  return {c * d * h * w, d * h * w, h * w, w, 1};
}

std::vector<Point> points_in(const Layout& layout) {
  std::vector<Point> points;
  for (int d = 0; d < layout.sizes[2]; ++d) {
    for (int h = 0; h < layout.sizes[3]; ++h) {
      for (int w = 0; w < layout.sizes[4]; ++w) points.push_back({d, h, w});
    }
  }
  return points;
}

int offset_of(const Layout& layout, const Point& at) {
  return std::inner_product(at.begin(), at.end(), layout.strides.begin() + 2, 0);
}

/// The offsets in x, w and y of each triple of places in space that a product joins.
std::vector<std::array<int, 3>> meetings(const Convolution& c) {
  const auto& [x, w, y] = c.layouts;
  const std::vector<Point> taps = points_in(w);
  std::vector<std::array<int, 3>> offsets;
  for (const Point& output : points_in(y)) {
    for (const Point& tap : taps) {
      Point input{};
      bool is_padding = false;
      for (int a = 0; a < 3; ++a) {
        const int step = c.flips ? w.sizes[a + 2] - 1 - tap[a] : tap[a];
        input[a] = output[a] * c.strides[a] + step * c.dilations[a] - c.padding[a];
        is_padding |= input[a] < 0 || input[a] >= x.sizes[a + 2];
      }
      if (is_padding) continue;
      offsets.push_back({offset_of(x, input), offset_of(w, tap), offset_of(y, output)});
    }
  }
  return offsets;
}

}  // namespace

std::size_t Layout::count() const {
  return std::accumulate(sizes.begin(), sizes.end(), std::size_t{1}, std::multiplies{});
}

bool Convolution::is_packed(bool channels_last) const {
  return std::ranges::all_of(layouts, [&](const Layout& layout) {
    const std::array<int, 5> packed = packed_strides(layout.sizes, channels_last);
    for (std::size_t axis = 0; axis < packed.size(); ++axis) {
      if (layout.sizes[axis] > 1 && layout.strides[axis] != packed[axis]) return false;
    }
    return true;
  });
}

void Convolution::check() const {
  require(is_packed(true) || is_packed(false), "tensors that are not packed in one format");
  const std::array<int, 5>& input = layouts[role_x].sizes;
  const std::array<int, 5>& filter = layouts[role_w].sizes;
  require(input[1] % filter[1] == 0 && filter[0] % groups() == 0,
          "channels that do not fit the groups");
  std::array<int, 5> output{input[0], filter[0]};
  for (int a = 0; a < 3; ++a) {
    const int reach = (filter[a + 2] - 1) * dilations[a] + 1;
    const int room = input[a + 2] + padding[a] + padding_after[a] - reach;
    output[a + 2] = room < 0 ? 0 : 1 + room / strides[a];
  }
  require(output == layouts[role_y].sizes, "a y of the wrong shape");
}

void Convolution::compute(Role written, std::array<std::vector<double>, 3>& arrays) const {
  // y is the sum of all products x w, so each of the three is the sum over the other two.
  const int left = (written + 1) % 3;
  const int right = (written + 2) % 3;
  const auto& [x, w, y] = layouts;
  const std::vector<std::array<int, 3>> offsets = meetings(*this);
  arrays[written].assign(layouts[written].count(), 0);
  for (int n = 0; n < x.sizes[0]; ++n) {
    for (int k = 0; k < w.sizes[0]; ++k) {
      const int first_channel = k / (w.sizes[0] / groups()) * w.sizes[1];
      for (int c = 0; c < w.sizes[1]; ++c) {
        const std::array<int, 3> planes{n * x.strides[0] + (first_channel + c) * x.strides[1],
                                        k * w.strides[0] + c * w.strides[1],
                                        n * y.strides[0] + k * y.strides[1]};
        double* sums = &arrays[written][planes[written]];
        const double* lefts = &arrays[left][planes[left]];
        const double* rights = &arrays[right][planes[right]];
        for (const auto& at : offsets) sums[at[written]] += lefts[at[left]] * rights[at[right]];
      }
    }
  }
}

}  // namespace simulated_gpu
