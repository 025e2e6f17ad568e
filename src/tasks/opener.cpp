#include "tasks/opener.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "comm/cores.h"
#include "data/mismatches.h"
#include "data/sources/named_splits.h"
#include "data/summary.h"
#include "model/backbones.h"
#include "runtime/stopping.h"
#include "tasks/data_needs.h"
#include "tasks/inheritance.h"
#include "tasks/splitter.h"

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

/// Opens data sets, and does with all ranks what must come before their first batch.
class Opener {
 public:
  Opener(const Job& job, World& world, Log& log)
      : job_(job),
        world_(world),
        log_(log),
        part_(part_of(world, log)),
        threads_(loader_threads(job.data, world)) {}

  ArrayDataset open(const Path& path, Purpose purpose, const Descriptions& trained) {
    return agree_on([&] {
      ArrayDataset data = open_here(job_.data, path, purpose, trained);
      require_trained_scale(data.columns(), trained);
      require_class_names(data, trained);
      if (!trained.inputs.empty()) data.adopt(trained);
      if (!job_.data.classes.is_null()) data.adopt(with_stated_classes(data.descriptions(), job_));
      return data;
    });
  }

  ArrayDataset open_training(const Inheritance& inheritance) {
    return agree_on([&] {
      ArrayDataset data = open_inheriting(job_.data, inheritance.kept());
      Descriptions descriptions = with_stated_classes(data.descriptions(), job_);
      for (std::size_t k = 0; k < data.columns().targets.size(); ++k) {
        const Names& found = data.columns().targets[k].entry().classes;
        if (found.empty() || data.columns().pairing != Pairing::none) continue;
        descriptions.targets[k].classes = inheritance.classes_for(k, found, data.path(), log_);
      }
      data.adopt(descriptions);
      return data;
    });
  }

  /// On this rank alone.
  Population reopen(const Path& path, const std::string& split_by, const Descriptions& kept) const {
    DataSettings settings = job_.data;
    settings.path = path;
    settings.split_by = split_by;
    return population_of(open_inheriting(settings, kept));
  }

  ClassCounts check(const ArrayDataset& data) {
    ClassCounts counts;
    world_.together([&] {
      if (!job_.continues_a_run()) require_fitting_settings(data);
      counts = check_targets(data, part_);
      Scratch scratch;
      if (world_.is_root()) data.check(0, scratch);
    });
    for (std::vector<double>& of_target : counts) {
      if (!of_target.empty()) world_.all_reduce(of_target);
    }
    return counts;
  }

  void standardize(ArrayDataset& data, const Inheritance& inheritance) {
    std::vector<double> sums;
    world_.together([&] { sums = sum_moments(data, part_); });
    if (!sums.empty()) world_.all_reduce(sums);
    data.adopt(inheritance.with_statistics(with_moments(data, sums), log_));
  }

  /// What a checkpoint has been trained with goes on as it was.
  void check_scales(const ArrayDataset& data) {
    const bool is_trained =
        data.is_training() ? job_.continues_a_run() : !job_.data.trained.inputs.empty();
    world_.together([&] {
      if (is_trained) return;
      require_fitting_scales(data);
      for (std::size_t i = 0; i < data.columns().inputs.size(); ++i) {
        require_backbone_pixels(job_, job_.model.inputs()[i], data.columns().inputs[i].probes());
      }
    });
  }

  void introduce(const char* title, const ArrayDataset& data, const ClassCounts& counts,
                 bool is_split_off = false) {
    Names lines = summarize(data, counts, is_split_off);
    lines[0] = title + lines[0];
    for (const std::string& line : lines) log_.say(line);
  }

  /// Only what is drawn anew is worth repeating.
  void repeat(ArrayDataset& data) {
    const bool draws = data.is_training() || data.columns().pairing != Pairing::none;
    if (job_.data.repeat == 1 || !draws) return;
    world_.together([&] { data.repeat(job_.data.repeat); });
    log_.say(fmt::format("  With --repeat, that makes {}.", with_commas(data.size())));
  }

  std::string fingerprint;  ///< Of all that it has opened.

 private:
  ArrayDataset agree_on(const std::function<ArrayDataset()>& open_on_this_rank) {
    std::optional<ArrayDataset> opened;
    world_.together([&] { opened = open_on_this_rank(); });
    ArrayDataset data = std::move(opened).value();
    require_same_data(data.columns().fingerprint, world_);
    fingerprint += (fingerprint.empty() ? "" : " ") + data.columns().fingerprint;
    if (job_.data.skip_bad_samples) skip_bad_samples(data);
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
    DataNeeds needs = needs_of(job_);
    needs.threads = threads_;
    needs.insists_on_threads = job_.data.loader_threads.has_value();
    SourceOptions options = source_options(settings, purpose);
    options.progress = part_.progress;
    // A resumed run has chosen its masks, whatever other folders there are.
    options.insists_on_targets |= purpose == Purpose::training && job_.continues_a_run();
    if (options.inputs.empty()) {
      options.inputs = trained_names(job_.data.trained_inputs, trained.inputs);
    }
    if (options.targets.empty()) {
      options.targets = trained_names(job_.data.trained_targets, trained.targets);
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
    fall_back(needs.input_arrays, job_.data.trained_inputs);
    fall_back(needs.target_arrays, job_.data.trained_targets);
    if (purpose == Purpose::validation && source.weights.empty() &&
        !std::ranges::all_of(needs.weight_arrays, is_here)) {
      log_.note(path.string() + " has no sample weights, so validation is unweighted.");
      needs.weight_arrays.clear();
    }
    return {std::move(source), std::move(needs), purpose};
  }

  /// Without the model's class names, a class that the data lacks shifts the numbers of the rest.
  void require_class_names(const ArrayDataset& data, const Descriptions& trained) const {
    const Columns& columns = data.columns();
    for (std::size_t k = 0; k < columns.targets.size() && columns.pairing == Pairing::none; ++k) {
      const Names& found = columns.targets[k].entry().classes;
      const ModelOutput& output = job_.model.outputs()[k];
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

  /// All are found before the first step. The run is then the one that it would be without them,
  /// on any number of ranks.
  void skip_bad_samples(ArrayDataset& data) {
    Names mine;
    world_.together([&] {
      // Labels that do not suit the model are a mistake in the job, not in a sample.
      check_targets(data, part_);
      for (const BadSample& bad : find_bad_samples(data, part_)) {
        mine.insert(mine.end(), {std::to_string(bad.sample), bad.cause});
      }
    });
    std::vector<std::int64_t> samples;
    Names causes = data.columns().source.skipped;
    for (const Names& found : world_.all_gather(mine)) {
      for (std::size_t i = 0; i + 1 < found.size(); i += 2) {
        samples.push_back(std::stoll(found[i]));
        causes.push_back(found[i + 1]);
      }
    }
    world_.together([&] {
      if (std::ssize(samples) == data.size()) {
        throw InputError(fmt::format("every sample of {} is bad. The last: {}",
                                     data.path().string(), causes.back()),
                         "Leave out --skip-bad-samples to see the remedy.");
      }
      data.leave_out(samples);
    });
    if (!samples.empty()) {
      fingerprint +=
          fmt::format("-{:016x}", stable_hash(fmt::format("{}", fmt::join(samples, " "))));
    }
    report_skipped(causes, log_);
  }

  const Job& job_;
  World& world_;
  Log& log_;
  Part part_;
  int threads_;
};

}  // namespace

void require_same_data(const std::string& fingerprint, World& world) {
  const std::vector<Names> ranks = world.all_gather({fingerprint, world.host()});
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    if (ranks[rank][0] == ranks[0][0]) continue;
    throw SharedError(InputError(
        fmt::format("rank {} (host {}) reads other data than rank 0 (host {}).", rank,
                    ranks[rank][1], ranks[0][1]),
        "Give every host the same, whole files. Each rank picks its own share from them."));
  }
}

Part part_of(const World& world, Log& log) {
  constexpr double kSecondsBetweenLines = 5;
  const auto show = [&log, &world, stopwatch = std::make_shared<Stopwatch>()](
                        std::string_view things, std::int64_t done) {
    stop_if_signalled();
    if (stopwatch->seconds() < kSecondsBetweenLines) return;
    stopwatch->restart();
    log.say(fmt::format("Looking through the data: {} {} so far{}", with_commas(done), things,
                        world.size() > 1 ? " on rank 0" : ""));
  };
  return {world.rank(), world.size(), show};
}

int loader_threads(const DataSettings& data, World& world) {
  constexpr std::int64_t kMost = 16;
  const std::vector<int> cores = bound_cores();
  const Names mine{std::to_string(world.host_id()), fmt::format("{}", fmt::join(cores, " "))};
  const std::int64_t sharers = std::ranges::count(world.all_gather(mine), mine);
  const auto usable =
      std::min(std::ssize(cores), static_cast<std::int64_t>(processor_quota().value_or(1e6)));
  return data.loader_threads.value_or(
      static_cast<int>(std::clamp<std::int64_t>(usable / sharers, 1, kMost)));
}

void report_skipped(const Names& causes, Log& log) {
  constexpr std::size_t kMostShown = 20;
  if (causes.empty()) return;
  log.note(fmt::format("{} skipped{}:", counted(std::ssize(causes), "bad sample"),
                       causes.size() > kMostShown ? ", of which these are the first" : ""));
  for (std::size_t i = 0; i < std::min(causes.size(), kMostShown); ++i) log.say("  " + causes[i]);
}

void require_backbone_pixels(const Job& job, const ModelInput& input, const Probes& probes) {
  // The job's own weights may have learnt from any scale, and a formula may convert it.
  if (!input.takes_raw_pixels || input.shape.size() < 3 || !job.weights.empty() ||
      std::ranges::count(job.model.describe(), "Expression", &LayerShapes::type) > 0) {
    return;
  }
  const float most = (probes.all_bytes ? 255 : probes.most) * job.data.rescale;
  const bool is_faint = most > 0 && most < 16;
  if (!is_faint && most < 512) return;
  for (const Backbone& backbone : backbones_of(job.model.description())) {
    if (!backbone.takes_raw_pixels || backbone.weights.empty()) continue;
    throw InputError(
        fmt::format("{}: {} has learnt from pixels of 0 to 255, but gets values from {:g} to {:g}.",
                    backbone.place, backbone.type, probes.least * job.data.rescale, most),
        is_faint ? "Give it the value of white, such as 'white: 1', or 'normalize: false' for "
                   "values that are normalised already."
                 : "Give it the value of white, such as 'white: 65535' for 16 bits or 'white: "
                   "4095' for 12.");
  }
}

Datasets open_datasets(const Job& job, World& world, Log& log) {
  const DataSettings& settings = job.data;
  Opener opener(job, world, log);
  const Inheritance inheritance(job, world);
  Datasets data{opener.open_training(inheritance)};
  Population all = population_of(data.training);
  all.fingerprint = opener.fingerprint;
  Splitter splitter(job, world, log);
  const std::optional<Division> division =
      splitter.divide(std::move(all), [&](const Path& path, const std::string& split_by) {
        return opener.reopen(path, split_by, inheritance.kept());
      });
  const bool is_split = division.has_value();
  if (division) world.together([&] { data.validation = data.training.hold_out(division.value()); });
  const ClassCounts counts = opener.check(data.training);
  if (settings.standardize) opener.standardize(data.training, inheritance);
  opener.check_scales(data.training);
  if (is_split) data.validation->adopt(data.training.descriptions());
  if (!settings.validation.empty()) {
    data.validation =
        opener.open(settings.validation, Purpose::validation, data.training.descriptions());
    const std::vector<std::int64_t> copies = splitter.screen(population_of(*data.validation));
    world.together([&] { data.validation->leave_out(copies); });
  }
  data.fingerprint = opener.fingerprint;

  opener.introduce("Training data: ", data.training, counts);
  opener.repeat(data.training);
  const Source& source = data.training.columns().source;
  if (data.validation) {
    const ClassCounts held_out = opener.check(*data.validation);
    opener.introduce("Validation data: ", *data.validation, held_out, is_split);
    for (const std::string& remark : splitter.remarks()) log.say("  " + remark);
    opener.repeat(*data.validation);
    if (is_split && source.rows_of && settings.split_by.empty()) {
      log.say("  These are the last windows. Those that share rows with them are not trained on.");
    }
    for (const std::string& doubt : doubts_about_validation(data.training, counts, held_out)) {
      log.note(doubt);
    }
  } else if (has_validation_part(source)) {
    log.note("the data has a part for validation. To use it, add --validation " +
             shell_word(settings.path.string()));
  }
  for (const std::string& doubt : doubts_about_training(data.training, counts)) log.note(doubt);
  data.exposures = std::move(splitter).exposures();
  return data;
}

ArrayDataset open_test_dataset(const Job& job, World& world, Log& log) {
  Opener opener(job, world, log);
  Descriptions stated;
  world.together([&] { stated = with_stated_classes(job.data.trained, job); });
  ArrayDataset data = opener.open(job.data.path, Purpose::testing, stated);
  opener.check_scales(data);
  opener.introduce("Data: ", data, opener.check(data));
  opener.repeat(data);
  return data;
}

}  // namespace trainer
