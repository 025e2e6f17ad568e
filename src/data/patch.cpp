#include "data/patch.h"

#include <algorithm>
#include <cstring>

namespace trainer {
namespace {

struct OverlapAxis {
  std::int64_t count, from_step, to_step;  ///< The steps are in bytes.
};

void copy_runs(const std::byte* from, std::byte* to, std::span<const OverlapAxis> axes) {
  const OverlapAxis& axis = axes[0];
  if (axes.size() == 1) {
    std::memcpy(to, from, axis.count * axis.to_step);
    return;
  }
  for (std::int64_t i = 0; i < axis.count; ++i) {
    copy_runs(from + i * axis.from_step, to + i * axis.to_step, axes.subspan(1));
  }
}

}  // namespace

void copy_overlap(const std::byte* from, const Patch& from_patch, std::byte* to,
                  const Patch& to_patch, std::size_t cell_bytes) {
  std::vector<OverlapAxis> axes(to_patch.size.size());
  auto from_step = static_cast<std::int64_t>(cell_bytes), to_step = from_step;
  for (std::size_t axis = axes.size(); axis-- > 0;) {
    const std::int64_t first = std::max(from_patch.origin[axis], to_patch.origin[axis]);
    const std::int64_t end = std::min(from_patch.origin[axis] + from_patch.size[axis],
                                      to_patch.origin[axis] + to_patch.size[axis]);
    if (first >= end) return;
    axes[axis] = {end - first, from_step, to_step};
    from += (first - from_patch.origin[axis]) * from_step;
    to += (first - to_patch.origin[axis]) * to_step;
    from_step *= from_patch.size[axis];
    to_step *= to_patch.size[axis];
  }
  copy_runs(from, to, axes);
}

void cut_patch(const Sample& from, const Patch& patch, Sample& to) {
  Shape shape = from.shape();
  std::ranges::copy(patch.size, shape.begin());
  copy_overlap(from.memory().data(), Patch::all_of(patch.whole),
               make_values(to, shape, from.holds_bytes()), patch,
               from.memory().size() / element_count(patch.whole));
}

std::byte* make_values(Sample& sample, const Shape& shape, bool holds_bytes) {
  return holds_bytes ? std::as_writable_bytes(sample.make_bytes(shape)).data()
                     : std::as_writable_bytes(sample.make_floats(shape)).data();
}

bool advance_in_grid(Shape& place, const Shape& step, const Shape& end) {
  for (std::size_t axis = place.size(); axis-- > 0; place[axis] = 0) {
    place[axis] += step[axis];
    if (place[axis] < end[axis]) return true;
  }
  return false;
}

}  // namespace trainer
