#include "interop/weight_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "formats/checkpoint.h"
#include "formats/onnx.h"
#include "formats/safetensors.h"
#include "interop/keras/export/model.h"
#include "interop/script_arrays.h"
#include "interop/torch/files.h"
#include "interop/torch/timm.h"

namespace trainer {
namespace {

using keras::SavedLayer;

/// "layer1.0.conv1" of "layer1.0.conv1.weight", and "dense" of "dense/kernel".
std::string layer_of(const std::string& array) {
  return array.substr(0, array.rfind(array.find('/') == std::string::npos ? '.' : '/'));
}

Names layers_of(const std::set<std::string>& arrays) {
  std::set<std::string> layers;
  for (const std::string& array : arrays) layers.insert(layer_of(array));
  return {layers.begin(), layers.end()};
}

/// An array has its variable's path for a name, or else timm's name within the backbone.
FileWeights from_safetensors(const Path& path, std::vector<SavedLayer> layers,
                             const Variables& variables, const Backbone* backbone) {
  const auto file = std::make_shared<const SafetensorsFile>(path);
  std::set<std::string> unused;
  for (const auto& entry : file->arrays()) {
    if (!entry.first.ends_with(".num_batches_tracked")) unused.insert(entry.first);
  }
  for (SavedLayer& layer : layers) {
    for (const std::size_t v : layer.variables) {
      const std::string& name = variables[v].path;
      const std::string in_timm = backbone ? name_in_timm(*backbone, name) : "";
      if (unused.erase(name) > 0) {
        layer.arrays.push_back({file->arrays().at(name).shape,
                                [=](std::span<float> values) { file->read(name, values); }});
      } else if (!in_timm.empty() && unused.erase(in_timm) > 0) {
        layer.arrays.push_back(torch_array(*file, in_timm));
      }
    }
  }
  return {path, std::move(layers), layers_of(unused), file};
}

/// Keras has some arrays in another shape than ours, with the values in the same order.
FileWeights from_script(const std::shared_ptr<const SafetensorsFile>& file, const Model& model) {
  const Names names = names_by_position(model);
  std::vector<SavedLayer> layers = weighted_layers(model.variables());
  for (SavedLayer& layer : layers) {
    for (const std::size_t v : layer.variables) {
      const auto array = file->arrays().find(names[v]);
      if (array == file->arrays().end()) continue;
      const Shape &stored = array->second.shape, &own = model.variables()[v].shape;
      layer.arrays.push_back(
          {element_count(stored) == element_count(own) ? own : stored,
           [file, name = names[v]](std::span<float> to) { file->read(name, to); }});
    }
  }
  return {file->path(), std::move(layers), {}, file};
}

FileWeights from_checkpoint(const Path& path, const Model& model) {
  const Variables& variables = model.variables();
  const auto file = std::make_shared<const CheckpointFile>(path);
  std::vector<SavedLayer> layers = weighted_layers(variables);
  std::set<std::string> unused;
  const std::string& network = model.description().network;
  const bool is_one_of_several = !network.empty() && file->job().find("networks") != nullptr;
  const std::string folder = is_one_of_several ? "weights/" + network + "/" : "weights/";
  for (const std::string& name : Hdf5File::open(path).array_names()) {
    if (name.starts_with(folder)) unused.insert(name.substr(folder.size()));
  }
  for (SavedLayer& layer : layers) {
    for (const std::size_t v : layer.variables) {
      unused.erase(variables[v].path);
      const std::string name = folder + variables[v].path;
      const std::optional<Shape> shape = file->shape_of(name);
      if (!shape) continue;
      layer.arrays.push_back(
          {*shape, [=](std::span<float> values) { file->read(name, *shape, values.data()); }});
    }
  }
  return {path, std::move(layers), layers_of(unused), file};
}

FileWeights from_keras(const keras::KerasFile& file, const Model& model, const IsNew& is_new) {
  const auto tree = std::make_shared<const Hdf5Tree>(file.open_weights());
  keras::SavedWeights saved =
      keras::match_weights(file, *tree, keras::outline_of(model), model.variables(), is_new);
  return {file.path, std::move(saved.layers), std::move(saved.unused), tree};
}

bool is_safetensors(const Path& file) {
  std::error_code missing;
  return !std::filesystem::is_directory(file, missing) &&
         SafetensorsFile::has_signature(File::open(file));
}

[[noreturn]] void refuse_missing(const Backbone& backbone) {
  const std::string folder = backbone.weights.parent_path().string();
  throw InputError(fmt::format("{}: the weights of {} are not at {}.", backbone.place,
                               in_quotes(backbone.path), backbone.weights.string()),
                   fmt::format("trainer downloads nothing. To fetch timm's, run:\n"
                               "launch/download-weights.sh resnet{}.a1_in1k {}",
                               backbone.type.substr(backbone.type.size() - 2),
                               shell_word(folder.empty() ? "." : folder)));
}

}  // namespace

bool is_checkpoint(const Path& file) {
  return !is_safetensors(file) && !onnx::is_onnx(file) && !keras::KerasFile::open(file);
}

std::vector<SavedLayer> weighted_layers(const Variables& variables) {
  std::vector<SavedLayer> layers;
  for (std::size_t v = 0; v < variables.size(); ++v) {
    const std::string owner = layer_of(variables[v].path);
    if (layers.empty() || layers.back().path != owner) layers.push_back({owner});
    layers.back().variables.push_back(v);
  }
  return layers;
}

FileWeights open_weights(const Path& file, const Model& model, const IsNew& is_new) {
  const Variables& variables = model.variables();
  if (is_safetensors(file)) {
    const auto opened = std::make_shared<const SafetensorsFile>(file);
    if (torch::holds_state_dict(*opened, model)) return torch::read_state_dict(opened, model);
    if (opened->metadata().contains("by_position")) return from_script(opened, model);
    const std::vector<Backbone> backbones = backbones_of(model.description());
    return from_safetensors(file, weighted_layers(variables), variables,
                            backbones.size() == 1 ? backbones.data() : nullptr);
  }
  if (onnx::is_onnx(file)) return from_onnx(file, model);
  if (const auto saved = keras::KerasFile::open(file)) return from_keras(*saved, model, is_new);
  return from_checkpoint(file, model);
}

FileWeights open_weights(const Backbone& backbone, const Variables& variables) {
  if (std::error_code missing; !std::filesystem::exists(backbone.weights, missing)) {
    refuse_missing(backbone);
  }
  if (!is_safetensors(backbone.weights)) {
    throw InputError(fmt::format("{}: {} is not a .safetensors file.", backbone.place,
                                 backbone.weights.string()),
                     "Convert PyTorch's .pth with safetensors.torch.save_file(state_dict, FILE).\n"
                     "Pass a checkpoint or a Keras file as --weights.");
  }
  std::vector<SavedLayer> layers = weighted_layers(variables);
  std::erase_if(layers, [&](const SavedLayer& layer) {
    return !layer.path.starts_with(backbone.path + "/");
  });
  return from_safetensors(backbone.weights, std::move(layers), variables, &backbone);
}

}  // namespace trainer
