#include "formats/axes.h"

#include <utility>

namespace trainer {
namespace {

/// Fills `to` in order, and returns its end.
template <class Value>
Value* gather(const Value* from, Value* to, std::span<const std::int64_t> sizes,
              std::span<const std::int64_t> strides) {
  const std::int64_t size = sizes[0], stride = strides[0];
  if (sizes.size() == 1) {
    for (std::int64_t i = 0; i < size; ++i) to[i] = from[i * stride];
    return to + size;
  }
  for (std::int64_t i = 0; i < size; ++i) {
    to = gather(from + i * stride, to, sizes.subspan(1), strides.subspan(1));
  }
  return to;
}

}  // namespace

void reorder_axes(Sample& sample, AxisOrder order) {
  const Shape shape = sample.shape();
  while (order.size() < shape.size()) order.push_back({order.size()});
  bool moves = false;
  for (std::size_t i = 0; i < order.size(); ++i) moves = moves || order[i] != AxisOrigin{i};
  if (!moves) return;

  Shape turned_shape, sizes{1}, strides{0};
  std::int64_t start = 0;
  for (const AxisOrigin& origin : order) {
    const std::int64_t size = shape[origin.axis];
    const std::int64_t stride = element_count(Shape(shape.begin() + origin.axis + 1, shape.end()));
    turned_shape.push_back(size);
    if (size == 1) continue;  // It would make for a slow innermost loop.
    sizes.push_back(size);
    strides.push_back(origin.flipped ? -stride : stride);
    if (origin.flipped) start += (size - 1) * stride;
  }
  Sample turned;
  sample.visit([&]<class Value>(std::span<const Value> values) {
    gather(values.data() + start, turned.make<Value>(turned_shape).data(), sizes, strides);
  });
  turned.missing = sample.missing;
  sample = std::move(turned);
}

void move_first_axis_last(Sample& sample) {
  AxisOrder order;
  const std::size_t rank = sample.shape().size();
  for (std::size_t axis = 1; axis <= rank; ++axis) order.push_back({axis % rank});
  reorder_axes(sample, order);
}

void reverse_axes(Sample& sample) {
  AxisOrder order;
  for (std::size_t axis = sample.shape().size(); axis-- > 0;) order.push_back({axis});
  reorder_axes(sample, order);
}

}  // namespace trainer
