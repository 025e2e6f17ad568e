#pragma once

#include "interop/onnx/export/translation.h"

namespace trainer::to_onnx {

/// Translates one node. It may take along those that follow, by defining their outputs.
using Rule = void (*)(Translation&, const Node&);
/// By the operation's type.
using Rules = std::map<std::type_index, Rule>;

Rules arithmetic_rules();
Rules rearranging_rules();
Rules spatial_rules();
Rules sequence_rules();
Rules selection_rules();

// What the rules share.

inline void written_by_its_reader(Translation& /*to*/, const Node& /*node*/) {}

/// The first axis along which the node's first input and output differ.
std::size_t changed_axis(const Translation& to, const Node& node);

/// The bias that is added to a product's result, if its own operator can do that. Else empty.
std::string bias_after(Translation& to, TensorId product);
/// Defines the result of a product that has added its `bias_after`.
void define_biased(Translation& to, TensorId product, const std::string& value, const Axes& order);

/// y is x with each element repeated. `scales` are channels-first.
void define_repeated(Translation& to, TensorId x, const Floats& scales, TensorId y);

}  // namespace trainer::to_onnx
