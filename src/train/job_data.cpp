#include "train/job_data.h"

#include <fmt/format.h>

#include "formats/yaml.h"

namespace trainer {
namespace {

TargetRule target_rule(const Job& job, const Objective& objective, Purpose purpose) {
  TargetRule rule{.output_shape = job.model.output_shape(),
                  .ignored_class = objective.ignored_class};
  if (objective.loss == LossKind::categorical_crossentropy) rule.kind = TargetRule::Kind::classes;
  if (objective.loss == LossKind::binary_crossentropy) rule.kind = TargetRule::Kind::probabilities;
  if (purpose == Purpose::training) rule.class_weights = job.data.class_weights;
  return rule;
}

Dataset open_dataset(const Job& job, const Path& path, Purpose purpose, const World& world) {
  DataNeeds needs{.input_arrays = job.data.inputs,
                  .target_arrays = job.data.targets,
                  .rescale = job.data.rescale};
  for (const ModelInput& input : job.model.inputs())
    needs.inputs.push_back({input.name, input.shape});
  if (job.objective) needs.targets = target_rule(job, *job.objective, purpose);
  Dataset dataset(open_source(path, {purpose, job.data.cache_folder}), std::move(needs));
  dataset.check_targets(world.rank(), world.size());
  return dataset;
}

/// Hosts may hold different files under one path, and the ranks would then fall out of step.
void require_same_everywhere(World& world, const Job& job, const std::string& fingerprint) {
  const std::string model = std::to_string(stable_hash(to_yaml(job.model.definition())));
  const std::vector<Names> ranks = world.all_gather({fingerprint, model, world.host()});
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    if (ranks[rank][0] == ranks[0][0] && ranks[rank][1] == ranks[0][1]) continue;
    throw SharedError(InputError(
        fmt::format("rank {} (host {}) reads {} than rank 0 (host {}).", rank, ranks[rank][2],
                    ranks[rank][0] == ranks[0][0] ? "another model" : "other data", ranks[0][2]),
        "Give every host the same, whole files. Each rank picks its own share from them."));
  }
}

std::string describe(const Dataset& data) {
  return fmt::format("{} from {}", counted(data.size(), "sample"), data.path().string());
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
  require_same_everywhere(world, job, data->fingerprint);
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
  require_same_everywhere(world, job, fingerprint);
  log.say("Data: " + describe(*data));
  return std::move(*data);
}

}  // namespace trainer
