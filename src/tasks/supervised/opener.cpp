#include "tasks/opener.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/mismatches.h"
#include "data/summary.h"
#include "tasks/data_needs.h"
#include "tasks/supervised/data.h"

namespace trainer {
namespace {

/// The names that training used, for a source that interprets them itself.
Names trained_names(const Names& given, const std::vector<Description>& facts) {
  if (!given.empty()) return given;
  Names columns;
  for (const Description& one : facts) {
    if (one.columns.empty()) return {};
    if (!one.categories.empty() && one.categories[0].encoding == Categories::Encoding::tags) {
      columns.push_back(one.categories[0].column);
    } else {
      columns.insert(columns.end(), one.columns.begin(), one.columns.end());
    }
  }
  return columns;
}

void adopt_stated_statistics(ArrayDataset& data, const TaskSpec& spec) {
  if (spec.data.mean.empty()) return;
  Descriptions descriptions = data.descriptions();
  Description& input = descriptions.inputs[0];
  const Shape& shape = spec.model.inputs()[0].shape;
  const std::int64_t channels = shape.empty() ? 1 : shape.back();
  if (input.kind == Description::Kind::token_ids || channels == kFree) {
    throw InputError(
        "'mean' and 'deviation' need a first input of measurements, with a fixed number of "
        "channels.",
        "Leave them out.");
  }
  const auto by_channel = [&](std::vector<float> values, const char* key) {
    if (values.size() == 1) values.resize(channels, values[0]);
    if (std::ssize(values) == channels) return values;
    throw InputError(fmt::format("'{}' has {} numbers, but the model's first input has {}.", key,
                                 values.size(), counted(channels, "channel")),
                     "Give one number, or one for each channel.");
  };
  input.mean = by_channel(spec.data.mean, "mean");
  input.deviation = by_channel(spec.data.deviation, "deviation");
  data.adopt(descriptions);
}

/// A script's loader gives its samples once, and in order.
void require_no_look_ahead(const ArrayDataset& data, const DataSettings& settings) {
  const char* culprit = settings.validation_fraction > 0 ? "validation_split"
                        : settings.standardize           ? "standardize"
                        : settings.skip_bad_samples      ? "skip_bad_samples"
                        : settings.repeat > 1            ? "repeat"
                        : data.geometry().is_tiled       ? "validation in tiles"
                                                         : nullptr;
  if (!culprit) return;
  throw InputError(
      fmt::format("{} needs arrays or files, and not {}.", culprit, data.path().string()),
      "Let the loader do that work itself.");
}

class ArrayOpener : public Opener<ArrayDataset> {
 public:
  using Opener::Opener;

 private:
  ArrayDataset open_training(const Inheritance& inheritance) override {
    return agree_on([&] {
      ArrayDataset data = open_inheriting(spec_.data, inheritance.kept());
      Descriptions descriptions = with_stated_classes(data.descriptions(), spec_);
      for (std::size_t k = 0; k < data.columns().targets.size(); ++k) {
        const Names& found = data.columns().targets[k].entry().classes;
        if (found.empty() || data.columns().pairing != Pairing::none) continue;
        descriptions.targets[k].classes = inheritance.classes_for(k, found, data.path(), log_);
      }
      data.adopt(descriptions);
      adopt_stated_statistics(data, spec_);
      return data;
    });
  }

  ArrayDataset open(const Path& path, Purpose purpose, const Descriptions& trained) override {
    ArrayDataset opened = agree_on([&] {
      ArrayDataset data = open_here(spec_.data, path, purpose, trained);
      require_trained_scale(data.columns(), trained);
      require_class_names(data, trained);
      if (!trained.inputs.empty()) data.adopt(trained);
      if (!spec_.data.classes.is_null()) {
        data.adopt(with_stated_classes(data.descriptions(), spec_));
      }
      adopt_stated_statistics(data, spec_);
      return data;
    });
    if (purpose == Purpose::testing && spec_.data.trained.inputs.empty()) check_scales(opened);
    return opened;
  }

  Population population(const ArrayDataset& data) const override { return population_of(data); }

  ReopenData reopener(const Inheritance& inheritance) const override {
    return [this, &inheritance](const Path& path, const std::string& split_by) {
      DataSettings settings = spec_.data;
      settings.path = path;
      settings.split_by = split_by;
      return population_of(open_inheriting(settings, inheritance.kept()));
    };
  }

  void prepare(ArrayDataset& training, std::optional<ArrayDataset>& held_out,
               const Inheritance& inheritance) override {
    training_counts_ = check(training);
    world_.together([&] { training.balance(spec_.data.balancing); });
    if (spec_.data.standardize) {
      std::vector<double> sums;
      world_.together([&] { sums = sum_moments(training, part_); });
      if (!sums.empty()) world_.all_reduce(sums);
      training.adopt(inheritance.with_statistics(with_moments(training, sums), log_));
    }
    if (!spec_.start.continues_a_run) check_scales(training);
    if (held_out) held_out->adopt(training.descriptions());
  }

  /// Only what is drawn anew is worth repeating.
  bool repeat(ArrayDataset& data) override {
    const bool draws = data.is_training() || data.columns().pairing != Pairing::none;
    if (draws) world_.together([&] { data.repeat(spec_.data.repeat); });
    return draws;
  }

  void describe(const char* title, const ArrayDataset& data, bool is_held_out) override {
    if (!data.is_training()) other_counts_ = check(data);
    Names lines =
        summarize(data, data.is_training() ? training_counts_ : other_counts_, is_held_out);
    lines[0] = title + lines[0];
    for (const std::string& line : lines) log_.say(line);
  }

  void advise(const ArrayDataset& training, bool has_validation) override {
    if (spec_.data.validation_fraction > 0 && training.columns().source.rows_of &&
        spec_.data.split_by.empty()) {
      log_.say("  These are the last windows. Those that share rows with them are not trained on.");
    }
    const Names doubts = has_validation
                             ? doubts_about_validation(training, training_counts_, other_counts_)
                             : Names{};
    for (const std::string& doubt : doubts) log_.note(doubt);
    for (const std::string& doubt : doubts_about_training(training, training_counts_)) {
      log_.note(doubt);
    }
  }

  std::unique_ptr<TaskData> for_run(ArrayDataset data) override {
    return std::make_unique<SupervisedData>(spec_, std::move(data), world_, log_);
  }

  ClassCounts check(const ArrayDataset& data) {
    ClassCounts counts;
    world_.together([&] {
      if (!spec_.start.continues_a_run) require_fitting_settings(data);
      counts = check_targets(data, part_);
      Scratch scratch;
      if (world_.is_root()) data.check(0, scratch);
    });
    for (std::vector<double>& of_target : counts) {
      if (!of_target.empty()) world_.all_reduce(of_target);
    }
    return counts;
  }

  /// Not for data that a checkpoint has been trained with, which goes on as it was.
  void check_scales(const ArrayDataset& data) {
    world_.together([&] {
      require_fitting_scales(data);
      for (std::size_t i = 0; i < data.columns().inputs.size(); ++i) {
        require_backbone_pixels(spec_, spec_.model.inputs()[i], data.columns().inputs[i].probes());
      }
    });
  }

  ArrayDataset agree_on(const std::function<ArrayDataset()>& open_on_this_rank) {
    std::optional<ArrayDataset> opened;
    world_.together([&] { opened = open_on_this_rank(); });
    ArrayDataset data = std::move(opened).value();
    require_same_data(data.columns().fingerprint, world_);
    fingerprint_ += (fingerprint_.empty() ? "" : " ") + data.columns().fingerprint;
    if (spec_.data.skip_bad_samples) skip_bad_samples(data);
    return data;
  }

  /// Training data may have other classes and columns than the weights were trained on.
  ArrayDataset open_inheriting(const DataSettings& settings, Descriptions kept) const {
    try {
      return open_here(settings, settings.path, Purpose::training, kept);
    } catch (const InputError&) {
      if (kept.inputs.empty() && kept.targets.empty()) throw;
    }
    for (Description& input : kept.inputs) input.columns.clear();
    for (Description& target : kept.targets) {
      if (target.categories.empty()) target = {};
    }
    return open_here(settings, settings.path, Purpose::training, kept);
  }

  ArrayDataset open_here(const DataSettings& settings, const Path& path, Purpose purpose,
                         const Descriptions& trained) const {
    DataNeeds needs = needs_of(spec_);
    needs.threads = threads_;
    needs.insists_on_threads = spec_.data.loader_threads.has_value();
    SourceOptions options = source_options(settings, purpose);
    options.progress = part_.progress;
    // A resumed run has chosen its masks, whatever other folders there are.
    options.insists_on_targets |= purpose == Purpose::training && spec_.start.continues_a_run;
    if (options.inputs.empty()) {
      options.inputs = trained_names(spec_.data.trained_inputs, trained.inputs);
    }
    if (options.targets.empty()) {
      options.targets = trained_names(spec_.data.trained_targets, trained.targets);
    }
    describe_model(needs, options);
    describe_categories(trained, options);
    if (needs.inputs.size() == 2 && options.inputs.size() < 2 && names_a_pairing(options.targets)) {
      needs.target_arrays = std::exchange(options.targets, {});
    }
    if (trained.targets.size() == 1) options.classes = trained.targets[0].classes;

    Source source = open_source(path, options);
    for (const Description& target : trained.targets) {
      if (!target.classes.empty()) source.images.complete({target.labels});
    }
    const auto is_here = [&](const std::string& name) {
      return std::ranges::any_of(source.arrays, [&](const ArrayEntry& entry) {
        return &entry == source.find_in_any_case(name) ||
               name_within_part(entry.name) == lower_case(name);
      });
    };
    const auto fall_back = [&](Names& names, const Names& trained_on) {
      if (names.empty() && std::ranges::all_of(trained_on, is_here)) names = trained_on;
    };
    fall_back(needs.input_arrays, spec_.data.trained_inputs);
    fall_back(needs.target_arrays, spec_.data.trained_targets);
    if (purpose == Purpose::validation && source.weights.empty() &&
        !std::ranges::all_of(needs.weight_arrays, is_here)) {
      log_.note(path.string() + " has no sample weights, so validation is unweighted.");
      needs.weight_arrays.clear();
    }
    ArrayDataset data(std::move(source), std::move(needs), purpose);
    if (data.script_loader()) require_no_look_ahead(data, settings);
    return data;
  }

  /// Without the model's class names, a class that the data lacks shifts the numbers of the rest.
  void require_class_names(const ArrayDataset& data, const Descriptions& trained) const {
    const Columns& columns = data.columns();
    for (std::size_t k = 0; k < columns.targets.size() && columns.pairing == Pairing::none; ++k) {
      const Names& found = columns.targets[k].entry().classes;
      const ModelOutput& output = spec_.model.outputs()[k];
      if (found.empty() || std::ssize(found) >= class_capacity(output)) continue;
      if (columns.targets[k].entry().sizes_vary()) continue;  // --labels has given the order.
      if (k < trained.targets.size() && !trained.targets[k].classes.empty()) continue;
      throw InputError(
          fmt::format("{} has {} of the {} classes that the model tells apart, and the model does "
                      "not know their names. So it is not clear which unit {} is.",
                      data.path().string(), found.size(), class_capacity(output),
                      in_quotes(found[0])),
          columns.targets.size() == 1
              ? "List the model's classes in the order of its units: --classes NAME,NAME,..."
              : fmt::format("List them in the order of its units: --classes '{{{}: [NAME, ...]}}'",
                            output.name));
    }
  }

  void skip_bad_samples(ArrayDataset& data) {
    std::vector<BadSample> mine;
    world_.together([&] {
      // Labels that do not suit the model are a mistake in the job, not in a sample.
      check_targets(data, part_);
      mine = find_bad_samples(data, part_);
    });
    const std::vector<std::int64_t> bad =
        gather_bad_samples(mine, data.columns().source, data.size(), world_, log_);
    world_.together([&] { data.leave_out(bad); });
    if (bad.empty()) return;
    fingerprint_ += fmt::format("-{:016x}", stable_hash(fmt::format("{}", fmt::join(bad, " "))));
  }

  ClassCounts training_counts_, other_counts_;
};

}  // namespace

TrainingData open_training_arrays(const TaskSpec& spec, World& world, Log& log) {
  return ArrayOpener(spec, world, log).open_training_data();
}

std::unique_ptr<SupervisedData> open_test_arrays(const TaskSpec& spec, World& world, Log& log) {
  return std::make_unique<SupervisedData>(spec, ArrayOpener(spec, world, log).open_test_data(),
                                          world, log);
}

}  // namespace trainer
