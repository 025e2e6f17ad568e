#include "interop/keras/outline.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "model/layer_names.h"
#include "model/layers/registry.h"

namespace trainer::keras {
namespace {

void collect(const Outline& layer, const Outline* top, const std::string& group,
             std::vector<Leaf>& leaves) {
  if (layer.layers.empty()) leaves.push_back({&layer, top, group});
  std::map<std::string, int> counts;
  for (const Outline& inner : layer.layers) {
    std::string key =
        "layers/" +
        snake_case(inner.type == "GroupQueryAttention" ? "GroupedQueryAttention" : inner.type);
    if (const int earlier = counts[key]++; earlier > 0) key += "_" + std::to_string(earlier);
    if (layer.type == "TimeDistributed") key = "layer";
    collect(inner, top ? top : &inner, top ? join({group, key}, "/") : key, leaves);
  }
}

/// The sublayer that holds a variable of that name, which may begin with a scope.
std::string sublayer_of(const std::string& type, const std::string& name) {
  const std::string scope = Path(name).parent_path();
  if (type == "Bidirectional") return scope + "_layer/cell/";
  if (type == "RNN") return "cell/cells/" + scope + "/";
  if (traits_of_layer(type).is_recurrent) return "cell/";
  if (type == "SpectralNormalization") return name == "vector_u" ? "" : "layer/";
  if (!traits_of_layer(type).names_inputs) return "";
  return (type == "MultiHeadAttention" && scope != "gate" ? "" : "_") +
         (scope == "attention_output" ? "output" : scope) + "_dense/";
}

}  // namespace

std::vector<Leaf> leaves_of(const Outline& model, const Variables& variables) {
  std::vector<Leaf> leaves;
  collect(model, nullptr, "", leaves);
  std::map<std::string, std::vector<std::size_t>> owned;
  for (const Leaf& leaf : leaves) owned[leaf.layer->path];
  for (std::size_t v = 0; v < variables.size(); ++v) {
    // A name may hold a '/', so the owner is the longest path that fits.
    std::string path = variables[v].path;
    while (path.find('/') != std::string::npos) {
      path.resize(path.rfind('/'));
      if (!owned.contains(path)) continue;
      owned[path].push_back(v);
      break;
    }
  }
  for (Leaf& leaf : leaves) {
    leaf.variables = owned[leaf.layer->path];
    std::stable_partition(leaf.variables.begin(), leaf.variables.end(),
                          [&](std::size_t v) { return is_wrappers_own(variables[v].path); });
  }
  return leaves;
}

Names places_in_group(const Leaf& leaf, const Variables& variables) {
  Names places;
  std::map<std::string, int> counts{{"", repeats_kernel(leaf) ? 1 : 0}};
  for (const std::size_t v : leaf.variables) {
    const std::string sublayer =
        sublayer_of(leaf.layer->type, variables[v].path.substr(leaf.layer->path.size() + 1));
    places.push_back(sublayer + "vars/" + std::to_string(counts[sublayer]++));
  }
  return places;
}

std::vector<LeafVariable> in_legacy_order(const std::vector<Leaf>& leaves, const Outline& top,
                                          const Variables& variables, Training training) {
  std::vector<LeafVariable> order;
  std::set<std::size_t> seen;
  for (const Leaf& leaf : leaves) {
    if (leaf.top != &top) continue;
    for (const std::size_t v : leaf.variables) {
      if (seen.insert(v).second) order.push_back({&leaf, v});
    }
  }
  std::stable_partition(order.begin(), order.end(), [&](const LeafVariable& entry) {
    return is_learned(variables[entry.variable]) &&
           (training == Training::all ||
            (training == Training::as_flagged && entry.leaf->layer->trainable));
  });
  return order;
}

bool is_wrappers_own(const std::string& name) {
  return Path(name).filename().string().starts_with("vector_u");
}

bool is_learned(const Variable& variable) {
  const std::string name = variable.path.substr(variable.path.rfind('/') + 1);
  return !name.starts_with("moving_") && name != "mean" && name != "variance" && name != "count" &&
         name != "vector_u";
}

}  // namespace trainer::keras
