#include "interop/keras/import/wiring.h"

#include <algorithm>
#include <map>

#include "interop/keras/json.h"
#include "interop/keras/walk.h"
#include "model/layers/registry.h"

namespace trainer::keras {
namespace {

class WiringReader {
 public:
  WiringReader(const Config& config, const Version& version, bool has_masks)
      : config_(config), version_(version) {
    const Config& layers = entry_of(config, "layers", Config::Kind::list);
    for (const Config& layer : layers.items) {
      if (!names_.insert(name_of_layer(layer)).second) {
        refuse_structure(config, "two layers are named " + in_quotes(name_of_layer(layer)));
      }
    }
    for (const Config& layer : layers.items) add_nodes(layer);
    for (Node& node : nodes_) {
      if (has_masks) std::erase_if(node.call.keywords.items, [&](auto& k) { return is_mask(k); });
      node.references = references_in(node.call);
    }
  }

  Wiring read() {
    std::vector<Reference> outputs = read_ends(ends("output_layers"), names_);
    renumber_calls(outputs);
    for (const Reference& input : read_ends(ends("input_layers"), names_)) place(find(input));
    for (const std::size_t node : in_running_order(needed_nodes(outputs))) place(node);
    for (const Reference& output : outputs) wiring_.outputs.push_back(source_of(output));
    return std::move(wiring_);
  }

 private:
  struct Node {
    const Config* layer;
    Call call;
    std::vector<Reference> references;
    std::optional<std::size_t> step;
    bool is_waiting = false;
  };

  const Config& ends(const char* key) const {
    const Config* value = config_.find(key);
    return value ? *value : entry_of(config_, key, Config::Kind::list);
  }

  void add_nodes(const Config& layer) {
    std::vector<std::size_t>& calls = calls_[name_of_layer(layer)];
    const auto add = [&](Call call) {
      calls.push_back(nodes_.size());
      nodes_.push_back({&layer, std::move(call)});
    };
    if (text_of(layer, "class_name") == "InputLayer") return add({});
    for (const Config& node : entry_of(layer, "inbound_nodes", Config::Kind::list).items) {
      Call call = read_call(node, names_);
      add(traits_of_layer(text_of(layer, "class_name")).names_inputs
              ? in_attention_order(std::move(call))
              : std::move(call));
    }
  }

  std::string type_of(const std::string& layer) const {
    const auto calls = calls_.find(layer);
    if (calls == calls_.end() || calls->second.empty()) return "";
    return text_of(*nodes_[calls->second[0]].layer, "class_name");
  }

  /// A mask that the user has made in another way stays, and is refused as an argument.
  bool is_mask(const Config& keyword) const {
    static const Names kMaskOperations{"NotEqual",       "Any",       "All",         "ExpandDims",
                                       "LogicalAnd",     "LogicalOr", "Concatenate", "BroadcastTo",
                                       "Squeeze",        "Reshape",   "OnesLike",    "Cast",
                                       "ConvertToTensor"};
    return is_among(keyword.key, {"mask", "query_mask", "value_mask", "key_mask"}) &&
           version_.major == 3 &&
           std::ranges::all_of(references_in({{keyword}}), [&](const Reference& mask) {
             return std::ranges::count(kMaskOperations, type_of(mask.layer)) > 0;
           });
  }

  /// A nested model may count its own construction as its first call.
  void renumber_calls(std::vector<Reference>& outputs) {
    std::vector<Reference*> all;
    for (Reference& output : outputs) {
      if (version_.major == 3 && type_of(output.layer) == "Functional" && output.call > 0) {
        --output.call;
      }
      all.push_back(&output);
    }
    if (version_.major == 3) return;
    // When Keras 2 does so depends on its release. But every saved call is read by something.
    for (Node& node : nodes_) {
      for (Reference& reference : node.references) all.push_back(&reference);
    }
    std::set<std::string> counts_from_zero;
    for (const Reference* reference : all) {
      if (reference->call == 0) counts_from_zero.insert(reference->layer);
    }
    for (Reference* reference : all) {
      if (!counts_from_zero.contains(reference->layer)) --reference->call;
    }
  }

  std::size_t find(const Reference& reference) const {
    const auto calls = calls_.find(reference.layer);
    if (calls == calls_.end() || reference.call >= std::ssize(calls->second)) {
      refuse_structure(
          config_, "it reads a call of " + in_quotes(reference.layer) + " that it does not have");
    }
    return calls->second[reference.call];
  }

  /// Each after all that it reads. An AddLoss feeds no output, yet it must not go unnoticed.
  std::vector<std::size_t> needed_nodes(const std::vector<Reference>& outputs) const {
    std::vector<std::size_t> roots;
    roots.reserve(outputs.size());
    for (const Reference& output : outputs) roots.push_back(find(output));
    for (std::size_t n = 0; n < nodes_.size(); ++n) {
      if (text_of(*nodes_[n].layer, "class_name") == "AddLoss") roots.push_back(n);
    }
    return walk_back(roots, sources());
  }

  NodeSources sources() const {
    NodeSources all(nodes_.size());
    for (std::size_t n = 0; n < nodes_.size(); ++n) {
      for (const Reference& source : nodes_[n].references) all[n].push_back(find(source));
    }
    return all;
  }

  /// As Keras runs them, which decides the moving statistics of a shared batch norm.
  std::vector<std::size_t> in_running_order(std::vector<std::size_t> needed) const {
    std::map<const Config*, int> layer_depths;
    std::vector<int> depths(nodes_.size());
    std::map<std::size_t, std::size_t> met;
    // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot compile views::reverse.
    for (auto node = needed.rbegin(); node != needed.rend(); ++node) {
      met.try_emplace(*node, met.size());
      int& depth = layer_depths[nodes_[*node].layer];
      depths[*node] = depth = std::max(depth, depths[*node]);
      for (const Reference& reference : nodes_[*node].references) {
        const std::size_t source = find(reference);
        met.try_emplace(source, met.size());
        depths[source] = std::max(depths[source], depth + 1);
      }
    }
    std::ranges::sort(needed, {}, [&](std::size_t n) { return std::pair(-depths[n], met.at(n)); });
    return needed;
  }

  Wiring::Source source_of(const Reference& reference) const {
    return {nodes_[find(reference)].step.value(), reference.output};
  }

  /// After all that it reads. Without recursion, because a chain may be thousands of layers long.
  void place(std::size_t wanted) {
    std::vector<std::size_t> path{wanted};
    while (!path.empty()) {
      Node& node = nodes_[path.back()];
      node.is_waiting = true;
      const auto unplaced = std::ranges::find_if(
          node.references, [&](const Reference& source) { return !nodes_[find(source)].step; });
      if (unplaced != node.references.end()) {
        if (nodes_[find(*unplaced)].is_waiting) {
          refuse_structure(config_, in_quotes(unplaced->layer) + " reads its own output");
        }
        path.push_back(find(*unplaced));
        continue;
      }
      path.pop_back();
      if (node.step) continue;
      Wiring::Step step{node.layer, std::move(node.call)};
      for (const Reference& source : node.references) step.sources.push_back(source_of(source));
      node.step = wiring_.steps.size();
      wiring_.steps.push_back(std::move(step));
    }
  }

  const Config& config_;
  const Version& version_;
  LayerNames names_;
  std::vector<Node> nodes_;
  std::map<std::string, std::vector<std::size_t>> calls_;  ///< Each layer's nodes.
  Wiring wiring_;
};

}  // namespace

Wiring Wiring::read(const Config& config, const Version& version, bool has_masks) {
  return WiringReader(config, version, has_masks).read();
}

std::string name_of_layer(const Config& layer) {
  std::string name = text_of(layer, "name");
  if (const Config* config = layer.find("config"); config && name.empty()) {
    name = text_of(*config, "name");
  }
  return name.empty() ? text_of(layer, "class_name") : name;
}

}  // namespace trainer::keras
