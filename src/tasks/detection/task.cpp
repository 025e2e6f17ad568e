#include <fmt/format.h>

#include "data/column.h"
#include "data/loader/loader.h"
#include "data/mismatches.h"
#include "data/sources/digest.h"
#include "data/sources/files/path_pattern.h"
#include "tasks/data_needs.h"
#include "tasks/detection/results.h"
#include "tasks/detection/scoring.h"
#include "tasks/opener.h"

namespace trainer::detection {
namespace {

bool states_max_objects(const LayerDescription& layer) {
  return layer.settings.find("max_objects") != nullptr;
}

/// What a look at one image has shown. Doubles, to be summed over the ranks.
struct Count {
  double objects = 0, crowds = 0;
  double digest = 0;
  double is_bad = 0;
};

Count count_of(const Objects& objects) {
  std::uint64_t hash = 0;
  for (const Object& object : objects) {
    const Box& box = object.box;
    hash = stable_hash(fmt::format("{} {} {} {} {} {} {}", box.left, box.top, box.right, box.bottom,
                                   object.category, object.is_crowd, object.mask.area()),
                       hash);
  }
  const auto crowds = static_cast<double>(std::ranges::count(objects, true, &Object::is_crowd));
  return {static_cast<double>(objects.size()) - crowds, crowds, static_cast<double>(hash >> 12U)};
}

/// The kept head's classes, unless the dataset has others for all of its units.
Descriptions classes_to_train(const Inheritance& inheritance, const DetectionDataset& dataset,
                              Log& log) {
  Descriptions kept = inheritance.kept();
  if (kept.targets.empty() || kept.targets[0].classes.size() != dataset.categories.size()) {
    return kept;
  }
  Names found;
  for (const Category& category : dataset.categories) found.push_back(category.name);
  if (found == Names{kNamelessCategory}) return kept;
  Names& classes = kept.targets[0].classes;
  classes = inheritance.classes_for(0, found, dataset.source.path, log);
  return kept;
}

class DetectionData : public TaskData {
 public:
  DetectionData(const TaskSpec& spec, DetectionSamples samples)
      : objective_(spec.objective.value()), samples_(std::move(samples)) {}

  const Dataset& dataset() const override { return samples_; }
  Facts facts() const override {
    return {samples_.dataset().source.path, samples_.selection().size(), samples_.image(0).file,
            samples_.is_augmented(), samples_.descriptions()};
  }
  std::unique_ptr<Evaluator> new_evaluator() const override {
    return detection::new_evaluator(objective_, samples_);
  }

 private:
  const Objective& objective_;
  DetectionSamples samples_;
};

class DetectionOpener : public Opener<DetectionSamples> {
 public:
  using Opener::Opener;

 private:
  DetectionSamples open_training(const Inheritance& inheritance) override {
    return open_with(spec_.data.path, Purpose::training, [&](const DetectionDataset& dataset) {
      return classes_to_train(inheritance, dataset, log_);
    });
  }

  DetectionSamples open(const Path& path, Purpose purpose, const Descriptions& trained) override {
    return open_with(path, purpose, [&](const DetectionDataset&) { return trained; });
  }

  /// An image is the same sample with any annotations.
  Population population(const DetectionSamples& samples) const override {
    const DetectionDataset& dataset = samples.dataset();
    const auto identify = [&dataset](std::int64_t index, Scratch& /*scratch*/) {
      const Path& file = dataset.images[index].file;
      return identity_of(digest_of_file(file).value_or(0), file);
    };
    return {
        .source = &dataset.source,
        .source_size = std::ssize(dataset.images),
        .selection = samples.selection(),
        .fingerprint = last_fingerprint_,
        .identify = identify,
        .name_of = [&dataset](std::int64_t index) { return dataset.images[index].file.string(); },
        .threads = samples.threads()};
  }

  void prepare(DetectionSamples& training, std::optional<DetectionSamples>& /*held_out*/,
               const Inheritance& /*inheritance*/) override {
    const ModelInput& input = spec_.model.inputs()[0];
    if (!input.takes_raw_pixels || spec_.start.continues_a_run) return;
    world_.together([&] {
      require_raw_values(input.name, training.probes(), {.scale = spec_.data.rescale});
      require_backbone_pixels(spec_, input, training.probes());
    });
  }

  bool repeat(DetectionSamples& samples) override { return samples.is_training(); }

  void describe(const char* title, const DetectionSamples& samples, bool is_held_out) override {
    const Selection& selection = samples.selection();
    std::int64_t objects = 0, crowds = 0, empty = 0;
    for (std::int64_t sample = 0; sample < selection.size(); ++sample) {
      const Count& count = counts_[selection[sample]];
      objects += static_cast<std::int64_t>(count.objects);
      crowds += static_cast<std::int64_t>(count.crowds);
      empty += count.objects == 0 ? 1 : 0;
    }
    const Source& source = samples.dataset().source;
    std::string line = fmt::format("{}{} {} {}", title, counted(selection.size(), "image"),
                                   is_held_out ? "held out from" : "from", source.path.string());
    if (samples.has_targets()) line += ", with " + counted(objects, "object");
    if (crowds > 0) line += " and " + counted(crowds, "crowd");
    if (samples.has_targets() && empty > 0) line += "; " + with_commas(empty) + " without any";
    log_.say(line);
    if (samples.has_targets() && objects == 0) log_.note("no image has an object to find.");
    if (is_held_out) return;
    for (const std::string& remark : source.remarks) log_.say("  " + remark);
    if (!spec_.start.weights.empty() && samples.probes().most * samples.needs().rescale > 255) {
      log_.note(fmt::format(
          "the images hold values up to {:g}. If they have 16 bits and the weights have learnt "
          "from 8, pass --rescale 1/257.",
          samples.probes().most));
    }
    if (!samples.is_training()) report_crowded(samples);
  }

  /// It keeps only the counts of the data that it has opened last.
  bool describes_each_at_once() const override { return true; }

  void describe_training(DetectionSamples& training,
                         const std::optional<DetectionSamples>& held_out) override {
    Opener::describe_training(training, held_out);
    report_crowded(*last_);
  }

  std::unique_ptr<TaskData> for_run(DetectionSamples samples) override {
    return std::make_unique<DetectionData>(spec_, std::move(samples));
  }

  /// `trained` gives the model's classes, once the dataset is open.
  DetectionSamples open_with(const Path& path, Purpose purpose,
                             const std::function<Descriptions(const DetectionDataset&)>& trained) {
    world_.together([&] {
      DetectionDataset dataset = open_dataset(path, options_for(path, purpose));
      const Descriptions classes = trained(dataset);
      last_ =
          std::make_unique<DetectionSamples>(spec_, std::move(dataset), purpose, classes, threads_);
      const std::int64_t count = last_->needs().classes;
      if (!spec_.data.classes.is_null() && std::ssize(classes.targets[0].classes) != count) {
        spec_.data.classes.refuse(fmt::format("{} names, without the background", count));
      }
    });
    require_same_data(std::to_string(last_->digest()), world_);
    survey(*last_);
    const std::string_view bytes(reinterpret_cast<const char*>(counts_.data()),
                                 counts_.size() * sizeof(Count));
    last_fingerprint_ = fmt::format("{:016x}", stable_hash(bytes, last_->digest()));
    fingerprint_ += last_fingerprint_;
    return *last_;
  }

  void report_crowded(const DetectionSamples& samples) {
    const std::int64_t limit = samples.needs().most_objects;
    std::int64_t crowded = 0, fullest = 0, most = 0;
    for (std::int64_t sample = 0; sample < samples.selection().size(); ++sample) {
      const auto objects = static_cast<std::int64_t>(counts_[samples.selection()[sample]].objects);
      crowded += objects > limit ? 1 : 0;
      if (objects > most) std::tie(fullest, most) = std::pair(sample, objects);
    }
    if (crowded == 0) return;
    if (samples.is_training() && !spec_.model.description().any_layer(states_max_objects) &&
        !spec_.start.continues_a_run) {
      throw SharedError(InputError(
          fmt::format("{} has {} objects, but the losses take only {}. The rest would be learnt as "
                      "background.",
                      samples.image(fullest).file.string(), most, limit),
          fmt::format("Write 'max_objects: {}' in the MaskRCNN layer.", most)));
    }
    log_.note(fmt::format(
        "max_objects is {}, but {} {} more, up to {} in {}. The losses take only the largest, and "
        "the rest count as background; AP counts all. To keep them, write 'max_objects: {}'.",
        limit, counted(crowded, "image"), crowded == 1 ? "has" : "have", most,
        samples.image(fullest).file.string(), most));
  }

  SourceOptions options_for(const Path& path, Purpose purpose) const {
    SourceOptions options = source_options(spec_.data, purpose);
    options.progress = part_.progress;
    options.target_count = spec_.objective ? 1 : 0;
    const auto fall_back = [&](Names& names, const Names& trained_on) {
      std::error_code missing;
      if (names.empty() && trained_on.size() == 1 &&
          (PathPattern::is_pattern(trained_on[0]) ||
           std::filesystem::is_directory(path / trained_on[0], missing))) {
        names = trained_on;
      }
    };
    fall_back(options.inputs, spec_.data.trained_inputs);
    fall_back(options.targets, spec_.data.trained_targets);
    return options;
  }

  /// `cause` is set for a bad sample, if those are skipped.
  Count look_at(const DetectionSamples& samples, std::int64_t index, std::string& cause,
                Scratch& scratch) const {
    Objects objects;
    try {
      if (spec_.data.skip_bad_samples || index == 0) {
        samples.check(index, scratch);
      } else {
        File::open(samples.image(index).file);
        samples.image(index).is_labelled_as_stored();  // For its refusal.
      }
      if (samples.has_targets()) objects = samples.dataset().read_objects(index, std::nullopt);
    } catch (const InputError& error) {
      if (!spec_.data.skip_bad_samples) refuse_sample(error.what(), error.remedy());
      cause = error.what();
      return {.is_bad = 1};
    }
    // A class that the model lacks is a mistake in the job, not in a sample.
    samples.classes().renumber(objects);
    return count_of(objects);
  }

  void survey(DetectionSamples& samples) {
    const std::int64_t total = samples.selection().size(), first = part_.first(total);
    counts_.assign(total, {});
    std::vector<BadSample> mine(part_.end(total) - first);
    const auto look = [&](std::int64_t offset, Scratch& scratch) {
      mine[offset].sample = first + offset;
      counts_[first + offset] = look_at(samples, first + offset, mine[offset].cause, scratch);
    };
    world_.together(
        [&] { scan(std::ssize(mine), threads_, look, std::bind_front(part_.progress, "images")); });
    world_.all_reduce({&counts_[0].objects, counts_.size() * sizeof(Count) / sizeof(double)});
    std::erase_if(mine, [](const BadSample& one) { return one.cause.empty(); });
    samples.leave_out(gather_bad_samples(mine, samples.dataset().source, total, world_, log_));
  }

  // Of the data that was opened last.
  std::unique_ptr<DetectionSamples> last_;  ///< Before any split.
  std::vector<Count> counts_;               ///< For each of its dataset's images.
  std::string last_fingerprint_;
};

class InstanceSegmentation : public Task {
 public:
  explicit InstanceSegmentation(const TaskSpec& spec) : Task(spec), needs_(spec) {}

  std::vector<ScoreColumn> columns() const override {
    std::vector<ScoreColumn> all;
    all.reserve(kScoreNames.size());
    for (const char* name : kScoreNames) all.push_back({name, true});
    return all;
  }

  BatchLayout fields_without_data() const override { return needs_.fields(DataType::f32); }

  TrainingData open_training_data(World& world, Log& log) const override {
    return DetectionOpener(spec_, world, log).open_training_data();
  }

  std::unique_ptr<TaskData> open_test_data(World& world, Log& log) const override {
    return std::make_unique<DetectionData>(spec_,
                                           DetectionOpener(spec_, world, log).open_test_data());
  }

  void predict(const TrainedModel& model, const OutputSettings& out,
               Session& session) const override {
    World& world = session.world();
    const DetectionSamples samples = DetectionOpener(spec_, world, session.log()).open_test_data();
    std::unique_ptr<Results> results;
    world.on_root([&] { results = std::make_unique<Results>(out, spec_.data.path, samples); });
    std::int64_t sample = 0;
    Scratch scratch;
    const auto write = [&](const std::vector<Sample>& batch) {
      const std::array outputs{batch[0].values<float>().data(), batch[1].values<float>().data()};
      for (std::int64_t row = 0; row < batch[0].shape()[0]; ++row, ++sample) {
        results->add(sample, samples.detections_in(outputs, row, samples.size_of(sample, scratch)));
        world.waiter().tick();
      }
    };
    predict_batches(model, samples, spec_.data.path, needs_.outputs, session, write);
    world.on_root([&] {
      session.log().say(fmt::format("Wrote {} to {}", results->finish(), out.path.string()));
    });
  }

 private:
  Needs needs_;
};

}  // namespace
}  // namespace trainer::detection

std::unique_ptr<trainer::Task> trainer::instance_segmentation_task(const TaskSpec& spec) {
  return std::make_unique<detection::InstanceSegmentation>(spec);
}
