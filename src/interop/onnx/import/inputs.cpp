#include "interop/onnx/import/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "interop/onnx/import/names.h"

namespace trainer::onnx::importing {
namespace {

using Words = std::set<std::string>;

/// The operators that the input reaches while its axes are still where they were.
Words first_readers(const Graph& graph, const std::string& input) {
  static const Words kKeepAxes{"Add", "Cast", "Clip", "Concat", "Div",   "Dropout", "Identity",
                               "Mul", "Pad",  "Relu", "Resize", "Slice", "Split",   "Sub"};
  Words reached{input};
  Words readers;
  for (const Node& node : graph.nodes) {
    const auto is_reached = [&](const std::string& name) { return reached.contains(name); };
    if (std::ranges::none_of(node.inputs, is_reached)) continue;
    readers.insert(node.op_type);
    if (kKeepAxes.contains(node.op_type)) reached.insert(node.outputs.begin(), node.outputs.end());
  }
  return readers;
}

void find_axes(InputPort& input, const Graph& graph) {
  const Words readers = first_readers(graph, input.port.name);
  const auto reaches = [&](const Words& operators) {
    return std::ranges::any_of(operators, [&](const auto& name) { return readers.contains(name); });
  };
  const Shape& shape = *input.port.shape;
  if (shape.size() == 3 && reaches({"GRU", "LSTM", "RNN"})) {
    input.batch_axis = 1;
    return;
  }
  const bool looks_it = shape.size() == 4 && (shape[1] == 1 || shape[1] == 3) && shape[3] > 4;
  input.channels_first =
      shape.size() >= 3 &&
      (looks_it || reaches({"AveragePool", "BatchNormalization", "Conv", "ConvTranspose",
                            "InstanceNormalization", "MaxPool"}));
}

/// A padding mask has the batch first all the same.
void put_steps_first(InputPort& input, const Shape& first) {
  const Shape& shape = *input.port.shape;
  const bool is_mask =
      input.port.type == Type::boolean || (shape.size() == 2 && is_floating(input.port.type));
  if (!is_mask && shape.size() > 1 && shape[1] == first[1]) input.batch_axis = 1;
  input.channels_first = false;
}

void take_sample_shape(InputPort& input, const Shape& sample) {
  Shape& shape = *input.port.shape;
  if (shape.size() != sample.size() + 1) {
    throw InputError(fmt::format("the input {} has the shape {} with its batch, so {} cannot be "
                                 "that of a sample.",
                                 in_quotes(input.port.name), to_string(shape), to_string(sample)),
                     "Give --input-shape without the batch, in the file's order of axes.");
  }
  const std::int64_t batch = shape[input.batch_axis];
  shape = sample;
  shape.insert(shape.begin() + input.batch_axis, batch);
}

}  // namespace

std::vector<InputPort> inputs_of(const Graph& graph, const InputShapes& given, bool steps_first) {
  constexpr std::size_t kMaxInputs = 64;
  Words initializers;
  for (const Tensor& tensor : graph.initializers) initializers.insert(tensor.name);
  std::vector<InputPort> inputs;
  for (const Port& port : graph.inputs) {
    if (!initializers.contains(port.name)) inputs.push_back({port, plain_name(port.name)});
  }
  if (inputs.empty() || inputs.size() > kMaxInputs) {
    throw InputError(fmt::format("the model has {}, and may have 1 to {}.",
                                 counted(std::ssize(inputs), "input"), kMaxInputs),
                     "Export it with its parameters.");
  }
  Shape first;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    InputPort& input = inputs[i];
    const std::optional<Shape> sample = given(input.layer, i, inputs.size());
    if (sample && !input.port.shape) input.port.shape = with_batch(kFree, *sample);
    if (!input.port.shape || input.port.shape->empty()) {
      throw InputError(
          fmt::format("the input {} has no shape with a batch.", in_quotes(input.port.name)),
          input.port.shape ? "Export a module whose forward() takes only the data, and passes any "
                             "settings on itself."
                           : "Give it with --input-shape, or export the model again.");
    }
    find_axes(input, graph);
    if (i == 0) {
      first = *input.port.shape;
      steps_first &= first.size() == (is_floating(input.port.type) ? 3U : 2U);
    }
    if (steps_first) put_steps_first(input, first);
    if (sample) take_sample_shape(input, *sample);
  }
  return inputs;
}

}  // namespace trainer::onnx::importing
