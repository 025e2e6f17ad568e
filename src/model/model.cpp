#include "model/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "graph/inspection.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "model/backbones.h"
#include "model/input_scaling.h"

namespace trainer {
namespace {

bool is_weighted_sum(const Graph& graph, TensorId y) {
  while (const Node* node = graph.producer(y)) {
    if (node->operation.is<Matmul, Convolution>()) return true;
    const bool adds_bias = applies(node, ScalarOp::add) && node->inputs.size() == 2 &&
                           graph.shape(node->inputs[1]).size() == 1;
    if (!node->operation.traits().is_view && !adds_bias && !applies(node, ScalarOp::copy)) break;
    if (node->inputs.empty()) break;
    y = node->inputs[0];
  }
  return false;
}

ModelOutput output_of(const Graph& graph, TensorId y) {
  while (const Node* node = graph.producer(y)) {
    if (node->operation.is<ops::Concatenate>()) {
      ModelOutput joined = output_of(graph, node->inputs[0]);
      for (std::size_t i = 1; i < node->inputs.size(); ++i) {
        const ModelOutput part = output_of(graph, node->inputs[i]);
        joined.least = std::min(joined.least, part.least);
        joined.most = std::max(joined.most, part.most);
      }
      return joined;
    }
    if (!node->operation.traits().is_view && !node->operation.is<ops::Transpose>()) break;
    y = node->inputs[0];
  }
  ModelOutput output{.ends_in_sigmoid = static_cast<bool>(sigmoid_logits(graph, y))};
  output.gives_probabilities = output.ends_in_sigmoid || softmax_logits(graph, y);
  output.is_linear = is_weighted_sum(graph, y);
  const Node* last = graph.producer(y);
  const bool is_tanh = applies(last, ScalarOp::tanh);
  if (output.gives_probabilities || is_tanh) output.most = 1;
  if (is_tanh) output.least = -1;
  if (output.gives_probabilities || applies(last, ScalarOp::relu) ||
      applies(last, ScalarOp::softplus) || applies(last, ScalarOp::exp)) {
    output.least = 0;
  }
  return output;
}

void require_same_variables(const Variables& wanted, const Variables& found,
                            const std::string& place) {
  const auto [first, other] =
      std::ranges::mismatch(wanted, found, {}, &Variable::shape, &Variable::shape);
  if (first == wanted.end()) return;
  throw InputError(
      fmt::format("{}: the shape of {} depends on a size that the model's input leaves free.",
                  place, in_quotes(first->path)),
      "Fix the size in the Input or with --input-shape, or use a global pooling for Flatten.");
}

/// Targets that are images follow a crop, and so they would not match what is predicted.
void require_centred_crops(const ModelDescription& model, const std::vector<ModelOutput>& outputs) {
  const auto is_image = [](const ModelOutput& output) {
    return output.shape.size() == 3 && (output.shape[0] != 1 || output.shape[1] != 1);
  };
  if (std::ranges::none_of(outputs, is_image)) return;
  for (const auto& found : all_layers(model)) {
    const Config* way = found.layer->settings.find("inference");
    if (!way || way->text == "center") continue;
    throw InputError(
        fmt::format(
            "{}: layer {} crops in training, but has 'inference: {}', so the model's output "
            "would cover another part of the image in prediction.",
            model.place, in_quotes(found.path), way->text),
        fmt::format(
            "To crop there too, add to the job file:\nreplace: {{{}: {{inference: center}}}}",
            found.path));
  }
}

}  // namespace

void free_where_different(std::vector<Shape>& shapes, const std::vector<Shape>& others) {
  for (std::size_t s = 0; s < std::min(shapes.size(), others.size()); ++s) {
    for (std::size_t a = 0; a < std::min(shapes[s].size(), others[s].size()); ++a) {
      if (shapes[s][a] != others[s][a]) shapes[s][a] = kFree;
    }
  }
}

/// The model for one sample.
struct Model::Probe {
  std::int64_t free_size;
  Lowered lowered;
  std::vector<Shape> outputs;
  std::vector<ModelOutput> activations;  ///< Without names and shapes.
};

Model::Model(ModelDescription description) : description_(std::move(description)) {
  expand_backbones(description_);
  network_ = build_network(description_);
  examine();
}

Model::Model(ModelDescription description, Network network)
    : description_(std::move(description)), network_(std::move(network)) {
  examine();
}

void Model::examine() {
  for (const LayerCall& call : network_.calls) {
    if (!call.layer) inputs_.push_back({{}, call.name, call.input_shape});
  }

  // Lowering checks every shape and finds the variables. A second size shows which are free.
  std::vector<Probe> tried = probes();
  Probe& first = tried.front();
  const Probe& last = tried.back();
  require_same_variables(first.lowered.variables, last.lowered.variables, description_.place);
  free_where_different(first.outputs, last.outputs);
  lowered_ = first.lowered;
  std::vector<LayerShapes>& layers = lowered_.layers;
  for (std::size_t l = 0; l < std::min(layers.size(), last.lowered.layers.size()); ++l) {
    free_where_different(layers[l].inputs, last.lowered.layers[l].inputs);
    free_where_different(layers[l].outputs, last.lowered.layers[l].outputs);
  }
  fitting_size_ = first.free_size;
  if (lowered_.own_objective && (!description_.outputs.names.empty() || has_free_sizes())) {
    throw InputError(
        fmt::format("{}: a model for {} needs an input of a fixed size, and no 'outputs'.",
                    description_.place, lowered_.own_objective->task),
        "Write it as a plain list of layers, and give its Input all sizes.");
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    static_cast<InputUse&>(inputs_[i]) = first.lowered.input_uses[i];
  }
  for (std::size_t o = 0; o < network_.outputs.size(); ++o) {
    const Port port = network_.outputs[o];
    const std::string suffix = port.output == 0 ? "" : fmt::format("_{}", port.output);
    ModelOutput& output = outputs_.emplace_back(first.activations[o]);
    output.name = network_.calls[port.call].name + suffix;
    output.shape = first.outputs[o];
    output.channels_first = is_channels_first(*this, output.name);
  }
  require_centred_crops(description_, outputs_);

  // The flat buffers are tensors too, and pad each variable.
  constexpr std::int64_t kMaxParameters = 2'000'000'000;
  if (parameter_count() > kMaxParameters) {
    throw InputError(
        fmt::format("{}: the model has {}, but the limit is {}.", description_.place,
                    counted(parameter_count(), "parameter"), with_commas(kMaxParameters)),
        "Make its largest layers smaller.");
  }
}

std::vector<Shape> Model::shapes_with(std::int64_t free_size) const {
  std::vector<Shape> shapes;
  for (const ModelInput& input : inputs_) {
    std::ranges::replace(shapes.emplace_back(input.shape), kFree, free_size);
  }
  return shapes;
}

Model::Probe Model::probe(std::int64_t free_size) const {
  Graph graph;
  Probe result{free_size,
               Lowering::lower(network_, graph, {.input_shapes = shapes_with(free_size)})};
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    result.lowered.input_uses[i].takes_raw_pixels =
        takes_raw_values(graph, result.lowered.inputs[i]);
  }
  for (const TensorId output : result.lowered.outputs) {
    result.outputs.push_back(without_batch(graph.shape(output)));
    result.activations.push_back(output_of(graph, output));
  }
  return result;
}

/// The layers say how far it is worth looking. If no size fits, it throws the refusal of `least`.
Model::Probe Model::first_probe_from(std::int64_t least) const {
  std::exception_ptr refusal;
  for (std::int64_t size = least, period = 1; size < least + std::min(period, least); ++size) {
    try {
      return probe(size);
    } catch (const LayerError& error) {
      if (!refusal) refusal = std::current_exception();
      period = std::max(period, error.period);
    }
  }
  std::rethrow_exception(refusal);
}

/// The second size is far from the first, so that every shape that follows them differs.
std::vector<Model::Probe> Model::probes() const {
  if (!has_free_sizes()) return {probe(0)};
  constexpr std::int64_t kTypical = 256;  // A refusal shows the shapes at this size.
  std::vector<Probe> found;
  std::exception_ptr refusal;
  for (const std::int64_t least : {64, 128, 256, 512, 1024, 32}) {
    const std::int64_t twice =
        found.empty() || least < found[0].free_size ? 0 : 2 * found[0].free_size;
    try {
      found.push_back(first_probe_from(std::max(least, twice)));
      if (found.size() == 2) break;
    } catch (const InputError&) {
      if (least == kTypical) refusal = std::current_exception();
    }
  }
  if (found.empty()) std::rethrow_exception(refusal);
  return found;
}

bool Model::has_free_sizes() const {
  return std::ranges::any_of(
      inputs_, [](const ModelInput& input) { return std::ranges::count(input.shape, kFree) > 0; });
}

std::int64_t Model::parameter_count() const {
  std::int64_t count = 0;
  for (const Variable& variable : variables()) count += element_count(variable.shape);
  return count;
}

Lowered Model::lower(Graph& graph, const Mode& mode) const {
  Lowered lowered = Lowering::lower(network_, graph, mode);
  require_same_variables(variables(), lowered.variables, description_.place);
  if (outputs_by_size_.empty()) return lowered;
  for (const std::size_t side : side_outputs()) {
    if (mode.training) lowered.side_outputs.push_back(lowered.outputs[side]);
  }
  lowered.outputs = {lowered.outputs[main_output()]};
  lowered.masks = {lowered.masks[main_output()]};
  return lowered;
}

Model Model::deeply_supervised() const {
  const auto is_like_first = [&](const ModelOutput& output) {
    const ModelOutput& first = outputs_[0];
    return output.shape.size() >= 3 && output.shape.size() == first.shape.size() &&
           output.shape.back() == first.shape.back() &&
           output.ends_in_sigmoid == first.ends_in_sigmoid &&
           output.gives_probabilities == first.gives_probabilities;
  };
  if (outputs_.size() < 2 || !std::ranges::all_of(outputs_, is_like_first)) {
    throw InputError(
        description_.place +
            ": deep supervision needs several outputs that differ only in their size.",
        "Give the model an output at each level, all with the same channels and activation.");
  }
  const std::vector<Shape> shapes = output_shapes(fitting_shapes());
  Model model = *this;
  model.outputs_by_size_.resize(outputs_.size());
  std::iota(model.outputs_by_size_.begin(), model.outputs_by_size_.end(), 0);
  std::ranges::stable_sort(model.outputs_by_size_, std::greater{},
                           [&](std::size_t o) { return element_count(shapes[o]); });
  model.outputs_ = {outputs_[model.main_output()]};
  return model;
}

std::vector<LayerShapes> Model::describe(const std::vector<Shape>& input_shapes) const {
  Graph graph;
  return lower(graph, {.input_shapes = input_shapes}).layers;
}

std::vector<Shape> Model::output_shapes(const std::vector<Shape>& input_shapes) const {
  Graph graph;
  std::vector<Shape> shapes;
  for (const TensorId output : lower(graph, {.input_shapes = input_shapes}).outputs) {
    shapes.push_back(without_batch(graph.shape(output)));
  }
  return shapes;
}

}  // namespace trainer
