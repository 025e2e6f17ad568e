#include "model/found_layers.h"

#include "model/layer_list.h"
#include "model/layer_names.h"
#include "model/spelling.h"

namespace trainer {
namespace {

/// Of a nested model, which may lie in wrappers.
Config* inner_layers(Config& spelling) {
  if (!spelling.is_map() || spelling.items.size() != 1) return nullptr;
  Config* wrapped = entry_of(spelling.items[0], "layer");
  return wrapped ? inner_layers(*wrapped) : entry_of(spelling.items[0], "layers");
}

void list_layers(Config& layers, std::optional<std::size_t> parent,
                 std::vector<FoundLayer>& found) {
  if (!layers.is_list()) return;
  const std::string prefix = parent ? found[*parent].path + "/" : "";
  LayerNames names;
  for (Config& spelling : layers.items) {
    Arguments arguments(spelling, "layer");
    const std::string type = layer_type_name(arguments);
    const std::string name = names.add(type, arguments.find("name"));
    Config* inner = inner_layers(spelling);
    found.push_back({&spelling, name, prefix + name, type, parent, inner != nullptr});
    if (inner) list_layers(*inner, found.size() - 1, found);
  }
}

}  // namespace

std::vector<FoundLayer> all_layers(Config& definition) {
  std::vector<FoundLayer> found;
  list_layers(layers_of(definition), std::nullopt, found);
  return found;
}

}  // namespace trainer
