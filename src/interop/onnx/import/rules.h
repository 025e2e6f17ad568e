#pragma once

// One rule for each operator: it adds the layers that do the same, or computes the result at once
// where all inputs are constants.

#include "interop/onnx/import/arrays.h"

namespace trainer::onnx::importing {

using Rule = Values (*)(Call&);
using Rules = std::map<std::string, Rule>;

Rules constant_rules();
Rules elementwise_rules();
Rules rearranging_rules();
Rules reduction_rules();
Rules window_rules();
Rules resizing_rules();
Rules weighted_rules();
Rules recurrent_rules();
Rules indexing_rules();
Rules product_rules();

bool has_rule(const std::string& op);
Values apply_rule(Call& call);
/// One layer for the node and those before it, where they spell out attention, a norm or GELU.
std::optional<Flow> recognised(Call& call);

/// Another operator as a step of this node's rule.
Value applied(Call& call, const std::string& op, Values inputs,
              std::map<std::string, Attribute> attributes = {});
Value reshaped(Call& call, const Value& value, const Shape& shape);
Type result_type(const Call& call);

/// An element-wise operator on constants. Nothing for one that the host does not compute.
std::optional<Constant> fold_elementwise(Call& call);

/// x times or plus a constant, where x's own layer can take that as its scale or its bias.
std::optional<Flow> scale_or_shift(Call& call, const Flow& x, const Constant& constant,
                                   bool is_scale);

/// x plus a bias. It joins x's layer where both train alike.
Flow shifted(Call& call, const Flow& x, const Value& bias);
/// An input with one number for each channel of x, in a shape that broadcasts.
Value by_channel(Call& call, std::size_t input, const Flow& x);

/// For each axis of ONNX's, how much is added before and after.
struct Border {
  Shape before, after;

  bool is_empty() const { return before == after && before == Shape(before.size(), 0); }
};
/// `mode` is Pad's. A negative amount crops.
Flow padded(Call& call, const Flow& x, const Border& border, const std::string& mode = "constant");

Flow padded_with(Call& call, const Flow& x, const Border& border, float value);

/// "Conv2D", for "Conv" and a flow of images.
inline std::string spatial_type(const std::string& stem, const Flow& x) {
  return fmt::format("{}{}D", stem, x.rank() - 2);
}

/// A number as a formula spells it.
std::string literal(double number);

}  // namespace trainer::onnx::importing
