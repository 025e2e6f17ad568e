#include "tasks/inheritance.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "formats/yaml.h"
#include "interop/weight_files.h"

namespace trainer {
namespace {

bool is_within(const std::string& path, const std::string& layer) {
  return path == layer || path.starts_with(layer + "/");
}

bool is_named_new(const TaskSpec& spec, const std::string& path) {
  return std::ranges::any_of(spec.start.new_layers,
                             [&](const std::string& layer) { return is_within(path, layer); });
}

/// The path of the last layer with weights on the way to an output. Empty if there is none.
std::string head_of(const Model& model, std::size_t output) {
  const std::vector<keras::SavedLayer> weighted = weighted_layers(model.variables());
  if (model.outputs().size() == 1 || model.own_objective()) {
    return weighted.empty() ? "" : weighted.back().path;
  }
  std::string head;
  bool has_reached = false;
  for (const LayerShapes& call : model.describe()) {
    const bool is_output = is_within(call.path, model.outputs()[output].name);
    if (has_reached && !is_output) break;
    has_reached = is_output;
    for (const keras::SavedLayer& layer : weighted) {
      if (is_within(layer.path, call.owner)) head = layer.path;
    }
  }
  return head;
}

/// The layers that get their weights from the job's file.
std::set<std::string> loaded_layers(const TaskSpec& spec) {
  const Variables& variables = spec.model.variables();
  const FileWeights file =
      open_weights(spec.start.weights, spec.model, std::bind_front(is_named_new, std::cref(spec)));
  std::set<std::string> loaded;
  for (const keras::SavedLayer& layer : file.layers) {
    if (std::ranges::equal(layer.arrays, layer.variables, {}, &keras::SavedArray::shape,
                           [&](std::size_t v) { return variables[v].shape; })) {
      loaded.insert(layer.path);
    }
  }
  return loaded;
}

Description learnt_part(const Description& saved) {
  Description learnt;
  learnt.scale = saved.scale;
  learnt.mean = saved.mean;
  learnt.deviation = saved.deviation;
  learnt.classes = saved.classes;
  learnt.class_ids = saved.class_ids;
  learnt.labels = saved.labels;
  learnt.columns = saved.columns;
  learnt.categories = saved.categories;
  return learnt;
}

/// An output's place among those of the earlier model, which may have had others.
std::size_t earlier_output(const TaskSpec& spec, const EarlierRun& run, std::size_t output,
                           std::size_t earlier_count) {
  const Config* layers = run.settings.find("model");
  if (!layers || (earlier_count == 1 && spec.model.outputs().size() == 1) ||
      spec.model.own_objective()) {
    return output;
  }
  const Model earlier(*layers);
  for (std::size_t k = 0; k < earlier.outputs().size(); ++k) {
    if (head_of(earlier, k) == head_of(spec.model, output)) return k;
  }
  return earlier_count;
}

/// A released run measured everything afresh, and does so again, but from the same columns.
Descriptions input_columns_of(const Descriptions& saved) {
  Descriptions kept;
  for (const Description& input : saved.inputs) {
    if (input.columns.empty()) return {};
    kept.inputs.emplace_back().columns = input.columns;
  }
  return kept;
}

Descriptions kept_of(const TaskSpec& spec, const EarlierRun& run) {
  Descriptions saved = Descriptions::from_config(run.settings.find("preprocessing"));
  for (std::vector<Description>* list : {&saved.inputs, &saved.targets}) {
    std::ranges::transform(*list, list->begin(), learnt_part);
  }
  if (run.is_resumed && run.settings.find(kTrainedOnKey)) return saved;
  if (run.is_resumed) return input_columns_of(saved);
  const std::set<std::string> loaded = loaded_layers(spec);
  Descriptions kept;
  const std::vector<keras::SavedLayer> weighted = weighted_layers(spec.model.variables());
  if (!weighted.empty() && loaded.contains(weighted[0].path) &&
      saved.inputs.size() == spec.model.inputs().size()) {
    kept.inputs = saved.inputs;
  }
  const std::size_t outputs = spec.model.own_objective() ? 1 : spec.model.outputs().size();
  kept.targets.resize(outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    const std::string head = head_of(spec.model, k);
    const std::size_t earlier = earlier_output(spec, run, k, saved.targets.size());
    if (!loaded.contains(head) || earlier >= saved.targets.size()) continue;
    kept.targets[k] = saved.targets[earlier];
    if (!is_named_new(spec, head)) continue;
    // Its weights still fit, so its classes are good for as long as the data has no others.
    kept.targets[k] = {};
    kept.targets[k].classes = saved.targets[earlier].classes;
    kept.targets[k].labels = saved.targets[earlier].labels;
    kept.targets[k].class_ids = saved.targets[earlier].class_ids;
  }
  return kept;
}

/// False if there are none that fit.
bool take_statistics(Description& measured, const Description& kept) {
  if (!kept.is_standardized() || kept.mean.size() != measured.mean.size() ||
      kept.columns != measured.columns) {
    return false;
  }
  const float factor = measured.scale / kept.scale;
  for (std::size_t c = 0; c < kept.mean.size(); ++c) {
    measured.mean[c] = kept.mean[c] * factor;
    measured.deviation[c] = kept.deviation[c] * std::abs(factor);
  }
  return true;
}

}  // namespace

std::int64_t class_capacity(const ModelOutput& output) {
  const std::int64_t units = output.shape.empty() ? 1 : output.shape.back();
  return units == kFree ? 0 : std::max<std::int64_t>(units, 2);
}

Descriptions with_stated_classes(Descriptions trained, const TaskSpec& spec) {
  const Config& stated = spec.data.classes;
  if (stated.is_null()) return trained;
  Names outputs;
  for (const ModelOutput& output : spec.model.outputs()) outputs.push_back(output.name);
  if (spec.model.own_objective()) outputs.resize(1);
  if (!stated.is_map() && outputs.size() > 1) {
    stated.refuse(
        fmt::format("a list for each output by name, such as {{{}: [a, b]}}", outputs[0]));
  }
  trained.targets.resize(outputs.size());
  for (const Config& list : stated.is_map() ? stated.items : std::vector{stated}) {
    const std::size_t k =
        stated.is_map() ? std::ranges::find(outputs, list.key) - outputs.begin() : 0;
    if (k == outputs.size()) {
      throw InputError(
          fmt::format("{}: the model has no output {}.", stated.place(), in_quotes(list.key)),
          suggest(list.key, outputs));
    }
    Description& target = trained.targets[k];
    target.classes = list.names();
    if (std::set(target.classes.begin(), target.classes.end()).size() < target.classes.size()) {
      list.refuse("a list without repeats");
    }
    const std::int64_t capacity = class_capacity(spec.model.outputs()[k]);
    if (!spec.model.own_objective() && capacity > 0 && std::ssize(target.classes) > capacity) {
      list.refuse(fmt::format("a list of at most {} names, one for each unit", capacity));
    }
    target.class_ids.clear();
    while (spec.model.own_objective() && target.class_ids.size() < target.classes.size()) {
      target.class_ids.push_back(std::to_string(target.class_ids.size() + 1));
    }
  }
  return trained;
}

Inheritance::Inheritance(const TaskSpec& spec, World& world) : spec_(spec) {
  std::string text;
  world.on_root([&] {
    const std::optional<EarlierRun> run = EarlierRun::of(spec.start);
    is_resumed_ = run && run->is_resumed;
    text = to_yaml((run ? kept_of(spec, *run) : Descriptions{}).to_config());
  });
  world.broadcast(text);
  world.broadcast(std::as_writable_bytes(std::span(&is_resumed_, 1)));
  world.together([&] {
    const Config saved = parse_yaml(text, spec.start.weights.string());
    kept_ = with_stated_classes(Descriptions::from_config(&saved), spec);
  });
}

Names Inheritance::classes_for(std::size_t output, const Names& found, const Path& data,
                               Log& log) const {
  if (output >= kept_.targets.size() || kept_.targets[output].classes.empty()) return found;
  Names classes = kept_.targets[output].classes;
  const std::set<std::string> known(classes.begin(), classes.end());
  const std::set<std::string> present(found.begin(), found.end());
  Names others;
  std::ranges::copy_if(found, std::back_inserter(others),
                       [&](const std::string& name) { return !known.contains(name); });
  if (others.empty()) return classes;
  if (!spec_.data.classes.is_null()) {
    throw InputError(fmt::format("{} has the class {}, which --classes does not name.",
                                 data.string(), in_quotes(others[0])),
                     suggest(others[0], classes));
  }
  const std::string head = head_of(spec_.model, output);
  if (is_resumed_ || is_named_new(spec_, head)) return found;

  const std::int64_t capacity = spec_.model.own_objective()
                                    ? std::ssize(classes)
                                    : class_capacity(spec_.model.outputs()[output]);
  if (others.size() == found.size() || std::ssize(found) > capacity) {
    classes = found;
  } else if (std::ssize(classes) + std::ssize(others) <= capacity) {
    classes.insert(classes.end(), others.begin(), others.end());
  } else if (std::ssize(found) == capacity) {
    classes.resize(capacity);
    auto next = others.begin();
    for (std::string& name : classes) {
      if (!present.contains(name)) name = *next++;
    }
  } else {
    throw InputError(
        fmt::format("{} has the class {}, but the last layer of {} has no unit to spare for it.",
                    data.string(), in_quotes(others[0]), spec_.start.weights.string()),
        fmt::format("{} Or number the classes anew, with --new-layers {}",
                    nearest(others[0], classes) ? suggest(others[0], classes)
                                                : "List the class of each unit in --classes.",
                    shell_word(head)));
  }
  log.say(fmt::format("{} is new to {} of the classes, such as {}.", spec_.start.weights.string(),
                      with_commas(std::ssize(others)), in_quotes(others[0])));
  return classes;
}

Descriptions Inheritance::with_statistics(Descriptions measured, Log& log) const {
  if (spec_.data.new_statistics && !is_resumed_) return measured;
  bool takes_any = false;
  for (std::size_t i = 0; i < std::min(measured.inputs.size(), kept_.inputs.size()); ++i) {
    takes_any |= take_statistics(measured.inputs[i], kept_.inputs[i]);
  }
  for (std::size_t k = 0; k < std::min(measured.targets.size(), kept_.targets.size()); ++k) {
    takes_any |= take_statistics(measured.targets[k], kept_.targets[k]);
  }
  if (takes_any && !is_resumed_) {
    log.say(fmt::format("Standardising as {} was trained. --new-statistics measures this data.",
                        spec_.start.weights.string()));
  }
  return measured;
}

}  // namespace trainer
