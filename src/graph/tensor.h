#pragma once

#include <cstddef>
#include <vector>

#include "base/data_type.h"
#include "base/shape.h"

namespace trainer {

struct TensorId {
  int index = -1;

  explicit operator bool() const { return index >= 0; }
  auto operator<=>(const TensorId&) const = default;  // NOLINT(modernize-use-nullptr): misfires
};

using TensorIds = std::vector<TensorId>;

using Axes = std::vector<std::size_t>;

/// first, ... end - 1
inline Axes axes_between(std::size_t first, std::size_t end) {
  Axes axes;
  for (std::size_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

/// A shape as three sizes: of the axes before some adjacent ones, of those, and of the rest.
struct AxisGroups {
  std::int64_t outer = 1, length = 1, inner = 1;
};

inline AxisGroups group_axes(const Shape& shape, std::size_t first, std::size_t end) {
  AxisGroups groups;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (axis < first ? groups.outer : (axis < end ? groups.length : groups.inner)) *= shape[axis];
  }
  return groups;
}

/// Tensors are dense and channels-last.
struct TensorSpec {
  Shape shape;
  DataType type = DataType::f32;

  std::int64_t count() const { return element_count(shape); }
  std::size_t bytes() const { return static_cast<std::size_t>(count()) * size_of(type); }
  std::int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
};

/// A tensor that holds one struct.
template <class Struct>
TensorSpec spec_of() {
  return {{static_cast<std::int64_t>(sizeof(Struct))}, DataType::u8};
}

/// The blocks of memory. All of a run's programs share them.
enum class Region {
  arena,      ///< Tensors that live within one step, and workspace.
  weights,    ///< Parameters and moving statistics.
  gradients,  ///< With the step's totals and new running statistics.
  optimizer,  ///< Its slots and the step state.
  input,      ///< One batch.
  results,    ///< What the host reads back.
  host,       ///< Pinned host memory, for offloaded activations.
};
inline constexpr std::size_t kRegionCount = 7;

struct Location {
  Region region = Region::arena;
  std::size_t offset = 0;

  Location operator+(std::size_t bytes) const { return {region, offset + bytes}; }
};

}  // namespace trainer
