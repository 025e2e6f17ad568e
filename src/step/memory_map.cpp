#include "step/memory_map.h"

#include <algorithm>

namespace trainer {

MemoryMap::MemoryMap(const StepSpec& spec) : weights(spec.model.variables().size()) {
  const Variables& variables = spec.model.variables();
  std::vector<bool> is_placed(variables.size());
  const auto place = [&](std::size_t v) {
    is_placed[v] = true;
    weights[v] = {Region::weights, weight_bytes};
    weight_bytes += aligned(element_count(variables[v].shape) * sizeof(float));
  };

  Location state{Region::optimizer, 0};
  for (const ParameterGroup& given : spec.groups) {
    Group group{.variables = {given.variables.rbegin(), given.variables.rend()},
                .weights = {Region::weights, weight_bytes},
                .state = state};
    for (const std::size_t v : group.variables) {
      ensure(!is_placed.at(v), "a variable is in one group at most");
      group.offsets.push_back(group.bytes);
      place(v);
      group.bytes = weight_bytes - group.weights.offset;
    }
    state = group.slot(given.optimizer.slot_names().size());
    groups.push_back(std::move(group));
  }
  statistics = {Region::weights, weight_bytes};
  for (std::size_t v = variables.size(); v-- > 0;) {
    if (variables[v].role == Variable::Role::statistic) place(v);
  }
  statistics_bytes = weight_bytes - statistics.offset;
  for (std::size_t v = variables.size(); v-- > 0;) {
    if (!is_placed[v]) place(v);
  }

  Location status = kResults;
  for (const Phase& phase : spec.phases) {
    const std::size_t count = kernels::kRequestCount + phase.objective.total_count();
    const std::size_t bytes = aligned(count * sizeof(float));
    const Location tail{Region::gradients, groups.at(phase.group).bytes};
    phases.push_back({static_cast<std::int64_t>(count), tail, tail + bytes,
                      tail + bytes + statistics_bytes, status, status + kAlignment});
    status = status + kAlignment + bytes;
  }
}

std::vector<MemoryMap::Bucket> MemoryMap::Group::buckets(std::size_t extra_bytes) const {
  // A small first bucket gets the network going early; larger ones then use it well.
  constexpr std::size_t kFirstBytes = 1U << 20U;
  constexpr std::size_t kLargestBytes = 16U << 20U;

  std::vector<Bucket> all;
  std::size_t start = 0;
  std::size_t enough = kFirstBytes;
  for (const std::size_t offset : offsets) {
    if (offset - start < enough) continue;
    all.push_back({start, offset - start});
    start = offset;
    enough = std::min(2 * enough, kLargestBytes);
  }
  all.push_back({start, bytes + extra_bytes - start});
  return all;
}

}  // namespace trainer
