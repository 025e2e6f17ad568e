#include "cli/onnx_settings.h"

#include <algorithm>

#include "cli/job_reader.h"
#include "model/edits.h"
#include "onnx/import/layers.h"
#include "onnx/import/names.h"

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

bool is_crossentropy(const std::string& loss) {
  const std::string name = onnx::importing::lower_case(loss);
  return name.ends_with("crossentropy") || name == "bce";
}

/// Gives from_logits to each cross-entropy that does not have it. Returns whether there was one.
bool take_logits(Config& loss) {
  if (loss.is_scalar()) {
    if (!is_crossentropy(loss.text)) return false;
    loss.kind = Config::Kind::map;
    loss.set(std::exchange(loss.text, ""), {.origin = loss.origin});
  }
  bool has_changed = false;
  for (Config& item : loss.items) {
    if (!loss.is_map() || !is_crossentropy(item.key)) {
      has_changed |= take_logits(item);
    } else if ((item.is_null() || item.is_map()) && !item.find("from_logits")) {
      item.kind = Config::Kind::map;
      item.set("from_logits", Config::scalar("true"));
      has_changed = true;
    }
  }
  return has_changed;
}

/// PyTorch keeps the softmax in the loss, so its models end without one.
void fit_loss_to_logits(Config& settings, Log& log) {
  Config loss = settings.at("loss");
  if (!take_logits(loss)) return;
  Config edited = settings;
  edit_model(edited);
  const Model model(edited.at("model"));
  if (std::ranges::any_of(model.outputs(), &ModelOutput::gives_probabilities)) return;
  settings.set("loss", loss);
  log.note("the model ends without softmax or sigmoid, so the loss gets 'from_logits: true'.");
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
