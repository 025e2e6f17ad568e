#include "interop/onnx/import/layers.h"

#include "base/error.h"
#include "model/description.h"

namespace trainer::onnx::importing {
namespace {

std::string layer_of(const std::string& output) { return output.substr(0, output.find(':')); }

/// Exporters merge initializers that merely happen to be equal, as those of new batch norms are.
bool is_uniform(const Weight& weight) {
  const Floats values = weight.values();
  return std::ranges::count(values, values.at(0)) == std::ssize(values);
}

bool have_same_weights(const DraftLayer& a, const DraftLayer& b) {
  return std::ranges::equal(a.weights, b.weights, [](const auto& one, const auto& other) {
    return one.second.origin.name == other.second.origin.name &&
           one.second.shape == other.second.shape && one.second.values() == other.second.values();
  });
}

const Weight* leading_weight(const DraftLayer& layer) {
  for (const char* name : {"kernel", "forward/kernel", "embeddings", "gamma", "alpha", "beta"}) {
    const auto found = layer.weights.find(name);
    if (found != layer.weights.end() && !found->second.origin.name.empty()) return &found->second;
  }
  return nullptr;
}

void decide_training(DraftLayer& layer) {
  Learning most = Learning::fixed;
  for (const auto& [name, weight] : layer.weights) {
    if (name.starts_with("moving_")) continue;
    layer.learning = std::min(layer.learning, weight.learning);
    most = std::max(most, weight.learning);
  }
  if (trains(layer.learning)) return;
  if (trains(most)) layer.obstacle = "has both parameters and buffers, which it cannot train apart";
  // No pattern in the job's `freeze` thaws a constant.
  const bool is_constant =
      layer.learning == Learning::fixed && layer.weights.size() == 1 &&
      (layer.weights.contains("kernel") || layer.weights.contains("embeddings"));
  layer.arguments.set(is_constant ? "constant" : "trainable", Argument::spelt(is_constant));
}

void find_entangled_weights(DraftLayer& layer) {
  for (const auto& [name, weight] : layer.weights) {
    if (!weight.origin.is_entangled || !trains(weight.learning) || name.starts_with("moving_")) {
      continue;
    }
    layer.obstacle = fmt::format("has weights that are computed from {}, and cannot train that",
                                 in_quotes(weight.origin.name));
  }
}

/// The layers that have their weights from one initializer.
struct Borrowers {
  std::vector<const DraftLayer*> layers;
  std::int64_t values = 0;
};

}  // namespace

Config map_of(const Settings& settings) {
  Config map = Config::map();
  for (const Argument& argument : settings) map.set(argument.key, argument.value);
  return map;
}

Weight weight_of(const Constant& constant, const Axes& order, const Shape& shape) {
  const Shape turned = permuted(constant.tensor->shape, order);
  if (order.size() != constant.tensor->shape.size() || element_count(turned) == 0 ||
      (!shape.empty() && element_count(shape) != element_count(turned))) {
    throw InputError(fmt::format("has a weight of shape {}, which does not fit it.",
                                 to_string(constant.tensor->shape)),
                     "");
  }
  return {shape.empty() ? turned : shape,
          [=] { return floats_of(transposed(*constant.tensor, order)); }, constant.origin,
          learning_of(constant.origin.evidence, ReadAs::weight)};
}

Weight weight_of(Tensor tensor, const Provenance& origin) {
  const Axes order = axes_between(0, tensor.shape.size());
  return weight_of({std::make_shared<const Tensor>(std::move(tensor)), origin}, order);
}

std::string Layers::add(DraftLayer layer) {
  if (layers_.size() >= kMaxLayers) {
    throw InputError(fmt::format("brings the model past {}.", counted(kMaxLayers, "layer")),
                     "Use a smaller model.");
  }
  const std::string wanted = layer.name;
  while (positions_.contains(layer.name)) {
    layer.name = fmt::format("{}_{}", wanted, ++repeats_[wanted]);
  }
  decide_training(layer);
  layer.follows_weights = !layer.weights.empty() && trains(layer.learning);
  for (const std::string& input : layer.inputs) layer.follows_weights |= at(input).follows_weights;
  positions_[layer.name] = layers_.size();
  return layers_.emplace_back(std::move(layer)).name;
}

DraftLayer& Layers::at(const std::string& name) { return layers_[positions_.at(layer_of(name))]; }

void Layers::finish(const Names& outputs, bool merges_equal_arrays) {
  drop_unused(outputs);
  share_weights(merges_equal_arrays);
  std::ranges::for_each(layers_, find_entangled_weights);
}

void Layers::drop_unused(const Names& outputs) {
  std::set<std::string> used;
  for (const std::string& output : outputs) used.insert(layer_of(output));
  for (std::size_t l = layers_.size(); l-- > 0;) {
    if (!used.contains(layers_[l].name)) continue;
    for (const std::string& input : layers_[l].inputs) used.insert(layer_of(input));
  }
  std::erase_if(layers_, [&](const DraftLayer& layer) { return !used.contains(layer.name); });
  positions_.clear();
}

void Layers::share_weights(bool merges_equal_arrays) {
  std::map<std::string, Borrowers> by_origin;
  for (DraftLayer& layer : layers_) {
    const Weight* weight = leading_weight(layer);
    if (!weight) continue;
    Borrowers& earlier = by_origin[weight->origin.name];
    const bool may_be_chance =
        !earlier.layers.empty() && merges_equal_arrays && is_uniform(*weight);
    const auto owner = std::ranges::find_if(earlier.layers, [&](const DraftLayer* other) {
      return (!may_be_chance || other->site == layer.site) && other->type == layer.type &&
             is_same(other->arguments, layer.arguments) && have_same_weights(*other, layer);
    });
    if (owner != earlier.layers.end()) {
      layer = {"Reuse", map_of({{"layer", (*owner)->name}}), layer.inputs, {}, layer.name};
      continue;
    }
    // Slices that lie side by side train apart as they would together.
    earlier.values += element_count(weight->shape);
    if (!earlier.layers.empty() && earlier.values > weight->origin.size && !may_be_chance &&
        trains(layer.learning)) {
      layer.obstacle =
          fmt::format("shares {} with {}, and can only train a copy of its own",
                      in_quotes(weight->origin.name), in_quotes(earlier.layers[0]->name));
    }
    earlier.layers.push_back(&layer);
  }
}

}  // namespace trainer::onnx::importing
