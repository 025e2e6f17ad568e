#include "model/input_scaling.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/inspection.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace {

/// A tensor as gain * input + offset, in its first channel. A constant has no gain.
struct Line {
  double gain = 0, offset = 0;
};
using Lines = std::map<TensorId, Line>;

std::optional<Line> product_of(const Line& a, const Line& b) {
  if (a.gain != 0 && b.gain != 0) return std::nullopt;
  return Line{a.gain * b.offset + b.gain * a.offset, a.offset * b.offset};
}

std::optional<Line> line_of(ScalarOp op, const std::vector<Line>& x) {
  const bool is_constant = std::ranges::count(x, 0.0, &Line::gain) == std::ssize(x);
  if (op == ScalarOp::copy) return x[0];
  if (op == ScalarOp::add) return Line{x[0].gain + x[1].gain, x[0].offset + x[1].offset};
  if (op == ScalarOp::subtract) return Line{x[0].gain - x[1].gain, x[0].offset - x[1].offset};
  if (op == ScalarOp::multiply) return product_of(x[0], x[1]);
  if (op == ScalarOp::divide && x[1].gain == 0) return product_of(x[0], {0, 1 / x[1].offset});
  if (op == ScalarOp::sqrt && is_constant) return Line{0, std::sqrt(x[0].offset)};
  if (op == ScalarOp::maximum && is_constant) return Line{0, std::max(x[0].offset, x[1].offset)};
  if (op != ScalarOp::multiply_add) return std::nullopt;
  const std::optional<Line> product = product_of(x[0], x[1]);
  if (!product) return std::nullopt;
  return Line{product->gain + x[2].gain, product->offset + x[2].offset};
}

std::optional<Line> line_of(const Node& node, const Lines& known) {
  if (const std::optional<float> value = first_constant_of(node)) return Line{0, *value};
  const auto is_known = [&](TensorId input) { return known.contains(input); };
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_known)) return std::nullopt;
  const auto* elementwise = node.operation.as<Elementwise>();
  if (!elementwise) {
    const bool keeps_units =
        node.operation.traits().is_view ||
        node.operation.is<ops::Transpose, ops::Slice, ops::Reverse, ops::Broadcast, ops::Pad,
                          ops::Split, ops::Concatenate, ops::Resize>();
    if (!keeps_units) return std::nullopt;
    return known.at(node.inputs[0]);
  }
  std::vector<Line> arguments;
  for (const TensorOrNumber& argument : arguments_of(node)) {
    const float* number = std::get_if<float>(&argument);
    arguments.push_back(number ? Line{0, *number} : known.at(std::get<TensorId>(argument)));
  }
  return line_of(elementwise->op, arguments);
}

}  // namespace

bool takes_raw_values(const Graph& graph, TensorId input) {
  constexpr double kLarge = 32;
  Lines known{{input, {1, 0}}};
  for (const Node& node : graph.nodes()) {
    const std::optional<Line> line = line_of(node, known);
    if (!line) continue;
    const double gain = std::abs(line->gain);
    if (gain > 0 && (gain * kLarge <= 1 || std::abs(line->offset) >= kLarge * gain)) return true;
    for (const TensorId output : node.outputs) known[output] = *line;
  }
  return false;
}

}  // namespace trainer
