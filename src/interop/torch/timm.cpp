#include "interop/torch/timm.h"

#include <algorithm>
#include <array>
#include <set>

#include "interop/onnx/import/tensors.h"

namespace trainer {
namespace {

using onnx::importing::permuted;
using onnx::importing::transposed;

// A kernel is (outputs, inputs, taps...) in PyTorch, and (taps..., inputs, outputs) in Keras.

Axes from_torch_order(std::size_t rank) {
  Axes order = axes_between(0, rank);
  if (rank < 2) return order;
  std::swap(order[0], order[1]);
  std::rotate(order.begin(), order.begin() + 2, order.end());
  return order;
}

Axes to_torch_order(std::size_t rank) {
  Axes order = axes_between(0, rank);
  if (rank < 2) return order;
  std::rotate(order.begin(), order.end() - 2, order.end());
  std::swap(order[0], order[1]);
  return order;
}

}  // namespace

std::string name_in_timm(const Backbone& backbone, std::string_view variable) {
  if (!variable.starts_with(backbone.path + "/")) return "";
  variable.remove_prefix(backbone.path.size() + 1);
  using Renaming = std::pair<std::string_view, std::string_view>;
  constexpr auto kArrays = std::to_array<Renaming>({{"/kernel", ".weight"},
                                                    {"/bias", ".bias"},
                                                    {"/gamma", ".weight"},
                                                    {"/beta", ".bias"},
                                                    {"/moving_mean", ".running_mean"},
                                                    {"/moving_variance", ".running_var"}});
  const std::size_t slash = std::min(variable.find('/'), variable.size());
  const auto* array = std::ranges::find(kArrays, variable.substr(slash), &Renaming::first);
  if (array == kArrays.end()) return "";
  std::string layer(variable.substr(0, slash));
  // timm numbers these two. Here they say what they are, so that "*bn*" fits every batch norm.
  for (const Renaming& part : {Renaming{"downsample.conv", "0"}, {"downsample.bn", "1"}}) {
    if (layer.ends_with(part.first)) layer.replace(layer.rfind('.') + 1, layer.size(), part.second);
  }
  return layer.append(array->second);
}

keras::SavedArray torch_array(const SafetensorsFile& file, const std::string& name) {
  const Shape shape = file.arrays().at(name).shape;
  const Axes order = from_torch_order(shape.size());
  return {permuted(shape, order), [=, &file](std::span<float> values) {
            onnx::Tensor stored{.shape = shape, .floats = std::vector<float>(values.size())};
            file.read(name, stored.floats);
            std::ranges::copy(transposed(stored, order).floats, values.begin());
          }};
}

Names write_timm_weights(const Path& path, const Model& model,
                         const std::vector<std::vector<float>>& values) {
  const std::vector<Backbone> backbones = backbones_of(model.description());
  if (backbones.empty()) {
    throw InputError("the model has no ResNet backbone, so nothing in it has a name in timm.",
                     "Leave out --layout. To take a whole model to PyTorch, export it to .onnx.");
  }
  std::vector<onnx::Tensor> reordered(values.size());
  std::vector<NamedArray> arrays;
  std::set<std::string> left_out;
  for (std::size_t v = 0; v < values.size(); ++v) {
    const Variable& variable = model.variables()[v];
    const auto owner = std::ranges::find_if(backbones, [&](const Backbone& backbone) {
      return !name_in_timm(backbone, variable.path).empty();
    });
    if (owner == backbones.end()) {
      left_out.insert(variable.path.substr(0, variable.path.rfind('/')));
      continue;
    }
    reordered[v] = transposed({.shape = variable.shape, .floats = values[v]},
                              to_torch_order(variable.shape.size()));
    const std::string prefix = backbones.size() > 1 ? owner->path + "." : "";
    arrays.push_back(
        {prefix + name_in_timm(*owner, variable.path), reordered[v].shape, reordered[v].floats});
  }
  write_safetensors(path, arrays, "timm");
  return {left_out.begin(), left_out.end()};
}

}  // namespace trainer
