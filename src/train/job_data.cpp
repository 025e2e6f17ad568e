#include "train/job_data.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainer {
namespace {

TargetRule target_rule(const Job& job, const Objective& objective, Purpose purpose) {
  const TargetNeeds needs = objective.target_needs().front();
  TargetRule rule{.kind = static_cast<TargetRule::Kind>(needs.kind),
                  .output_shape = job.model.outputs()[0].shape,
                  .ignored_class = needs.ignored_class};
  if (purpose == Purpose::training) rule.class_weights = job.data.class_weights;
  return rule;
}

Dataset open_dataset(const Job& job, const Path& path, Purpose purpose, const World& world) {
  DataNeeds needs{.input_arrays = job.data.inputs,
                  .target_arrays = job.data.targets,
                  .rescale = job.data.rescale};
  for (const ModelInput& input : job.model.inputs()) {
    needs.inputs.push_back({input.name, input.shape});
  }
  if (job.objective) needs.targets = target_rule(job, *job.objective, purpose);
  const Source source = open_source(path, {purpose, job.data.cache_folder});
  const auto fall_back = [&](Names& names, const Names& trained_on) {
    const auto is_here = [&](const std::string& name) { return source.find(name) != nullptr; };
    if (names.empty() && std::ranges::all_of(trained_on, is_here)) names = trained_on;
  };
  fall_back(needs.input_arrays, job.data.trained_inputs);
  fall_back(needs.target_arrays, job.data.trained_targets);
  Dataset dataset(source, std::move(needs));
  dataset.check_targets(world.rank(), world.size());
  return dataset;
}

/// Hosts may hold different files under one path, and the ranks would then fall out of step.
void require_same_everywhere(World& world, const std::string& fingerprint) {
  const std::vector<Names> ranks = world.all_gather({fingerprint, world.host()});
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    if (ranks[rank][0] == ranks[0][0]) continue;
    throw SharedError(InputError(
        fmt::format("rank {} (host {}) reads other data than rank 0 (host {}).", rank,
                    ranks[rank][1], ranks[0][1]),
        "Give every host the same, whole files. Each rank picks its own share from them."));
  }
}

std::string describe(const Dataset& data) {
  return fmt::format("{} from {} ({})", counted(data.size(), "sample"), data.path().string(),
                     join(data.array_names()));
}

}  // namespace

TrainingData open_training_data(const Job& job, World& world, Log& log) {
  std::optional<TrainingData> data;
  world.together([&] {
    data = {open_dataset(job, job.data.path, Purpose::training, world)};
    data->fingerprint = data->training.fingerprint();
    if (!job.data.validation.empty()) {
      data->validation = open_dataset(job, job.data.validation, Purpose::testing, world);
      data->fingerprint += " " + data->validation->fingerprint();
    } else if (job.data.validation_share > 0) {
      data->validation =
          data->training.hold_out(job.data.validation_share, job.data.split, job.seed);
    }
  });
  require_same_everywhere(world, data->fingerprint);
  log.say("Training data: " + describe(data->training));
  if (data->validation) log.say("Validation data: " + describe(*data->validation));
  return std::move(*data);
}

Dataset open_test_data(const Job& job, World& world, Log& log) {
  std::optional<Dataset> data;
  std::string fingerprint;
  world.together([&] {
    data = open_dataset(job, job.data.path, Purpose::testing, world);
    fingerprint = data->fingerprint();
  });
  require_same_everywhere(world, fingerprint);
  log.say("Data: " + describe(*data));
  return std::move(*data);
}

}  // namespace trainer
