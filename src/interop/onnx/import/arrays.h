#pragma once

// A constant is computed at once, on the host. One that comes from parameters also remembers how,
// and becomes Weight layers and formulas where it meets the data, so that the parameters train.

#include "interop/onnx/import/merged_batch.h"

namespace trainer::onnx::importing {

struct Derivation {
  /// Adds the layers. Their result may have size 1 where the constant only repeats.
  std::function<Flow(Call&, ReadAs)> add_layers;
  std::size_t steps = 1;  ///< With those of its operands.
  std::optional<Flow> result;
  std::optional<Node> elementwise;  ///< The node that has made it of `operands`, if it is one.
  Values operands;
};

inline bool may_train(const Constant& constant) {
  return constant.origin.evidence != Evidence::constant;
}
/// Where the node reads a constant that it combines with x.
ReadAs reading_beside(Call& call, const Flow& x);
Learning learning_of(const Constant& constant, ReadAs reading);

Constant reshaped(const Constant& constant, const Shape& shape);
Constant transposed(const Constant& constant, const Axes& order);
Constant stretched(const Constant& constant, const Shape& shape);
/// With size 1 on each axis along which it only repeats.
Tensor compacted(Tensor tensor);
/// `result`, which is that output of the node for these inputs.
Constant derived(Constant result, const Node& node, const Values& inputs, std::size_t output = 0,
                 bool is_elementwise = false);

/// With x's axes in memory, and a batch of one. Exporters repeat a constant for each sample.
Tensor aligned_constant(const Tensor& constant, const Flow& x);

/// The layer that gives the constant.
Flow as_flow(Call& call, const Constant& constant, ReadAs reading);
Flow as_flow(Call& call, const Value& value, ReadAs reading);
/// The same with the axes, the batch and the order of x, which must be unmerged.
Flow beside(Call& call, const Constant& constant, const Flow& x, ReadAs reading);
inline Flow beside(Call& call, const Constant& constant, const Flow& x) {
  return beside(call, constant, x, reading_beside(call, x));
}

/// Whether a layer can have the constant as a variable of its own.
bool is_variable(Call& call, const Constant& constant);
/// The value with its axes in that order, and then with that shape, if one is given.
Weight weight_of(Call& call, const Value& value, const Axes& order, const Shape& shape = {});
Weight weight_of(Tensor tensor, const Provenance& origin = {});

/// A Weight layer that never trains.
DraftLayer constant_layer(Tensor tensor, const std::string& name);

}  // namespace trainer::onnx::importing
