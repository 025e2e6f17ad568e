#include "interop/onnx/import/layers.h"

#include "base/error.h"
#include "model/layers/registry.h"

namespace trainer::onnx::importing {
namespace {

std::string layer_of(const std::string& output) { return output.substr(0, output.find(':')); }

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
      is_among(layer.weights.begin()->first, {"kernel", "embeddings", "value"});
  layer.arguments.set(is_constant ? "constant" : "trainable", Argument::spelt(is_constant));
}

void find_entangled_weights(DraftLayer& layer) {
  for (const auto& [name, weight] : layer.weights) {
    if (!weight.origin.is_entangled || !trains(weight.learning) || name.starts_with("moving_")) {
      continue;
    }
    if (weight.origin.is_folded) {
      layer.is_folded = true;
    } else {
      layer.obstacle = fmt::format("has weights that are computed from {}, and cannot train that",
                                   in_quotes(weight.origin.name));
    }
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

bool is_uniform(const Floats& values) {
  return std::ranges::count(values, values.at(0)) == std::ssize(values);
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
  layer.is_shared =
      layer.type != "Input" && !traits_of_layer(layer.type).needs_batch &&
      std::ranges::all_of(layer.inputs, [&](auto& input) { return at(input).is_shared; });
  positions_[layer.name] = layers_.size();
  return layers_.emplace_back(std::move(layer)).name;
}

DraftLayer& Layers::at(const std::string& name) { return layers_[positions_.at(layer_of(name))]; }

void Layers::finish(const Names& outputs, bool merges_equal_arrays) {
  drop_unused(outputs);
  share_weights(merges_equal_arrays);
  find_tied_arrays(merges_equal_arrays);
  std::ranges::for_each(layers_, find_entangled_weights);
}

void Layers::find_tied_arrays(bool merges_equal_arrays) {
  std::set<std::string> held;
  for (const DraftLayer& layer : layers_) {
    for (const auto& [name, weight] : layer.weights) {
      for (const torch::StateArray& array : weight.arrays) {
        if (weight.learning == Learning::fixed || held.insert(array.key).second) continue;
        if (!merges_equal_arrays || !is_uniform(weight.values())) tied_.insert(array.key);
      }
    }
  }
}

void Layers::drop_unused(const Names& outputs) {
  std::set<std::string> used;
  for (const std::string& output : outputs) used.insert(layer_of(output));
  for (std::size_t l = layers_.size(); l-- > 0;) {
    if (layers_[l].is_kept) used.insert(layers_[l].name);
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
        !earlier.layers.empty() && merges_equal_arrays && is_uniform(weight->values());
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
      layer.is_folded =
          weight->origin.is_folded || leading_weight(*earlier.layers[0])->origin.is_folded;
      layer.obstacle =
          layer.is_folded
              ? ""
              : fmt::format("shares {} with {}, and can only train a copy of its own",
                            in_quotes(weight->origin.name), in_quotes(earlier.layers[0]->name));
    }
    earlier.layers.push_back(&layer);
  }
}

}  // namespace trainer::onnx::importing
