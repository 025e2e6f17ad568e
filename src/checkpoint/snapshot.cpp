#include "checkpoint/snapshot.h"

#include <fmt/format.h>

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

SlotPlace place_of(const MemoryMap& map, std::size_t group, std::size_t slot, std::size_t v) {
  return {group, slot, map.weights[v].offset - map.groups[group].weights.offset};
}

struct StoredArray {
  std::string name;  ///< In a checkpoint.
  std::size_t variable;
  std::optional<SlotPlace> place;  ///< Nothing for a weight.
};

std::vector<StoredArray> stored_arrays(const StepSpec& spec) {
  const MemoryMap map(spec);
  const Variables& variables = spec.model.variables();
  std::vector<StoredArray> all;
  for (std::size_t v = 0; v < variables.size(); ++v) {
    all.push_back({"weights/" + variables[v].path, v});
  }
  for (std::size_t g = 0; g < spec.groups.size(); ++g) {
    const Optimizer& optimizer = spec.groups[g].optimizer;
    const std::string folder = g == 0 ? "optimizer" : fmt::format("optimizer_{}", g + 1);
    const Names names = optimizer.slot_names();
    for (std::size_t s = 0; s < names.size(); ++s) {
      const bool is_average = s == optimizer.rule_slot_count();
      for (const std::size_t v : spec.groups[g].variables) {
        all.push_back({join({folder, is_average ? "unaveraged" : names[s], variables[v].path}, "/"),
                       v, place_of(map, g, s, v)});
        // With weight averaging, the averages are what a checkpoint gives as its model.
        if (is_average) std::swap(all.back().name, all[v].name);
      }
    }
  }
  return all;
}

}  // namespace

Snapshot::Snapshot(const StepSpec& spec, bool with_slots) : spec_(spec), map_(spec) {
  add_part("weights", std::nullopt, map_.weight_bytes);
  for (std::size_t g = 0; with_slots && g < spec.groups.size(); ++g) {
    const Names names = spec.groups[g].optimizer.slot_names();
    for (std::size_t s = 0; s < names.size(); ++s) {
      add_part(names[s], SlotPlace{g, s}, map_.groups[g].bytes);
    }
  }
}

void Snapshot::add_part(std::string name, std::optional<SlotPlace> slot, std::size_t bytes) {
  auto* zeros = static_cast<float*>(std::calloc(bytes + 1, 1));
  if (!zeros) {
    throw InputError("the host has no room for the model's " +
                         counted(spec_.model.parameter_count(), "parameter") + ".",
                     "Make the largest layers smaller, or run fewer ranks on each host.");
  }
  parts_.push_back(
      {std::move(name),
       slot,
       {zeros, bytes / sizeof(float)},
       Buffer(reinterpret_cast<std::byte*>(zeros), [](std::byte* memory) { std::free(memory); })});
}

std::span<float> Snapshot::values_of(const Part& part, std::size_t variable) const {
  const std::size_t offset = part.slot ? place_of(map_, part.slot->group, 0, variable).offset
                                       : map_.weights[variable].offset;
  return part.values.subspan(offset / sizeof(float),
                             element_count(spec_.model.variables()[variable].shape));
}

bool Snapshot::has(const Part& part, std::size_t variable) const {
  return !part.slot || spec_.groups[part.slot->group].holds(variable);
}

void Snapshot::set_first_values(const FirstWeights& source, Log& log) {
  const auto weights = [&](std::size_t v) { return values_of(parts_[0], v); };
  set_first_weights(source, weights, log);
}

void Snapshot::load_weights(const CheckpointFile& file) {
  for (const auto& [name, v, place] : stored_arrays(spec_)) {
    if (!place) file.read(name, spec_.model.variables()[v].shape, values_of(parts_[0], v).data());
  }
}

void Snapshot::write_for_script(const Path& folder) {
  const Variables& variables = spec_.model.variables();
  for (const Part& part : parts_) {
    std::vector<std::vector<float>> values;
    for (std::size_t v = 0; v < variables.size(); ++v) {
      std::vector<float>& array = values.emplace_back(element_count(variables[v].shape));
      if (has(part, v)) std::ranges::copy(values_of(part, v), array.begin());
    }
    trainer::write_for_script(folder / (part.name + ".safetensors"), spec_.model, values);
  }
}

void Snapshot::read_from_script(const Path& folder) {
  Log silent(false);
  std::vector<float> unused;
  for (const Part& part : parts_) {
    const auto buffers = [&](std::size_t v) {
      if (has(part, v)) return values_of(part, v);
      unused.resize(element_count(spec_.model.variables()[v].shape));
      return std::span(unused);
    };
    set_first_weights({folder / (part.name + ".safetensors"), spec_.model, {}, 0}, buffers, silent);
  }
}

std::vector<CheckpointContents::Array> Snapshot::arrays(Slots* slots) {
  const auto buffer = std::make_shared<std::vector<float>>();
  std::vector<CheckpointContents::Array> all;
  for (const StoredArray& array : stored_arrays(spec_)) {
    const auto copy = std::ranges::find_if(parts_, [&](const Part& part) {
      return !array.place || (part.slot && part.slot->group == array.place->group &&
                              part.slot->slot == array.place->slot);
    });
    const float* held = copy == parts_.end() ? nullptr : values_of(*copy, array.variable).data();
    const auto fetch = [=](std::int64_t first, std::int64_t count) {
      if (!held) {
        buffer->resize(count);
        slots->read(array.place.value() + first * sizeof(float), *buffer);
      }
      const float* values = held ? held + first : buffer->data();
      // The finite check sees gradients, not what a huge learning rate makes of them.
      if (all_finite({values, values + count})) return values;
      throw RunError(in_quotes(array.name) + " has overflowed, so no checkpoint was written.",
                     "Lower --learning-rate.");
    };
    all.push_back({array.name, spec_.model.variables()[array.variable].shape, fetch});
  }
  return all;
}

void Snapshot::distribute(Engine& engine, const MemoryMap& map) {
  constexpr std::size_t kBytesAtOnce = 8U << 20U;
  World& world = engine.session().world();
  const std::span<std::byte> weights = std::as_writable_bytes(parts_[0].values);
  for (std::size_t at = 0; at < weights.size(); at += kBytesAtOnce) {
    // The other ranks touch only the first pages of their copies.
    const std::span<std::byte> piece =
        weights.subspan(world.is_root() ? at : 0, std::min(kBytesAtOnce, weights.size() - at));
    world.broadcast(piece);
    engine.write({Region::weights, at}, piece);
  }
  for (const Part& part : parts_) {
    if (part.slot) Slots(engine, map).write(*part.slot, part.values);
  }
  parts_.clear();
}

std::size_t Snapshot::bytes() const {
  std::size_t total = 0;
  for (const Part& part : parts_) total += part.values.size_bytes();
  return total;
}

void Snapshot::take(Engine& engine, const MemoryMap& map, bool may_borrow) {
  constexpr Location kWeights{Region::weights, 0};
  Slots slots(engine, map);
  for (Part& part : parts_) {
    std::byte* in_place =
        part.slot ? slots.host_address(*part.slot) : engine.host_address(kWeights);
    if (in_place && may_borrow) {
      part.values = {reinterpret_cast<float*>(in_place), part.values.size()};
    } else if (part.slot) {
      slots.read(*part.slot, part.values);
    } else {
      engine.read(kWeights, std::as_writable_bytes(part.values));
    }
  }
}

void load_slots(const CheckpointFile& file, const StepSpec& spec, Slots& slots) {
  for (const StoredArray& array : stored_arrays(spec)) {
    if (!array.place) continue;
    file.read(array.name, spec.model.variables()[array.variable].shape,
              [&](std::int64_t first, std::span<float> values) {
                slots.write(array.place.value() + first * sizeof(float), values);
              });
  }
}

std::int64_t load_slots(const FirstWeights& source, const StepSpec& spec, Slots& slots, Log& log) {
  const MemoryMap map(spec);
  const Optimizer& optimizer = spec.groups[0].optimizer;
  const Names names = optimizer.slot_names();
  const auto take = [&](const std::string& slot, std::size_t v, std::span<float> values) {
    if (!spec.groups[0].holds(v)) return;
    slots.write(place_of(map, 0, std::ranges::find(names, slot) - names.begin(), v), values);
  };
  return read_optimizer_state(source, optimizer.rule, names, take, log);
}

}  // namespace trainer
