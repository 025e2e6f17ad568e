#include "checkpoint/snapshot.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "interop/script_arrays.h"

namespace trainer {
namespace {

/// With no early exit, so that the loop is vectorised.
bool all_finite(std::span<const float> values) {
  int others = 0;
  for (const float value : values) others |= static_cast<int>(!std::isfinite(value));
  return others == 0;
}

}  // namespace

Snapshot::Snapshot(const StepSpec& spec, bool with_slots) : spec_(spec), map_(spec) {
  ensure(spec.groups.size() == 1, "a checkpoint holds one parameter group");
  add_part("weights/", {Region::weights, 0}, map_.weight_bytes);
  const Names slots = with_slots ? spec.groups[0].optimizer.slot_names() : Names{};
  for (std::size_t s = 0; s < slots.size(); ++s) {
    add_part("optimizer/" + slots[s] + "/", map_.groups[0].slot(s), map_.groups[0].bytes);
  }
}

void Snapshot::add_part(std::string folder, Location location, std::size_t bytes) {
  auto* zeros = static_cast<float*>(std::calloc(bytes + 1, 1));
  if (!zeros) {
    throw InputError("the host has no room for the model's " +
                         counted(spec_.model.parameter_count(), "parameter") + ".",
                     "Make the largest layers smaller, or run fewer ranks on each host.");
  }
  parts_.push_back(
      {std::move(folder),
       location,
       {zeros, bytes / sizeof(float)},
       Buffer(reinterpret_cast<std::byte*>(zeros), [](std::byte* memory) { std::free(memory); })});
}

std::span<float> Snapshot::values_of(Part& part, std::size_t variable) const {
  return part.values.subspan(map_.weights[variable].offset / sizeof(float),
                             element_count(spec_.model.variables()[variable].shape));
}

/// Calls visit(name in a checkpoint, variable, values, is_weight).
template <class Visit>
void Snapshot::for_each_array(Visit visit) {
  const Variables& variables = spec_.model.variables();
  for (Part& part : parts_) {
    const bool is_weight = part.location.region == Region::weights;
    for (std::size_t v = 0; v < variables.size(); ++v) {
      const bool trains = spec_.groups[0].holds(v);
      if (!is_weight && !trains) continue;
      // With weight averaging, the averages are what a checkpoint gives as its model.
      const bool swaps =
          spec_.groups[0].optimizer.averaging && trains && (is_weight || &part == &parts_.back());
      const char* swapped = is_weight ? "optimizer/unaveraged/" : "weights/";
      visit((swaps ? swapped : part.folder) + variables[v].path, variables[v], values_of(part, v),
            is_weight);
    }
  }
}

void Snapshot::set_first_values(const FirstWeights& source, Log& log) {
  const auto weights = [&](std::size_t v) { return values_of(parts_[0], v); };
  set_first_weights(source, weights, log);
}

std::int64_t Snapshot::take_optimizer_state(const FirstWeights& source, Log& log) {
  const auto slot_values = [&](const std::string& slot, std::size_t v) {
    return values_of(*std::ranges::find(parts_, "optimizer/" + slot + "/", &Part::folder), v);
  };
  const Optimizer& optimizer = spec_.groups[0].optimizer;
  return read_optimizer_state(source, optimizer.rule, optimizer.slot_names(), slot_values, log);
}

void Snapshot::load(const CheckpointFile& file) {
  for_each_array([&](const std::string& name, const Variable& variable, std::span<float> values,
                     bool) { file.read(name, variable.shape, values.data()); });
}

/// "weights.safetensors", or "momentum.safetensors".
Path Snapshot::file_of(const Part& part, const Path& folder) {
  return folder / Path(part.folder).parent_path().filename().concat(".safetensors");
}

bool Snapshot::has(const Part& part, std::size_t variable) const {
  return part.location.region == Region::weights || spec_.groups[0].holds(variable);
}

void Snapshot::write_for_script(const Path& folder) {
  const Variables& variables = spec_.model.variables();
  for (Part& part : parts_) {
    std::vector<std::vector<float>> values;
    for (std::size_t v = 0; v < variables.size(); ++v) {
      std::vector<float>& array = values.emplace_back(element_count(variables[v].shape));
      if (has(part, v)) std::ranges::copy(values_of(part, v), array.begin());
    }
    trainer::write_for_script(file_of(part, folder), spec_.model, values);
  }
}

void Snapshot::read_from_script(const Path& folder) {
  Log silent(false);
  std::vector<float> unused;
  for (Part& part : parts_) {
    const auto buffers = [&](std::size_t v) {
      if (has(part, v)) return values_of(part, v);
      unused.resize(element_count(spec_.model.variables()[v].shape));
      return std::span(unused);
    };
    set_first_weights({file_of(part, folder), spec_.model, {}, 0}, buffers, silent);
  }
}

std::vector<CheckpointContents::Array> Snapshot::arrays() {
  std::vector<CheckpointContents::Array> all;
  for_each_array(
      [&](const std::string& name, const Variable& variable, std::span<float> values, bool) {
        // The finite check sees gradients, not what a huge learning rate makes of them.
        if (!all_finite(values)) {
          throw RunError(in_quotes(name) + " has overflowed, so no checkpoint was written.",
                         "Lower --learning-rate.");
        }
        all.push_back({name, variable.shape, values.data()});
      });
  return all;
}

void Snapshot::distribute(Engine& engine) {
  for (Part& part : parts_) {
    engine.session().world().broadcast(std::as_writable_bytes(part.values));
    engine.write(part.location, std::as_bytes(part.values));
    part.storage.reset();
  }
  parts_.clear();
}

std::size_t Snapshot::bytes() const {
  std::size_t total = 0;
  for (const Part& part : parts_) total += part.values.size_bytes();
  return total;
}

void Snapshot::download(Engine& engine) {
  for (Part& part : parts_) engine.read(part.location, std::as_writable_bytes(part.values));
}

void Snapshot::borrow(Engine& engine) {
  for (Part& part : parts_) {
    if (std::byte* in_place = engine.host_address(part.location)) {
      part.values = {reinterpret_cast<float*>(in_place), part.values.size()};
    } else {
      engine.read(part.location, std::as_writable_bytes(part.values));
    }
  }
}

}  // namespace trainer
