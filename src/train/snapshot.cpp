#include "train/snapshot.h"

#include <algorithm>
#include <cmath>

namespace trainer {

Snapshot::Snapshot(const Job& job, const MemoryMap& map, const Names& slots)
    : job_(job), map_(map) {
  const auto zeros = [&](std::size_t bytes) {
    try {
      return std::vector<float>(bytes / sizeof(float));
    } catch (const std::bad_alloc&) {
      throw InputError("the host has no room for the model's " +
                           counted(job.model.parameter_count(), "parameter") + ".",
                       "Make the largest layers smaller, or run fewer ranks on each host.");
    }
  };
  parts_.push_back({"weights/", {Region::weights, 0}, zeros(map.layout().total_bytes())});
  for (std::size_t s = 0; s < slots.size(); ++s) {
    parts_.push_back(
        {"optimizer/" + slots[s] + "/", map.slot(s), zeros(map.layout().trainable_bytes())});
  }
}

/// Calls visit(name in a checkpoint, variable, values, is_weight).
template <class Visit>
void Snapshot::for_each_array(Visit visit) {
  const Variables& variables = job_.model.variables();
  for (Part& part : parts_) {
    const bool is_weight = part.location.region == Region::weights;
    for (std::size_t v = 0; v < variables.size(); ++v) {
      if (!is_weight && variables[v].role != Variable::Role::trainable) continue;
      const std::span values =
          std::span(part.values)
              .subspan(map_.layout().offset(v) / sizeof(float), element_count(variables[v].shape));
      visit(part.folder + variables[v].path, variables[v], values, is_weight);
    }
  }
}

void Snapshot::set_first_weights() {
  std::optional<CheckpointFile> file;
  if (!job_.weights.empty()) file.emplace(job_.weights);
  for_each_array([&](const std::string& name, const Variable& variable, std::span<float> values,
                     bool is_weight) {
    if (!is_weight) return;
    if (file) return file->read(name, variable.shape, values.data());
    variable.initializer.fill(values, variable.shape, job_.seed, variable.path);
  });
}

void Snapshot::load(const CheckpointFile& file) {
  for_each_array([&](const std::string& name, const Variable& variable, std::span<float> values,
                     bool) { file.read(name, variable.shape, values.data()); });
}

std::vector<CheckpointContents::Array> Snapshot::arrays() {
  std::vector<CheckpointContents::Array> all;
  for_each_array(
      [&](const std::string& name, const Variable& variable, std::span<float> values, bool) {
        // The gate sees gradients, not what a huge learning rate makes of them.
        if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
          throw RunError(in_quotes(name) + " has overflowed, so no checkpoint was written.",
                         "Lower --learning-rate.");
        }
        all.push_back({name, variable.shape, values.data()});
      });
  return all;
}

void Snapshot::distribute(Engine& engine) {
  for (Part& part : parts_) {
    engine.session().world().broadcast(std::as_writable_bytes(std::span(part.values)));
    engine.write(part.location, std::as_bytes(std::span(part.values)));
  }
}

void Snapshot::download(Engine& engine) {
  for (Part& part : parts_) {
    engine.read(part.location, std::as_writable_bytes(std::span(part.values)));
  }
}

}  // namespace trainer
