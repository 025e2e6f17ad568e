#include "tasks/detection/opening.h"

#include <fmt/format.h>

#include "data/column.h"
#include "data/loader/loader.h"
#include "data/mismatches.h"
#include "data/sources/digest.h"
#include "data/sources/files/path_pattern.h"
#include "tasks/data_needs.h"
#include "tasks/inheritance.h"
#include "tasks/opener.h"
#include "tasks/splitter.h"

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

/// Data that has been looked through.
struct Surveyed {
  Scenes scenes;
  std::vector<Count> counts;  ///< For each of the album's images.
  std::string fingerprint;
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

/// An image is the same sample with any annotations. The scenes must outlive the result.
Population population_of(const Scenes& scenes, const std::string& fingerprint) {
  const Album& album = scenes.album();
  const auto identify = [&album](std::int64_t index, Scratch& /*scratch*/) {
    const Path& file = album.photos[index].file;
    return identity_of(digest_of_file(file).value_or(0), file);
  };
  return {.source = &album.source,
          .source_size = std::ssize(album.photos),
          .selection = scenes.selection(),
          .fingerprint = fingerprint,
          .identify = identify,
          .name_of = [&album](std::int64_t index) { return album.photos[index].file.string(); },
          .threads = scenes.threads()};
}

/// The kept head's classes, unless the album has others for all of its units.
Descriptions classes_to_train(const Inheritance& inheritance, const Album& album, Log& log) {
  Descriptions kept = inheritance.kept();
  if (kept.targets.empty() || kept.targets[0].classes.size() != album.categories.size()) {
    return kept;
  }
  Names found;
  for (const Category& category : album.categories) found.push_back(category.name);
  if (found == Names{kNamelessCategory}) return kept;
  Names& classes = kept.targets[0].classes;
  classes = inheritance.classes_for(0, found, album.source.path, log);
  return kept;
}

class Opener {
 public:
  Opener(const Job& job, World& world, Log& log)
      : job_(job),
        world_(world),
        log_(log),
        part_(part_of(world, log)),
        threads_(loader_threads(job.data, world)) {}

  /// `trained` gives the model's classes, once the album is open.
  Surveyed open(const Path& path, Purpose purpose,
                const std::function<Descriptions(const Album&)>& trained) {
    std::optional<Scenes> scenes;
    world_.together([&] {
      Album album = open_album(path, options_for(path, purpose));
      const Descriptions classes = trained(album);
      scenes.emplace(job_, std::move(album), purpose, classes, threads_);
      const std::int64_t count = scenes->needs().classes;
      if (!job_.data.classes.is_null() && std::ssize(classes.targets[0].classes) != count) {
        job_.data.classes.refuse(fmt::format("{} names, without the background", count));
      }
    });
    require_same_data(std::to_string(scenes->digest()), world_);
    std::vector<Count> counts = survey(*scenes);
    const std::string_view bytes(reinterpret_cast<const char*>(counts.data()),
                                 counts.size() * sizeof(Count));
    const std::string own = fmt::format("{:016x}", stable_hash(bytes, scenes->digest()));
    fingerprint += own;
    return {*std::move(scenes), std::move(counts), own};
  }

  void introduce(const char* title, const Scenes& scenes, const std::vector<Count>& counts,
                 bool is_split_off = false) {
    const Selection& selection = scenes.selection();
    std::int64_t objects = 0, crowds = 0, empty = 0;
    for (std::int64_t sample = 0; sample < selection.size(); ++sample) {
      const Count& count = counts[selection[sample]];
      objects += static_cast<std::int64_t>(count.objects);
      crowds += static_cast<std::int64_t>(count.crowds);
      empty += count.objects == 0 ? 1 : 0;
    }
    const Source& source = scenes.album().source;
    std::string line = fmt::format("{}{} {} {}", title, counted(selection.size(), "image"),
                                   is_split_off ? "held out from" : "from", source.path.string());
    if (scenes.has_targets()) line += ", with " + counted(objects, "object");
    if (crowds > 0) line += " and " + counted(crowds, "crowd");
    if (scenes.has_targets() && empty > 0) line += "; " + with_commas(empty) + " without any";
    log_.say(line);
    if (scenes.has_targets() && objects == 0) log_.note("no image has an object to find.");
    if (is_split_off) return;
    for (const std::string& remark : source.remarks) log_.say("  " + remark);
    if (!job_.weights.empty() && scenes.probes().most * scenes.needs().rescale > 255) {
      log_.note(fmt::format(
          "the images hold values up to {:g}. If they have 16 bits and the weights have learnt "
          "from 8, pass --rescale 1/257.",
          scenes.probes().most));
    }
  }

  void require_scaled_once(const Scenes& scenes) {
    const ModelInput& input = job_.model.inputs()[0];
    if (!input.takes_raw_pixels || job_.continues_a_run()) return;
    world_.together([&] {
      require_raw_values(input.name, scenes.probes(), {.scale = job_.data.rescale});
      require_backbone_pixels(job_, input, scenes.probes());
    });
  }

  void report_crowded(const Scenes& scenes, const std::vector<Count>& counts) {
    const std::int64_t limit = scenes.needs().most_objects;
    std::int64_t crowded = 0, fullest = 0, most = 0;
    for (std::int64_t sample = 0; sample < scenes.selection().size(); ++sample) {
      const auto objects = static_cast<std::int64_t>(counts[scenes.selection()[sample]].objects);
      crowded += objects > limit ? 1 : 0;
      if (objects > most) std::tie(fullest, most) = std::pair(sample, objects);
    }
    if (crowded == 0) return;
    if (scenes.is_training() && !job_.model.description().any_layer(states_max_objects) &&
        !job_.continues_a_run()) {
      throw SharedError(InputError(
          fmt::format("{} has {} objects, but the losses take only {}. The rest would be learnt as "
                      "background.",
                      scenes.photo(fullest).file.string(), most, limit),
          fmt::format("Write 'max_objects: {}' in the MaskRCNN layer.", most)));
    }
    log_.note(fmt::format(
        "max_objects is {}, but {} {} more, up to {} in {}. The losses take only the largest, and "
        "the rest count as background; AP counts all. To keep them, write 'max_objects: {}'.",
        limit, counted(crowded, "image"), crowded == 1 ? "has" : "have", most,
        scenes.photo(fullest).file.string(), most));
  }

  std::string fingerprint;  ///< Of all that it has opened.

 private:
  SourceOptions options_for(const Path& path, Purpose purpose) const {
    SourceOptions options = source_options(job_.data, purpose);
    options.progress = part_.progress;
    options.target_count = job_.objective ? 1 : 0;
    const auto fall_back = [&](Names& names, const Names& trained_on) {
      std::error_code missing;
      if (names.empty() && trained_on.size() == 1 &&
          (PathPattern::is_pattern(trained_on[0]) ||
           std::filesystem::is_directory(path / trained_on[0], missing))) {
        names = trained_on;
      }
    };
    fall_back(options.inputs, job_.data.trained_inputs);
    fall_back(options.targets, job_.data.trained_targets);
    return options;
  }

  /// `cause` is set for a bad sample, if those are skipped.
  Count look_at(const Scenes& scenes, std::int64_t index, std::string& cause,
                Scratch& scratch) const {
    Objects objects;
    try {
      if (job_.data.skip_bad_samples || index == 0) {
        scenes.check(index, scratch);
      } else {
        File::open(scenes.photo(index).file);
        scenes.photo(index).is_labelled_as_stored();  // For its refusal.
      }
      if (scenes.has_targets()) objects = scenes.album().list_objects(index);
    } catch (const InputError& error) {
      if (!job_.data.skip_bad_samples) refuse_sample(error.what(), error.remedy());
      cause = error.what();
      return {.is_bad = 1};
    }
    // A class that the model lacks is a mistake in the job, not in a sample.
    scenes.classes().renumber(objects);
    return count_of(objects);
  }

  /// Bad samples are all found here, so the run is the one that it would be without them.
  std::vector<Count> survey(Scenes& scenes) {
    const std::int64_t total = scenes.selection().size(), first = part_.first(total);
    std::vector<Count> counts(total);
    Names mine(part_.end(total) - first);
    const auto look = [&](std::int64_t offset, Scratch& scratch) {
      counts[first + offset] = look_at(scenes, first + offset, mine[offset], scratch);
    };
    world_.together(
        [&] { scan(std::ssize(mine), threads_, look, std::bind_front(part_.progress, "images")); });
    world_.all_reduce({&counts[0].objects, counts.size() * sizeof(Count) / sizeof(double)});

    std::erase(mine, "");
    Names causes = scenes.album().source.skipped;
    for (const Names& found : world_.all_gather(mine)) {
      causes.insert(causes.end(), found.begin(), found.end());
    }
    std::vector<std::int64_t> bad;
    for (std::int64_t index = 0; index < total; ++index) {
      if (counts[index].is_bad > 0) bad.push_back(index);
    }
    if (std::ssize(bad) == total) {
      throw SharedError(InputError(fmt::format("every sample of {} is bad. The last: {}",
                                               scenes.album().source.path.string(), causes.back()),
                                   "Leave out --skip-bad-samples to see the remedy."));
    }
    scenes.leave_out(bad);
    report_skipped(causes, log_);
    return counts;
  }

  const Job& job_;
  World& world_;
  Log& log_;
  Part part_;
  int threads_;
};

}  // namespace

TrainingScenes open_training_scenes(const Job& job, World& world, Log& log) {
  const DataSettings& settings = job.data;
  Opener opener(job, world, log);
  const Inheritance inheritance(job, world);
  Surveyed all = opener.open(settings.path, Purpose::training, [&](const Album& album) {
    return classes_to_train(inheritance, album, log);
  });
  TrainingScenes data{all.scenes};
  Splitter splitter(job, world, log);
  if (const auto division = splitter.divide(population_of(all.scenes, all.fingerprint))) {
    data.validation = data.training.hold_out(*division);
  }
  opener.require_scaled_once(data.training);
  opener.introduce("Training data: ", data.training, all.counts);
  if (settings.repeat > 1) {
    log.say(fmt::format("  With --repeat, that makes {}.", with_commas(data.training.size())));
  }
  if (data.validation) opener.introduce("Validation data: ", *data.validation, all.counts, true);
  opener.report_crowded(all.scenes, all.counts);
  if (!settings.validation.empty()) {
    Surveyed other = opener.open(settings.validation, Purpose::validation,
                                 [&](const Album&) { return all.scenes.classes().to_save(); });
    other.scenes.leave_out(splitter.screen(population_of(other.scenes, other.fingerprint)));
    opener.introduce("Validation data: ", other.scenes, other.counts);
    opener.report_crowded(other.scenes, other.counts);
    data.validation = std::move(other.scenes);
  }
  for (const std::string& remark : splitter.remarks()) log.say("  " + remark);
  if (!data.validation && all.scenes.album().source.has_validation) {
    log.note("the data has a part for validation. To use it, add --validation " +
             shell_word(settings.path.string()));
  }
  data.fingerprint = opener.fingerprint;
  data.exposures = std::move(splitter).exposures();
  return data;
}

Scenes open_test_scenes(const Job& job, World& world, Log& log) {
  Opener opener(job, world, log);
  Surveyed data = opener.open(job.data.path, Purpose::testing, [&](const Album&) {
    return with_stated_classes(job.data.trained, job);
  });
  opener.introduce("Data: ", data.scenes, data.counts);
  opener.report_crowded(data.scenes, data.counts);
  return std::move(data.scenes);
}

}  // namespace trainer::detection
