#include "interop/script_arrays.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/safetensors.h"
#include "interop/keras/outline.h"
#include "interop/torch/files.h"

namespace trainer {

Names names_by_position(const Model& model) {
  const Variables& variables = model.variables();
  std::map<std::string, std::vector<std::size_t>> owned;
  for (const LayerShapes& layer : model.describe()) owned[layer.owner];
  for (std::size_t v = 0; v < variables.size(); ++v) {
    Path owner = Path(variables[v].path).parent_path();
    while (!owned.contains(owner) && owner.has_parent_path()) owner = owner.parent_path();
    owned[owner].push_back(v);
  }
  Names names(variables.size());
  for (auto& [layer, own] : owned) {
    std::stable_partition(own.begin(), own.end(),
                          [&](std::size_t v) { return keras::is_wrappers_own(variables[v].path); });
    for (std::size_t i = 0; i < own.size(); ++i) names[own[i]] = fmt::format("{}#{}", layer, i);
  }
  return names;
}

void write_for_script(const Path& file, const Model& model,
                      const std::vector<std::vector<float>>& values) {
  if (!model.description().state_dict.is_null()) {
    Log silent(false);
    return torch::write_state_dict(file, model, values, {}, silent);
  }
  const Names names = names_by_position(model);
  std::vector<NamedArray> arrays;
  arrays.reserve(names.size());
  for (std::size_t v = 0; v < names.size(); ++v) {
    arrays.push_back({names[v], model.variables()[v].shape, values[v]});
  }
  write_safetensors(file, arrays);
}

}  // namespace trainer
