#include "interop/keras/outline.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/layer_names.h"

namespace trainer::keras {
namespace {

void collect(const Outline& layer, const Outline* top, const std::string& group,
             std::vector<Leaf>& leaves) {
  if (layer.layers.empty()) leaves.push_back({&layer, top, group});
  std::map<std::string, int> counts;
  for (const Outline& inner : layer.layers) {
    std::string key = "layers/" + snake_case(inner.type);
    if (const int earlier = counts[key]++; earlier > 0) key += "_" + std::to_string(earlier);
    if (layer.type == "TimeDistributed") key = "layer";
    collect(inner, top ? top : &inner, top ? join({group, key}, "/") : key, leaves);
  }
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
  for (Leaf& leaf : leaves) leaf.variables = owned[leaf.layer->path];
  return leaves;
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

bool is_learned(const Variable& variable) {
  const std::string name = variable.path.substr(variable.path.rfind('/') + 1);
  return !name.starts_with("moving_") && name != "mean" && name != "variance" && name != "count";
}

}  // namespace trainer::keras
