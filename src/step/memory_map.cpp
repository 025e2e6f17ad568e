#include "step/memory_map.h"

#include <algorithm>

namespace trainer {
namespace {

/// Each holds a multiple of `unit` bytes. Unless `to_the_end`, the last variables are left to
/// travel with the tail.
std::vector<MemoryMap::Slice> buckets_of(const MemoryMap::Group& group, std::size_t unit,
                                         bool to_the_end) {
  // A small first bucket gets the network going early, and larger ones then use it well. The last
  // ones are small again, because no backward pass is left to hide them.
  constexpr std::size_t kSmallestBytes = 1U << 20U, kLargestBytes = 16U << 20U;

  std::vector<MemoryMap::Slice> all;
  std::size_t start = 0;
  const auto cut = [&](std::size_t offset) {
    const std::size_t end = offset / unit * unit;
    if (end > start) all.push_back({start, end - start});
    start = end;
  };
  std::size_t enough = kSmallestBytes;
  for (const std::size_t offset : group.offsets) {
    if (offset - start < std::clamp(group.bytes - offset, kSmallestBytes / 4, enough)) continue;
    cut(offset);
    enough = std::min(2 * enough, kLargestBytes);
  }
  if (to_the_end) cut(group.bytes);
  return all;
}

/// The few blocks that the ranks cannot share equally are updated by all.
std::vector<MemoryMap::Part> parts_for(const MemoryMap::Group& group, Shard shard) {
  std::vector<MemoryMap::Part> parts;
  std::size_t done = 0;
  for (std::size_t b = 0; shard.count > 1 && b < group.buckets.size(); ++b) {
    const MemoryMap::Slice whole = group.buckets[b];
    const std::size_t each = whole.bytes / shard.count;
    parts.push_back({whole, {whole.offset + shard.rank * each, each}, done / shard.count});
    done = whole.end();
  }
  const MemoryMap::Slice rest{done, group.bytes - done};
  if (rest.bytes > 0) parts.push_back({rest, rest, done / shard.count});
  return parts;
}

}  // namespace

MemoryMap::Slice MemoryMap::Slice::within(Slice other) const {
  const std::size_t first = std::max(offset, other.offset);
  return {first, std::max(first, std::min(end(), other.end())) - first};
}

MemoryMap::MemoryMap(const StepSpec& spec, Shard this_shard)
    : shard(this_shard), weights(spec.model.variables().size()) {
  const Variables& variables = spec.model.variables();
  const auto bytes_of = [&](std::size_t v) {
    return aligned(TensorSpec{variables[v].shape}.bytes());
  };
  std::vector<bool> is_placed(variables.size());
  const auto place_all = [&](const std::function<bool(std::size_t)>& is_meant) {
    for (std::size_t v = variables.size(); v-- > 0;) {
      if (is_placed[v] || !is_meant(v)) continue;
      is_placed[v] = true;
      weights[v] = {Region::weights, weight_bytes};
      weight_bytes += bytes_of(v);
    }
  };
  place_all([&](std::size_t v) {
    return std::ranges::any_of(spec.groups, [&](const ParameterGroup& g) { return g.holds(v); });
  });
  statistics = {Region::weights, weight_bytes};
  place_all([&](std::size_t v) { return variables[v].role == Variable::Role::statistic; });
  statistics_bytes = weight_bytes - statistics.offset;
  place_all([](std::size_t) { return true; });

  Location next{Region::optimizer, 0};
  for (const ParameterGroup& given : spec.groups) {
    Group& group = groups.emplace_back(
        Group{.variables = {given.variables.rbegin(), given.variables.rend()}, .state = next});
    if (!group.variables.empty()) group.weights = weights[group.variables[0]];
    for (const std::size_t v : group.variables) {
      ensure(weights[v].offset == group.weights.offset + group.bytes, "a group is in one piece");
      group.offsets.push_back(group.bytes);
      group.bytes += bytes_of(v);
    }
    group.buckets = buckets_of(group, shard.count * kAlignment,
                               shard.count > 1 || spec.gradient_type != DataType::f32);
    group.parts = parts_for(group, shard);
    next = group.averages() + (given.optimizer.averaging ? group.bytes : 0);
  }
  for (std::size_t g = 0; g < groups.size(); ++g) {
    for (std::size_t s = 0; s < spec.groups[g].optimizer.rule_slot_count(); ++s) {
      groups[g].slots.push_back(next);
      for (const Part& part : groups[g].parts) next = next + part.own.bytes;
    }
  }

  Location status = kResults;
  for (const Phase& phase : spec.phases) {
    const std::size_t count = kernels::kRequestCount + phase.objective.total_count();
    const std::size_t bytes = aligned(count * sizeof(float));
    const Location tail{Region::gradients, groups.at(phase.group).bytes};
    const Location counts = tail + bytes + statistics_bytes;
    phases.push_back({static_cast<std::int64_t>(count), tail, tail + bytes, counts, counts + bytes,
                      status, status + kAlignment});
    status = status + kAlignment + bytes;
  }
}

}  // namespace trainer
