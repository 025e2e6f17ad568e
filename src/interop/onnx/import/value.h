#pragma once

// What a name in an ONNX graph stands for, while the graph is turned into layers.

#include <algorithm>
#include <utility>

#include "interop/onnx/import/provenance.h"
#include "interop/onnx/import/tensors.h"

namespace trainer::onnx::importing {

struct Derivation;

/// What does not depend on the data: weights, and all arithmetic on shapes.
struct Constant {
  std::shared_ptr<const Tensor> tensor;
  Provenance origin;
  std::shared_ptr<const Derivation> derivation;
};

/// Element-wise arithmetic on constants, of which some may train.
struct Derivation {
  std::string formula;  ///< With a {} for each operand. By itself, that is a broadcast.
  std::vector<Constant> operands;
  std::size_t steps = 1;  ///< With those of the operands.
};

/// A layer's output, as ONNX sees it. Transposes and most reshapes change only this view, and a
/// layer is added when an operator needs another order in memory.
struct Flow {
  std::string layer;
  Shape stored;  ///< Of the layer's samples. It has the elements of `shape` in `order`.
  Shape shape;   ///< With the batch.
  Axes order;    ///< The axes of `shape` as they lie in memory. The first is the batch.
  Type type = Type::float32;
  bool is_folded = false;  ///< ONNX sees the first two axes as one, as after x.view(-1, n).
  bool is_sole = true;     ///< Nothing else reads the layer, so it may still be changed.
  std::shared_ptr<const Flow> before_reshape;

  std::size_t rank() const { return shape.size(); }
  std::size_t batch_axis() const { return order[0]; }
  std::int64_t batch() const { return shape[order[0]]; }
  /// The number that a layer has for the axis, once the flow is `arranged`.
  std::size_t place_of(std::size_t axis) const {
    return std::ranges::find(order, axis) - order.begin();
  }
  Shape seen_shape() const {
    if (!is_folded) return shape;
    Shape seen = without_batch(shape);
    seen[0] *= shape[0];
    return seen;
  }
};

/// The first alternative is an optional input that is left out.
using Value = std::variant<std::monostate, Constant, Flow>;
using Values = std::vector<Value>;

}  // namespace trainer::onnx::importing
