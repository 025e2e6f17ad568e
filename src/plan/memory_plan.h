#pragma once

#include <array>
#include <vector>

#include "graph/graph.h"

namespace trainer {

/// One value for each Region.
template <class Value>
struct PerRegion {
  std::array<Value, kRegionCount> values{};

  Value& operator[](Region region) { return values[static_cast<std::size_t>(region)]; }
  const Value& operator[](Region region) const { return values[static_cast<std::size_t>(region)]; }
};

/// Where everything in one program lives. It is both the estimate and the real allocation.
struct MemoryPlan {
  std::vector<Location> tensors;
  std::vector<Location> workspaces;  ///< One for each node.
  PerRegion<std::size_t> bytes;
};

/// `workspace_bytes` has an entry for each node.
MemoryPlan plan_memory(const Graph& graph, const std::vector<std::size_t>& workspace_bytes);

/// What the tensors that have a location need of each region.
PerRegion<std::size_t> placed_bytes(const Graph& graph);

/// The most that the arena's tensors and workspaces hold at once: no plan can be smaller.
std::size_t live_bytes(const Graph& graph, const std::vector<std::size_t>& workspace_bytes);

/// All regions on the device, with an input region for each step in flight.
std::size_t device_bytes(const PerRegion<std::size_t>& bytes, std::size_t steps_in_flight);

}  // namespace trainer
