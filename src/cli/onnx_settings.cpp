#include "cli/onnx_settings.h"

#include "cli/logits.h"
#include "model/edits.h"
#include "onnx/import/layers.h"

namespace trainer {
namespace {

using onnx::importing::map_of;

/// What --input-shape gives each of `count` inputs, in any of its spellings.
std::vector<Shape> read_input_shapes(const Config& given, std::size_t count) {
  const Config input = map_of({{"Input", map_of({{"shape", Shape{1}}})}});
  Config layers = Config::list(std::vector(count, input));
  set_input_shapes(layers, given);
  std::vector<Shape> shapes;
  for (const Config& layer : layers.items) {
    Shape& shape = shapes.emplace_back();
    for (const Config& size : layer.items[0].at("shape").items) {
      shape.push_back(size.is_null() || size.text == "None" ? kFree : size.integer(1));
    }
  }
  return shapes;
}

}  // namespace

void take_from_onnx(Config& settings, const Path& file, Log& log) {
  const Config* shapes = settings.find("input-shape");
  const auto imported = onnx::importing::import_model(
      file, [&](const std::string& /*layer*/, std::size_t input, std::size_t count) {
        return shapes ? std::optional(read_input_shapes(*shapes, count)[input]) : std::nullopt;
      });
  for (const std::string& note : imported.notes) log.note(note);
  settings.set("input-shape", {});
  settings.set("model", imported.definition);
  if (!settings.find("weights")) settings.set("weights", Config::scalar(file.string()));
  if (settings.find("loss")) fit_loss_to_logits(settings, log);
}

}  // namespace trainer
