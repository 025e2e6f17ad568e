#pragma once

// Opening a task's data, and looking through it before the first step. All ranks call these
// together. Each opens the files itself, and looks through a part.

#include "data/sources/named_splits.h"
#include "data/survey.h"
#include "tasks/inheritance.h"
#include "tasks/splitter.h"

namespace trainer {

/// A pretrained backbone takes white for 255, unless its line says otherwise.
void require_backbone_pixels(const TaskSpec& spec, const ModelInput& input, const Probes& probes);

/// Hosts may hold different files under one path, and the ranks would then fall out of step.
void require_same_data(const std::string& fingerprint, World& world);

/// This rank's part of a scan. One that takes long shows its progress.
Part part_of(const World& world, Log& log);

/// This rank's fraction of the cores that it may use.
int loader_threads(const DataSettings& data, World& world);

/// Says how many samples were skipped, and why the first few were.
void report_skipped(const Names& causes, Log& log);

/// Those that any rank has found, among `total`. It reports them, and refuses data without a good
/// one. All are found before the first step, so the run is the one that it would be without them.
std::vector<std::int64_t> gather_bad_samples(const std::vector<BadSample>& mine,
                                             const Source& source, std::int64_t total, World& world,
                                             Log& log);

/// The one sequence that leads from the settings to a run's data. A task supplies its steps. `Data`
/// is a Dataset that also has hold_out, leave_out and descriptions, as ArrayDataset does.
template <class Data>
class Opener {
 public:
  Opener(const TaskSpec& spec, World& world, Log& log)
      : spec_(spec),
        world_(world),
        log_(log),
        part_(part_of(world, log)),
        threads_(loader_threads(spec.data, world)) {}
  virtual ~Opener() = default;

  TrainingData open_training_data() {
    const Inheritance inheritance(spec_, world_);
    Data training = open_training(inheritance);
    Population all = population(training);
    all.fingerprint = fingerprint_;
    const Source& source = *all.source;

    Splitter splitter(spec_, world_, log_);
    std::optional<Data> validation;
    if (const auto division = splitter.divide(std::move(all), reopener(inheritance))) {
      world_.together([&] { validation = training.hold_out(division.value()); });
    }
    prepare(training, validation, inheritance);

    if (describes_each_at_once()) describe_training(training, validation);
    std::optional<Data> separate = open_validation(training, splitter);
    if (!describes_each_at_once()) describe_training(training, validation);
    if (separate) describe("Validation data: ", validation.emplace(*std::move(separate)), false);
    for (const std::string& remark : splitter.remarks()) log_.say("  " + remark);
    if (validation) {
      repeat_and_say(*validation);
    } else if (has_validation_part(source)) {
      log_.note("the data has a part for validation. To use it, add --validation " +
                shell_word(spec_.data.path.string()));
    }
    advise(training, validation.has_value());
    return {for_run(std::move(training)), validation ? for_run(*std::move(validation)) : nullptr,
            fingerprint_, std::move(splitter).exposures()};
  }

  /// With targets, if there is an objective.
  Data open_test_data() {
    Descriptions stated;
    world_.together([&] { stated = with_stated_classes(spec_.data.trained, spec_); });
    Data data = open(spec_.data.path, Purpose::testing, stated);
    describe("Data: ", data, false);
    repeat_and_say(data);
    return data;
  }

 protected:
  // These two add to the fingerprint.
  virtual Data open_training(const Inheritance& inheritance) = 0;
  /// For a model whose data is `trained`.
  virtual Data open(const Path& path, Purpose purpose, const Descriptions& trained) = 0;

  /// Of the data that was opened last.
  virtual Population population(const Data& data) const = 0;
  virtual ReopenData reopener(const Inheritance& /*inheritance*/) const { return {}; }
  /// Checks and measures the training samples, once the others are held out.
  virtual void prepare(Data& training, std::optional<Data>& held_out,
                       const Inheritance& inheritance) = 0;
  /// False for data that --repeat does not apply to.
  virtual bool repeat(Data& data) = 0;

  virtual void describe(const char* title, const Data& data, bool is_held_out) = 0;
  /// Else it opens all data first.
  virtual bool describes_each_at_once() const { return false; }
  virtual void describe_training(Data& training, const std::optional<Data>& held_out) {
    describe("Training data: ", training, false);
    repeat_and_say(training);
    if (held_out) describe("Validation data: ", *held_out, true);
  }
  /// The last words on the data.
  virtual void advise(const Data& /*training*/, bool /*has_validation*/) {}
  virtual std::unique_ptr<TaskData> for_run(Data data) = 0;

  TaskSpec spec_;
  World& world_;
  Log& log_;
  Part part_;
  int threads_;
  std::string fingerprint_;  ///< Of all that it has opened.

 private:
  std::optional<Data> open_validation(const Data& training, Splitter& splitter) {
    if (spec_.data.validation.empty()) return std::nullopt;
    Data data = open(spec_.data.validation, Purpose::validation, training.descriptions());
    const std::vector<std::int64_t> copies = splitter.screen(population(data));
    world_.together([&] { data.leave_out(copies); });
    return data;
  }

  void repeat_and_say(Data& data) {
    if (spec_.data.repeat == 1 || !repeat(data)) return;
    log_.say("  With --repeat, that makes " + with_commas(data.size()) + ".");
  }
};

}  // namespace trainer
