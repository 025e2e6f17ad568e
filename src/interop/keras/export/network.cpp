#include "interop/keras/export/network.h"

#include <algorithm>
#include <numeric>

#include "interop/keras/walk.h"

namespace trainer::keras {
namespace {

bool is_tensor(const Json& value) {
  return value.is_object() && value.value("class_name", "") == "__keras_tensor__";
}

const Json& history_of(const Json& tensor) { return tensor["config"]["keras_history"]; }

}  // namespace

Json saved_object(const Version& version, const std::string& module, const std::string& type,
                  Json config) {
  Json saved{{"class_name", type}, {"config", std::move(config)}};
  if (version.major == 3) saved.update({{"module", module}, {"registered_name", nullptr}});
  return saved;
}

std::string Network::add_layer(const std::string& wanted, Json saved,
                               std::optional<Outline> outline) {
  std::string name = wanted;
  if (version_.major == 3) std::ranges::replace(name, '/', '_');
  while (!by_name_.try_emplace(name, layers_.size()).second) name += "_1";
  saved["config"]["name"] = name;
  if (outline) outline->name = name;
  layers_.push_back({std::move(saved), std::move(outline)});
  return name;
}

Json Network::add_input(const std::string& name, const Shape& sample) {
  Json shape = Json::array({nullptr});
  for (const std::int64_t size : sample) shape.push_back(size > 0 ? Json(size) : Json());
  const Json config{{version_.major == 3 ? "batch_shape" : "batch_input_shape", shape},
                    {"dtype", "float32"}};
  const std::string layer =
      add_layer(name, saved_object(version_, "keras.layers", "InputLayer", config),
                Outline{"", "InputLayer"});
  return inputs_.emplace_back(call(layer, Json::array()));
}

Json Network::call(const std::string& layer, Json arguments, Json keywords) {
  Node node{by_name_.at(layer), std::move(arguments), std::move(keywords)};
  collect_sources(node.arguments, node.sources);
  collect_sources(node.keywords, node.sources);
  std::vector<std::size_t>& calls = layers_[node.layer].nodes;
  calls.push_back(nodes_.size());
  nodes_.push_back(std::move(node));
  // Keras works the shape out as it loads.
  return {{"class_name", "__keras_tensor__"},
          {"config",
           {{"shape", Json::array()},
            {"dtype", "float32"},
            {"keras_history", Json::array({layer, calls.size() - 1, 0})}}}};
}

Json Network::other_output(Json tensor, std::size_t output) {
  if (output > 0) tensor["config"]["keras_history"][2] = output;
  return tensor;
}

std::size_t Network::node_of(const Json& tensor) const {
  const Json& history = history_of(tensor);
  return layers_[by_name_.at(history[0])].nodes[history[1]];
}

void Network::collect_sources(const Json& value, std::vector<std::size_t>& sources) const {
  if (is_tensor(value)) return sources.push_back(node_of(value));
  if (!value.is_structured()) return;
  for (const Json& item : value) collect_sources(item, sources);
}

bool Network::is_chain(const std::vector<Json>& outputs) const {
  for (std::size_t n = 1; n < nodes_.size(); ++n) {
    const Node& node = nodes_[n];
    if (node.layer != n || !layers_[n].outline || node.sources != std::vector{n - 1} ||
        !node.keywords.empty() || !is_tensor(node.arguments[0]) ||
        history_of(node.arguments[0])[2] != 0) {
      return false;
    }
  }
  return outputs.size() == 1 && node_of(outputs[0]) + 1 == nodes_.size() &&
         !nodes_.back().sources.empty() &&
         !layers_.back().saved["config"].value("return_state", false);
}

/// Keras sorts a model's layers as it loads: by their distance from the outputs, and then as a walk
/// from there meets them. Weight files rely on that order.
std::vector<std::size_t> Network::in_keras_order(const std::vector<Json>& outputs) const {
  std::vector<std::ptrdiff_t> met(layers_.size(), -1);
  std::ptrdiff_t count = 0;
  NodeSources sources(nodes_.size());
  std::ranges::transform(nodes_, sources.begin(), &Node::sources);
  std::vector<std::size_t> ends(outputs.size());
  std::ranges::transform(outputs, ends.begin(), [&](const Json& end) { return node_of(end); });
  const std::vector<std::size_t> finished = walk_back(ends, sources, [&](std::size_t node) {
    if (met[nodes_[node].layer] < 0) met[nodes_[node].layer] = count++;
  });
  std::vector<int> node_depths(nodes_.size());
  std::vector<int> depths(layers_.size());
  // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot compile views::reverse.
  for (auto node = finished.rbegin(); node != finished.rend(); ++node) {
    int& depth = depths[nodes_[*node].layer];
    depth = std::max(depth, node_depths[*node]);
    for (const std::size_t source : nodes_[*node].sources) {
      node_depths[source] = std::max(node_depths[source], depth + 1);
    }
  }
  std::vector<std::size_t> order(layers_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t l) { return std::pair(-depths[l], met[l]); });
  return order;
}

/// Where a nested model counts its own construction as its first call, the others move up.
Json Network::reference(const Json& tensor, bool is_end) const {
  Json history = history_of(tensor);
  const Json& saved = layers_[by_name_.at(history[0])].saved;
  const bool is_model = saved["config"].contains("layers");
  const bool counts_itself =
      is_end && saved["class_name"] == "Functional" && !version_.is_before(3, 3);
  if (version_.major == 2 ? is_model : counts_itself) {
    history[1] = history[1].get<int>() + 1;
  }
  return history;
}

Json Network::keras_2_value(const Json& value) const {
  if (is_tensor(value)) return reference(value, false);
  Json converted = value;
  if (!value.is_structured()) return converted;
  for (Json& item : converted) item = keras_2_value(item);
  return converted;
}

Json Network::keras_2_argument(const Json& value, const Json& keywords) const {
  Json converted = Json::array();
  if (value.is_array()) {
    for (const Json& item : value) converted.push_back(keras_2_argument(item, keywords));
    return converted;
  }
  converted =
      is_tensor(value) ? reference(value, false) : Json::array({"_CONSTANT_VALUE", -1, value});
  converted.push_back(keywords);
  return converted;
}

Json Network::saved_node(const Node& node) const {
  if (version_.major == 3) return {{"args", node.arguments}, {"kwargs", node.keywords}};
  const Json& first = node.arguments[0];
  const Json saved = keras_2_argument(first, keras_2_value(node.keywords));
  return first.is_array() || !layers_[node.layer].outline ? saved : Json::array({saved});
}

Json Network::saved_ends(const std::vector<Json>& tensors, const Names& keys) const {
  Json ends;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    (keys.size() == tensors.size() ? ends[keys[i]] : ends[i]) = reference(tensors[i], true);
  }
  return ends;
}

Network::Finished Network::finish(const Origin& model, const std::vector<Json>& outputs) const {
  const bool is_sequential = model.is_sequential && is_chain(outputs);
  Outline outline{model.name, is_sequential ? "Sequential" : "Functional"};
  Json config{{"name", model.name}, {"layers", Json::array()}};
  for (const std::size_t l : in_keras_order(outputs)) {
    const Layer& layer = layers_[l];
    if (layer.outline) outline.layers.push_back(*layer.outline);
    Json& saved = config["layers"].emplace_back(layer.saved);
    if (is_sequential) continue;
    saved.update({{"name", layer.saved["config"]["name"]}, {"inbound_nodes", Json::array()}});
    for (const std::size_t node : layer.nodes) {
      if (!nodes_[node].arguments.empty()) {
        saved["inbound_nodes"].push_back(saved_node(nodes_[node]));
      }
    }
  }
  if (is_sequential) {
    // Keras 3 builds a Sequential from .h5 and .keras alike only if a layer has no module.
    config["layers"][0].erase("module");
    return {saved_object(version_, "keras", "Sequential", config), outline};
  }
  config["input_layers"] = saved_ends(inputs_, model.input_keys);
  config["output_layers"] = saved_ends(outputs, model.output_keys);
  // Keras 3 would else warn about each input that is not in a list of one.
  for (const char* key : {"input_layers", "output_layers"}) {
    Json& ends = config[key];
    if (!version_.is_before(3, 4) && ends.is_array() && ends.size() == 1) ends = Json(ends[0]);
  }
  return {saved_object(version_, "keras.src.models.functional",
                       version_.is_before(2, 4) ? "Model" : "Functional", config),
          outline};
}

}  // namespace trainer::keras
