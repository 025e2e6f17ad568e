// EinsumDense: y = activation(einsum(equation, x, kernel) + bias)
//
// `output_shape` has y's sizes, without the batch and an ellipsis, and `bias_axes` the labels of
// those along which the bias varies.

#include <fmt/format.h>

#include <map>

#include "graph/operations/arithmetic.h"
#include "graph/operations/einsum.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

constexpr std::string_view kEllipsis = "...";

/// The labels of an equation's three parts, without their ellipses.
struct DenseEquation {
  explicit DenseEquation(const Config& given) : text(given.string()) {
    std::erase(text, ' ');
    const std::size_t comma = text.find(','), arrow = text.find("->");
    if (comma == std::string::npos || arrow == std::string::npos || arrow < comma) refuse(given);
    input = text.substr(0, comma);
    kernel = text.substr(comma + 1, arrow - comma - 1);
    output = text.substr(arrow + 2);
    elides_left = input.starts_with(kEllipsis) && output.starts_with(kEllipsis);
    elides_right = !elides_left && input.ends_with(kEllipsis) && output.ends_with(kEllipsis);
    for (std::string* labels : {&input, &output}) {
      if (elides_left) labels->erase(0, kEllipsis.size());
      if (elides_right) labels->resize(labels->size() - kEllipsis.size());
    }
    if (input.empty() || kernel.empty() || output.empty() ||
        (input + kernel + output).find_first_of(".,") != std::string::npos) {
      refuse(given);
    }
    if (!elides_left && (input[0] != output[0] || kernel.find(input[0]) != std::string::npos)) {
      given.refuse("an equation whose first axis, the batch, stays first and is not the kernel's");
    }
  }
  [[noreturn]] static void refuse(const Config& given) {
    given.refuse("an equation such as abc,cd->abd or ...x,xy->...y");
  }

  std::string text, input, kernel, output;
  bool elides_left = false, elides_right = false;
};

std::map<char, std::int64_t> sizes_by_label(const DenseEquation& equation, const Shape& input,
                                            const Shape& output) {
  const auto elided = std::ssize(input) - std::ssize(equation.input);
  if (equation.elides_left ? elided < 1 : equation.elides_right ? elided < 0 : elided != 0) {
    throw InputError(fmt::format("has the equation {}, which does not fit samples of shape {}.",
                                 equation.text, to_string(without_batch(input))),
                     "Give the input a label for the batch and for each axis.");
  }
  std::map<char, std::int64_t> sizes;
  for (std::size_t a = 0; a < equation.input.size(); ++a) {
    sizes[equation.input[a]] = input[a + (equation.elides_left ? elided : 0)];
  }
  for (std::size_t a = 0; a < output.size(); ++a) {
    const char label = equation.output[equation.output.size() - output.size() + a];
    if (output[a] == kFree || sizes.try_emplace(label, output[a]).first->second == output[a]) {
      continue;
    }
    throw InputError(fmt::format("gets the size {} for '{}', but its output_shape says {}.",
                                 sizes[label], label, output[a]),
                     "Write null for a size that the input decides.");
  }
  for (const char label : equation.kernel + equation.output) {
    if (sizes.contains(label)) continue;
    throw InputError(fmt::format("has no size for '{}'.", label), "Give it in output_shape.");
  }
  return sizes;
}

Layer einsum_dense_layer(Arguments& arguments) {
  const DenseEquation equation(arguments.require("equation"));
  const Shape output = read_shape(arguments.require("output_shape"));
  const std::size_t sized = equation.output.size() - (equation.elides_left ? 0 : 1);
  if (output.size() != sized) {
    arguments.require("output_shape").refuse(fmt::format("a list of {}", counted(sized, "size")));
  }
  const Config* given_axes = arguments.find("bias_axes");
  const std::string bias_axes = given_axes ? given_axes->string() : "";
  if (bias_axes.find_first_not_of(equation.output.substr(equation.output.size() - sized)) !=
      std::string::npos) {
    given_axes->refuse("labels of the output, other than the batch's");
  }
  const WeightArguments kernel = main_weight(arguments, "kernel", Initializer::glorot_uniform());
  const WeightArguments bias(arguments, "bias", Initializer::constant(0));
  const NamedActivation activation = NamedActivation::parse(arguments.find("activation"));

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = lowering.in_compute_type(inputs[0]);
    const auto sizes = sizes_by_label(equation, graph.shape(x), output);
    WeightArguments scaled = kernel;
    scaled.initializer.outputs = 1;
    Shape shape;
    for (const char label : equation.kernel) {
      shape.push_back(sizes.at(label));
      if (equation.output.find(label) != std::string::npos) {
        scaled.initializer.outputs *= shape.back();
      }
    }
    const TensorId y = einsum(graph, equation.text, {x, scaled.declare(lowering, shape)});
    if (bias_axes.empty()) return activation.apply(graph, y);
    shape.clear();
    for (const char label : equation.output.substr(equation.output.find_first_of(bias_axes))) {
      shape.push_back(bias_axes.find(label) == std::string::npos ? 1 : sizes.at(label));
    }
    if (equation.elides_right) {
      shape.resize(shape.size() + graph.shape(x).size() - equation.input.size(), 1);
    }
    const TensorId b = bias.declare(lowering, shape);
    return shape.size() == 1 ? activation.apply(graph, y, b)
                             : activation.apply(graph, binary(graph, ScalarOp::add, y, b));
  };
}

const LayerRegistration kEinsumDenseLayer({"EinsumDense"}, einsum_dense_layer);

}  // namespace
}  // namespace trainer
