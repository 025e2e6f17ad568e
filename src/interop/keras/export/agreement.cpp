#include "interop/keras/export/agreement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "graph/operations/elementwise.h"
#include "interop/keras/json.h"
#include "interop/keras/versions.h"

namespace trainer::keras {
namespace {

/// Equal for models whose outputs come about by the same operations.
std::uint64_t fingerprint_of_outputs(const Model& model) {
  Graph graph;
  const Lowered lowered = model.lower(graph, {.input_shapes = model.fitting_shapes()});
  std::map<TensorId, std::uint64_t> prints;
  for (const TensorId input : lowered.inputs) prints.emplace(input, prints.size() + 1);
  const auto of_all = [&](const TensorIds& tensors) {
    std::string text;
    for (const TensorId tensor : tensors) text += fmt::format(" {}", prints[tensor]);
    return text;
  };
  for (const Node& node : graph.nodes()) {
    const auto* scalar = node.operation.as<Elementwise>();
    std::uint64_t print =
        stable_hash(fmt::format("{} {}{}", node.operation.type().hash_code(),
                                scalar ? static_cast<int>(scalar->op) : -1, of_all(node.inputs)));
    // A layer that drops a mask may copy its values, and so does a layer that does nothing.
    const bool is_copy = applies(&node, ScalarOp::copy) && node.inputs.size() == 1;
    for (const TensorId output : node.outputs) {
      prints[output] = is_copy ? prints[node.inputs[0]] : print++;
    }
  }
  return stable_hash(of_all(lowered.outputs));
}

void erase_settings(ModelDescription& model, const ValueTest& test) {
  for (LayerDescription& layer : model.layers) {
    erase_everywhere(layer.settings, test);
    erase_settings(layer.nested, test);
  }
}

bool treats_masks_alike(const ModelDescription& ours, const Version& version) {
  if (!has_masks(ours)) return true;
  ModelDescription theirs = ours;
  erase_settings(theirs, [](const Config& value) { return is_mask_argument(value.key); });
  set_formulas(theirs, version);
  const auto fingerprint = [](ModelDescription model) {
    erase_settings(model, [](const Config& value) {
      return is_formula_argument(value.key) && !is_mask_argument(value.key);
    });
    return fingerprint_of_outputs(Model(std::move(model)));
  };
  return fingerprint(ours) == fingerprint(theirs);
}

/// It continues "Keras 3 ...". Empty where all is the same.
std::string disagreement(const ModelDescription& model, const Version& version) {
  std::string found;
  model.any_layer([&](const LayerDescription& layer) {
    const Config* centres = layer.settings.find("half_pixel_centers");
    if (layer.type == "UpSampling2D" && text_of(layer.settings, "interpolation") == "bilinear" &&
        (!centres || centres->boolean()) !=
            formula_argument(layer.type, "half_pixel_centers", version).empty()) {
      found = "places the pixels of a bilinear UpSampling2D otherwise";
    }
    if (layer.type == "RandomCrop" && random_crop_layers(layer, version).empty()) {
      found = fmt::format("has no RandomCrop with 'inference: {}'",
                          text_of(layer.settings, "inference"));
    }
    return !found.empty();
  });
  if (!found.empty() || treats_masks_alike(model, version)) return found;
  return "merges masks or passes them on otherwise";
}

}  // namespace

void require_same_predictions(const Model& model, const Version& version) {
  const std::string cause = disagreement(model.description(), version);
  if (cause.empty()) return;
  std::string remedy = "Export it to an .onnx file.";
  for (const char* text : {"3.16.0", "3.15", "3.9", "3.7", "3.3", "2.15", "2.6", "2.3.1"}) {
    const Version other = Version::parse(text);
    if (!disagreement(model.description(), other).empty()) continue;
    remedy = fmt::format("Export it to a {} file with --keras {}, or to an .onnx file.",
                         other.major == 2 ? ".h5" : ".keras", text);
    break;
  }
  throw InputError(fmt::format("Keras {} {}, so it would not predict what this model does.",
                               version.text, cause),
                   remedy);
}

std::vector<LayerDescription> random_crop_layers(const LayerDescription& crop,
                                                 const Version& version) {
  const Config& arguments = crop.settings;
  const std::string ours = arguments.find("inference") ? text_of(arguments, "inference") : "center";
  const std::string theirs = formula_argument("RandomCrop", "inference", version);
  if (ours == theirs) return {crop};
  if (ours == "whole") {
    return {{.type = "Rescaling", .settings = parse_json(R"({"scale": 1})", "")}};
  }
  if (ours != "center" && ours != "resize") return {};

  Config size = Config::map();
  for (const char* key : {"height", "width", "data_format"}) {
    if (const Config* value = arguments.find(key)) size.set(key, *value);
  }
  if (ours == "resize") size.set("crop_to_aspect_ratio", Config::scalar("true"));
  const LayerDescription same{.type = ours == "resize" ? "Resizing" : "CenterCrop",
                              .settings = size};
  return theirs == "whole" ? std::vector{crop, same} : std::vector{same};
}

}  // namespace trainer::keras
