#include "onnx/import/layers.h"

#include "base/error.h"
#include "model/layer_list.h"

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
    return one.second.origin == other.second.origin && one.second.shape == other.second.shape &&
           one.second.values() == other.second.values();
  });
}

const Weight* leading_weight(const DraftLayer& layer) {
  for (const char* name : {"kernel", "forward/kernel", "embeddings", "gamma", "alpha"}) {
    const auto found = layer.weights.find(name);
    if (found != layer.weights.end() && !found->second.origin.empty()) return &found->second;
  }
  return nullptr;
}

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
          [=] { return floats_of(transposed(*constant.tensor, order)); }, constant.origin};
}

Weight weight_of(Tensor tensor, const std::string& origin) {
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
  layer.follows_weights = !layer.weights.empty();
  for (const std::string& input : layer.inputs) layer.follows_weights |= at(input).follows_weights;
  positions_[layer.name] = layers_.size();
  return layers_.emplace_back(std::move(layer)).name;
}

DraftLayer& Layers::at(const std::string& name) { return layers_[positions_.at(layer_of(name))]; }

void Layers::finish(const Names& outputs, Names& notes) {
  drop_unused(outputs);
  share_weights(notes);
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

void Layers::share_weights(Names& notes) {
  std::map<std::string, const DraftLayer*> owners;
  for (DraftLayer& layer : layers_) {
    const Weight* weight = leading_weight(layer);
    if (!weight) continue;
    const auto [entry, is_first] = owners.try_emplace(weight->origin, &layer);
    if (is_first || is_uniform(*weight)) continue;
    const DraftLayer& owner = *entry->second;
    if (owner.type == layer.type && is_same(owner.arguments, layer.arguments) &&
        have_same_weights(owner, layer)) {
      layer = {"Reuse", map_of({{"layer", owner.name}}), layer.inputs, {}, layer.name};
    } else {
      notes.push_back(fmt::format("the layers {} and {} both start from {}, and train apart.",
                                  in_quotes(owner.name), in_quotes(layer.name),
                                  in_quotes(weight->origin)));
    }
  }
}

}  // namespace trainer::onnx::importing
