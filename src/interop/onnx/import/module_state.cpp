#include "interop/onnx/import/module_state.h"

#include <cmath>

#include "interop/onnx/import/arrays.h"
#include "interop/onnx/import/names.h"

namespace trainer::onnx::importing {
namespace {

using torch::StateArray;
using torch::StateDict;
using Keys = std::set<std::string>;

/// Nothing where something that trains is not one of the module's own arrays.
std::optional<std::vector<StateArray>> held_arrays(const Draft& draft,
                                                   const Provenances& provenances) {
  std::vector<StateArray> held;
  std::map<std::string, int> holders;
  for (const DraftLayer& layer : draft.layers) {
    for (const auto& [name, weight] : layer.weights) {
      const bool may_change = weight.learning != Learning::fixed || name.starts_with("moving_");
      if (may_change && weight.arrays.empty()) return std::nullopt;
      for (StateArray array : weight.arrays) {
        const bool is_repeated = ++holders[array.key] > 1;
        if (may_change && (is_repeated || !provenances.is_state(array.key))) return std::nullopt;
        array.variable = layer.name + "/" + name;
        if (provenances.is_state(array.key)) held.push_back(std::move(array));
      }
    }
  }
  std::erase_if(held, [&](const StateArray& array) { return holders[array.key] > 1; });
  return held;
}

/// A file names a tied matrix once. A module that reads another's matrix has it as its `weight`.
std::vector<StateArray> tied_arrays(const std::vector<StateArray>& held, const Graph& graph) {
  std::map<std::string, const StateArray*> matrices;
  for (const StateArray& array : held) {
    if (array.shape.size() > 1 && array.key.ends_with("weight")) matrices[array.key] = &array;
  }
  std::vector<StateArray> aliases;
  std::map<std::string, Keys> readers;
  for (const Node& node : graph.nodes) {
    const std::string module = module_of(node);
    if (module.empty() || !is_among(node.op_type, {"Gather", "Transpose", "Gemm", "Conv"})) {
      continue;
    }
    for (const std::string& input : node.inputs) {
      const auto matrix = matrices.find(input);
      if (matrix != matrices.end()) readers[input].insert(module);
    }
  }
  for (const auto& [key, modules] : readers) {
    for (const std::string& module : modules) {
      // A node's name may leave out the outer modules.
      const bool is_owner = ("." + key).find("." + module + ".") != std::string::npos;
      if (modules.size() > 1 && !is_owner) {
        aliases.emplace_back(*matrices.at(key)).key = module + ".weight";
      }
    }
  }
  return aliases;
}

StateArray keep(const Constant& array, const std::string& key, Draft& draft) {
  std::string name = plain_name(key);
  while (std::ranges::count(draft.layers, name, &DraftLayer::name) > 0) name += "_";
  DraftLayer layer = constant_layer(*array.tensor, name);
  layer.arguments.set("constant", Argument::spelt(true));
  layer.learning = Learning::fixed;
  draft.layers.push_back(std::move(layer));
  return {.key = key,
          .variable = name + "/value",
          .shape = array.shape(),
          .order = axes_between(0, array.shape().size()),
          .is_integer = !is_floating(array.tensor->type),
          .has_infinities =
              std::ranges::any_of(array.tensor->floats, [](float x) { return std::isinf(x); }),
          .checksum = torch::checksum_of(floats_of(*array.tensor))};
}

}  // namespace

void add_state_dict(Draft& draft, const Model& model, const Provenances& provenances) {
  StateDict& state = draft.state_dict;
  const auto held =
      provenances.has_folded_arrays() ? std::nullopt : held_arrays(draft, provenances);
  if (model.producer != "pytorch" || !held) {
    state.status =
        model.producer == "pytorch" ? StateDict::Status::folded : StateDict::Status::foreign;
    return;
  }
  state.arrays = *held;
  Keys known;
  for (const StateArray& array : *held) known.insert(array.key);
  for (const auto& [key, array] : draft.arrays) {
    if (!provenances.is_state(key) || count_of(*array.tensor) == 0 || !known.insert(key).second) {
      continue;
    }
    state.arrays.push_back(keep(array, key, draft));
  }
  const Keys& listed = provenances.listed_state();
  for (const StateArray& alias : tied_arrays(*held, model.graph)) {
    if ((listed.empty() || listed.contains(alias.key)) && known.insert(alias.key).second) {
      state.arrays.push_back(alias);
    }
  }
  for (const std::string& key : listed) {
    if (!known.contains(key) && !key.ends_with("num_batches_tracked")) state.unused.push_back(key);
  }
}

}  // namespace trainer::onnx::importing
