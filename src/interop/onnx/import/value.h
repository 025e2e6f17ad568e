#pragma once

// What a name in an ONNX graph stands for, while the graph is turned into layers.

#include <algorithm>
#include <utility>

#include "interop/onnx/import/provenance.h"
#include "interop/onnx/import/tensors.h"

namespace trainer::onnx::importing {

struct Derivation;

/// One of the file's arrays, with its axes in `order`, and then in any shape.
struct View {
  std::string array;
  Shape shape;
  Axes order;
};

/// What does not depend on the data: weights, and all arithmetic on shapes.
struct Constant {
  std::shared_ptr<const Tensor> tensor;
  Provenance origin;
  std::optional<View> view;
  std::shared_ptr<Derivation> derivation;  ///< Where it is computed from arrays that may train.

  const Shape& shape() const { return tensor->shape; }
};

/// ONNX sees the batch as one axis with so many of the axes before and after it, as after
/// x.view(-1, n). With none it does not see the batch at all, which then has size 1 and comes
/// first.
struct Merge {
  std::size_t before = 0, after = 0;

  bool operator==(const Merge&) const = default;
};

/// A layer's output, as ONNX sees it. Transposes and most reshapes change only this view, and a
/// layer is added when an operator needs another order in memory.
struct Flow {
  std::string layer;
  Shape stored;  ///< Of the layer's samples. It has the elements of `shape` in `order`.
  Shape shape;   ///< With the batch as an axis of its own.
  Axes order;    ///< The axes of `shape` as they lie in memory. The first is the batch.
  Type type = Type::float32;
  std::optional<Merge> merge;
  bool is_sole = true;  ///< Nothing else reads the layer, so it may still be changed.
  std::shared_ptr<const Flow> before_reshape;

  std::size_t rank() const { return shape.size(); }
  std::size_t batch_axis() const { return order[0]; }
  std::int64_t batch() const { return shape[order[0]]; }
  bool hides_batch() const { return merge == Merge{}; }
  /// The number that a layer has for the axis, once the flow is `arranged`.
  std::size_t place_of(std::size_t axis) const {
    return std::ranges::find(order, axis) - order.begin();
  }
  /// For each axis that ONNX sees, those of `shape` that make it up.
  std::vector<Axes> seen_axes() const {
    std::vector<Axes> seen;
    for (std::size_t axis = hides_batch() ? 1 : 0; axis < rank(); ++axis) {
      if (!merge || axis + merge->before <= batch_axis() || axis > batch_axis() + merge->after) {
        seen.emplace_back();
      }
      seen.back().push_back(axis);
    }
    return seen;
  }
  Shape seen_shape() const {
    Shape seen;
    for (const Axes& axes : seen_axes()) seen.push_back(element_count(permuted(shape, axes)));
    return seen;
  }
};

/// The first alternative is an optional input that is left out.
using Value = std::variant<std::monostate, Constant, Flow>;
using Values = std::vector<Value>;

/// As ONNX sees it.
inline Shape shape_of(const Value& value) {
  if (const auto* flow = std::get_if<Flow>(&value)) return flow->seen_shape();
  return value.index() == 0 ? Shape{} : std::get<Constant>(value).shape();
}

/// A constant that never trains.
inline Constant fixed(Tensor tensor) { return {std::make_shared<const Tensor>(std::move(tensor))}; }
inline Constant fixed_number(float value) { return fixed(filled({}, value)); }
inline Constant fixed_integer(std::int64_t value) {
  return fixed({.type = Type::int64, .integers = {value}});
}
inline Constant file_array(std::string name, std::shared_ptr<const Tensor> tensor,
                           Provenance origin) {
  View view{std::move(name), tensor->shape, axes_between(0, tensor->shape.size())};
  return {std::move(tensor), std::move(origin), std::move(view)};
}

}  // namespace trainer::onnx::importing
