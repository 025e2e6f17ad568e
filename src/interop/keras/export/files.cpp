#include "interop/keras/export/files.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/hdf5/tree.h"
#include "formats/zip.h"
#include "interop/keras/file.h"
#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

constexpr const char* kMark = "exported_by";

struct Weight {
  std::string name;
  Shape shape;
  std::span<const float> values;
};

/// A variable as Keras has it. Normalization's may be scalars, and a count follows them.
std::vector<Weight> weights_of(const LeafVariable& entry, const Variables& variables,
                               const WeightValues& values) {
  static constexpr std::array<float, 1> kZero{};
  const Variable& variable = variables[entry.variable];
  const Outline& layer = *entry.leaf->layer;
  std::vector<Weight> weights{
      {variable.path, layer.stored_shape.value_or(variable.shape), values(entry.variable)}};
  if (layer.type == "Normalization" && entry.variable == entry.leaf->variables.back()) {
    weights.push_back({layer.path + "/count", {}, kZero});
  }
  return weights;
}

void write_groups(const Path& path, const Outline& outline, const Variables& variables,
                  const WeightValues& values) {
  Hdf5Tree file = Hdf5Tree::create(path);
  file.add_group("vars");
  for (const Leaf& leaf : leaves_of(outline, variables)) {
    Names places = places_in_group(leaf, variables);
    places.push_back(fmt::format("vars/{}", places.size()));  // For Normalization's count.
    if (repeats_kernel(leaf)) {
      file.write(leaf.group + "/vars/0", variables[leaf.variables[1]].shape,
                 values(leaf.variables[1]));
    }
    auto place = places.begin();
    for (const std::size_t v : leaf.variables) {
      for (const Weight& weight : weights_of({&leaf, v}, variables, values)) {
        file.write(leaf.group + "/" + *place++, weight.shape, weight.values);
      }
    }
  }
  file.close();
}

}  // namespace

void write_archive(const Path& path, const SavedModel& model, const Variables& variables,
                   const WeightValues& values) {
  // A draft that is never committed is a temporary file on the right disk.
  const Replacement weights(path.string() + ".weights");
  write_groups(weights.draft(), model.outline, variables, values);
  nlohmann::json metadata{{"keras_version", model.version.text}, {kMark, "trainer"}};
  if (!model.settings.empty()) metadata[KerasFile::kSettingsKey] = model.settings;
  write_zip(path, {{"metadata.json",
                    metadata.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)},
                   {"config.json", model.config},
                   {"model.weights.h5", weights.draft()}});
}

void write_legacy_hdf5(const Path& path, const SavedModel& model, const Variables& variables,
                       const WeightValues& values) {
  Hdf5Tree file = Hdf5Tree::create(path);
  file.add_group("model_weights");
  for (const char* group : {"/", "model_weights"}) {
    file.set_text(group, "keras_version", model.version.text);
    file.set_text(group, "backend", "tensorflow");
  }
  file.set_text("/", kMark, "trainer");
  if (!model.settings.empty()) file.set_text("/", KerasFile::kSettingsKey, model.settings);
  file.set_text("/", "model_config", model.config);

  const std::vector<Leaf> leaves = leaves_of(model.outline, variables);
  Names layer_names;
  for (const Outline& layer : model.outline.layers) {
    const std::string group = "model_weights/" + layer_names.emplace_back(layer.name);
    file.add_group(group);
    Names weight_names;
    for (const auto& entry : in_legacy_order(leaves, layer, variables, Training::as_flagged)) {
      for (const Weight& weight : weights_of(entry, variables, values)) {
        weight_names.push_back(weight.name + (model.version.major == 2 ? ":0" : ""));
        file.write(group + "/" + weight_names.back(), weight.shape, weight.values);
      }
    }
    file.set_texts(group, "weight_names", weight_names);
  }
  file.set_texts("model_weights", "layer_names", layer_names);
  file.close();
}

bool was_exported(const Path& path) {
  try {
    if (!ZipArchive::has_signature(File::open(path))) {
      return !Hdf5Tree::open(path).texts("/", kMark).empty();
    }
    const std::string metadata = ZipArchive(path).read("metadata.json", kMaxJsonBytes);
    return parse_json(metadata, path.string()).find(kMark) != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace trainer::keras
