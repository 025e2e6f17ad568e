#include "interop/exporting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/scan_settings.h"
#include "data/shapes.h"
#include "formats/safetensors.h"
#include "interop/first_weights.h"
#include "interop/keras/export/model.h"
#include "interop/onnx/export/model.h"
#include "interop/saved_settings.h"
#include "objective/by_output.h"

namespace trainer {
namespace {

Description description_at(const std::vector<Description>& all, std::size_t i) {
  return i < all.size() ? all[i] : Description{};
}

/// An Embedding's indices are never scaled.
double rescale_of(const Export& job, std::size_t input) {
  return job.model.inputs()[input].index_limit ? 1 : job.rescale;
}

/// Layers would move the padding along with the rest, and the model would no longer mask it.
void require_unmoved_padding(const ModelInput& input, const Description& description,
                             double rescale) {
  // A checkpoint without kinds was standardised along with its padding.
  const bool is_spared = description.kind != Description::Kind::unknown
                             ? description.padding.has_value()
                             : input.padding && !description.is_standardized();
  const bool moves = description.is_standardized() ||
                     (rescale != 1 && description.padding.value_or(input.padding.value_or(0)) != 0);
  if (!is_spared || !moves) return;
  throw InputError(
      fmt::format("--with-preprocessing would also scale the padding of the input {}, which the "
                  "model would then not mask.",
                  in_quotes(input.name)),
      "Leave out --with-preprocessing. The export prints how to prepare the other steps.");
}

Scalings scalings_of(const Export& job) {
  Scalings scalings;
  for (std::size_t i = 0; i < job.model.inputs().size(); ++i) {
    const Description description = description_at(job.descriptions.inputs, i);
    const double rescale = rescale_of(job, i);
    require_unmoved_padding(job.model.inputs()[i], description, rescale);
    Scaling& scaling = scalings.inputs.emplace_back();
    if (!description.is_standardized() && rescale != 1) scaling = {{rescale}, {0}};
    for (std::size_t c = 0; c < description.mean.size(); ++c) {
      scaling.scale.push_back(rescale / description.deviation[c]);
      scaling.offset.push_back(-description.mean[c] / description.deviation[c]);
    }
  }
  for (const Description& description : job.descriptions.targets) {
    scalings.outputs.push_back({{description.deviation.begin(), description.deviation.end()},
                                {description.mean.begin(), description.mean.end()}});
  }
  return scalings;
}

/// In a Keras file, the layers that undo standardising take the outputs' places and have other
/// names. So the settings go by position.
void name_outputs_by_position(const Model& model, Config& settings) {
  const auto as_lists = [](const PerOutput& all) {
    Config lists = Config::list();
    for (const std::vector<Config>& entries : all) lists.items.push_back(Config::list(entries));
    return lists.items.size() == 1 ? lists.items[0] : lists;
  };
  if (const Config* loss = settings.find("loss"); loss && loss->is_map()) {
    settings.set("loss", as_lists(losses_by_output(*loss, model.outputs())));
  }
  if (const Config* metrics = settings.find("metrics"); metrics && metrics->is_map()) {
    settings.set("metrics", as_lists(metrics_by_output(metrics, model.outputs())));
  }
  if (const Config* given = settings.find("loss-weights"); given && given->is_map()) {
    Config weights = Config::list();
    for (const double weight : weights_by_output(given, model.outputs())) {
      weights.items.push_back(Config::exact(weight));
    }
    settings.set("loss-weights", weights);
  }
}

std::string carried_by(const Export& job) {
  Config settings = job.settings;
  Descriptions descriptions = job.descriptions;
  bool renames = false;
  for (std::size_t k = 0; k < descriptions.targets.size() && k < job.model.outputs().size(); ++k) {
    Description& target = descriptions.targets[k];
    const std::string& name = job.model.outputs()[k].name;
    if (std::ranges::count(job.new_layers, name) > 0) target = {};
    if (!job.with_preprocessing || !target.is_standardized()) continue;
    target.name = name;
    renames = true;
  }
  if (renames) name_outputs_by_position(job.model, settings);
  if (!descriptions.inputs.empty()) settings.set("preprocessing", descriptions.to_config());
  settings.set("rescale", job.rescale == 1 ? Config{} : Config::exact(job.rescale));
  const bool is_built_in = job.with_preprocessing && job.needs_preprocessing();
  settings.set("with-preprocessing", is_built_in ? Config::scalar("true") : Config{});
  return settings_to_carry(std::move(settings));
}

std::map<std::string, std::string> metadata_of(const Export& job) {
  const std::string text = carried_by(job);
  if (text.empty()) return {};
  return {{kSettingsKey, text}};
}

/// An input or an output, as the file has it. Only ONNX keeps channels first.
template <class Port>
std::string port_text(const Export& job, const Port& port, const Path& file) {
  const bool was_turned = is_channels_first(job.model, port.name);
  const bool is_turned = was_turned && file.extension() == ".onnx";
  return fmt::format("{} {}{}", in_quotes(port.name),
                     to_string(is_turned ? with_channels_first(port.shape) : port.shape),
                     was_turned && !is_turned ? ", now with its channels last" : "");
}

std::string input_line(const Export& job, std::size_t i, const Path& file) {
  const ModelInput& input = job.model.inputs()[i];
  const Description description = description_at(job.descriptions.inputs, i);
  const double rescale = job.with_preprocessing ? 1 : rescale_of(job, i);
  std::string line = fmt::format("Input {}: values as stored", port_text(job, input, file));
  if (job.prepares_scans() && is_spatial(input.shape)) {
    line += ", " + ScanSettings::parse(job.settings).in_words();
  }
  if (rescale != 1) {
    line += fmt::format(", times {:g} (0..255 becomes 0..{:g})", rescale, 255 * rescale);
  }
  if (description.is_standardized() && !job.with_preprocessing) {
    line += fmt::format(", minus {}, divided by {}", description.mean, description.deviation);
  }
  if (description.padding && (rescale != 1 || description.is_standardized())) {
    line += fmt::format(", but for the steps that are padding ({:g})", *description.padding);
  }
  if (!description.columns.empty()) line += "; the columns " + join(description.columns);
  for (const Categories& column : description.categories) {
    const bool is_number = column.encoding == Categories::Encoding::number;
    line += fmt::format("; {} {} in the order {}", column.column,
                        is_number ? "numbered from 0" : "one-hot", join(column.values));
  }
  const bool has_colours = input.shape.size() == 3 && (input.shape[2] == 3 || input.shape[2] == 4);
  if (has_colours) line += input.shape[2] == 3 ? "; image files as RGB" : "; image files as RGBA";
  return line;
}

std::string output_line(const Export& job, std::size_t k, const Path& file) {
  const ModelOutput& output = job.model.outputs()[k];
  const Description description = description_at(job.descriptions.targets, k);
  std::string line = "Output " + port_text(job, output, file);
  if (!description.classes.empty()) line += ": the classes " + join(description.classes);
  if (description.is_standardized() && !job.with_preprocessing) {
    line += fmt::format(": times {}, plus {}, gives the data's units", description.deviation,
                        description.mean);
    if (description.scale != 1) line += fmt::format(" times {:g}", description.scale);
  } else if (description.scale != 1) {
    line += fmt::format(": times {:g} gives the data's units", 1 / description.scale);
  }
  return line;
}

void write_weights(const Export& job, const Path& path, Log& log) {
  if (job.with_preprocessing) {
    throw InputError(
        "a .safetensors file holds no layers, so preprocessing cannot be built into it.",
        "Leave out --with-preprocessing, or export to a .keras file.");
  }
  const std::vector<std::vector<float>> values = job.values(log);
  std::vector<NamedArray> arrays;
  for (const Variable& variable : job.model.variables()) {
    arrays.push_back({variable.path, variable.shape, values[arrays.size()]});
  }
  write_safetensors(path, arrays, "keras", metadata_of(job));
}

}  // namespace

std::vector<std::vector<float>> Export::values(Log& log) const {
  std::vector<std::vector<float>> all;
  for (const Variable& variable : model.variables()) {
    all.emplace_back(element_count(variable.shape));
  }
  set_first_weights(
      {weights, model, new_layers, seed}, [&](std::size_t v) { return std::span(all[v]); }, log);
  return all;
}

void Export::write(const Path& path, const Path& draft, Log& log) const {
  if (path.extension() == ".safetensors") return write_weights(*this, draft, log);
  if (with_preprocessing && prepares_scans()) {
    throw InputError(fmt::format("the scans are {}, which cannot be built into the model.",
                                 ScanSettings::parse(settings).in_words()),
                     "Leave out --with-preprocessing, and prepare them so yourself.");
  }
  const Scalings scalings = with_preprocessing ? scalings_of(*this) : Scalings{};
  if (path.extension() == ".onnx") {
    onnx::Model file = to_onnx::exported(model, values(log), scalings);
    file.metadata.merge(metadata_of(*this));
    return onnx::write(draft, file);
  }
  if (const std::optional<OwnObjective>& own = model.own_objective()) {
    throw InputError(fmt::format("Keras has no layers for {}.", own->task),
                     "Export the model to .onnx, or its weights to .safetensors.");
  }
  const bool is_archive = path.extension() == ".keras";
  keras::Origin target = origin;
  if (is_archive && target.version.major != 3) target.version = {};
  keras::SavedModel saved = keras::saved_model(model, target, scalings);
  saved.settings = carried_by(*this);

  if (!is_archive && target.version.major == 3 && saved.has_ellipsis) {
    throw InputError("a formula has '...' in a subscript, which Keras 3 cannot load from .h5.",
                     "Export to a .keras file.");
  }

  std::vector<std::vector<float>> arrays = values(log);
  const auto buffer = [&](std::size_t v) { return std::span(arrays[v]); };
  (is_archive ? keras::write_archive : keras::write_legacy_hdf5)(draft, saved, model.variables(),
                                                                 buffer);
  if (target.version.is_before(2, 4) && saved.has_operation_layers) {
    log.note(path.string() + " holds an Expression, and so needs Keras 2.4 or later.");
  }
}

bool Export::prepares_scans() const { return ScanSettings::parse(settings).changes_scans(); }

bool Export::needs_preprocessing() const {
  return rescale != 1 || std::ranges::any_of(descriptions.inputs, &Description::is_standardized) ||
         std::ranges::any_of(descriptions.targets, &Description::is_standardized);
}

Names Export::expectations(const Path& path) const {
  Names lines;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    lines.push_back(input_line(*this, i, path));
  }
  for (std::size_t k = 0; k < model.outputs().size(); ++k) {
    lines.push_back(output_line(*this, k, path));
  }
  return lines;
}

}  // namespace trainer
