#include <algorithm>
#include <set>

#include "data/shapes.h"
#include "interop/onnx/import/model.h"
#include "interop/weight_files.h"

namespace trainer {
namespace {

/// In the file's order of axes. Some files can be imported only at sizes that they do not state.
std::optional<Shape> shape_of_input(const Model& model, const std::string& name) {
  const auto input = std::ranges::find(model.inputs(), name, &ModelInput::name);
  if (input == model.inputs().end()) return std::nullopt;
  return is_channels_first(model, name) ? with_channels_first(input->shape) : input->shape;
}

}  // namespace

FileWeights from_onnx(const Path& file, const Model& model) {
  auto weights = onnx::importing::import_model(file, [&](const std::string& name, auto, auto) {
                   return shape_of_input(model, name);
                 }).weights;
  FileWeights found{file, weighted_layers(model.variables())};
  for (keras::SavedLayer& layer : found.layers) {
    for (const std::size_t v : layer.variables) {
      const auto entry = weights.extract(model.variables()[v].path);
      if (!entry) continue;
      layer.arrays.push_back(
          {entry.mapped().shape, [make = entry.mapped().values](std::span<float> values) {
             std::ranges::copy(make(), values.begin());
           }});
    }
  }
  std::set<std::string> left_out;
  for (const auto& entry : weights) left_out.insert(entry.first.substr(0, entry.first.rfind('/')));
  found.left_out.assign(left_out.begin(), left_out.end());
  return found;
}

}  // namespace trainer
