#include "graph/fusion/mutations.h"

#include <algorithm>

namespace trainer {
namespace {

struct PlacedBytes {
  TensorId tensor;
  std::size_t begin, end;
  std::size_t reach = 0;  ///< The furthest end so far.
};

/// For each region, in rising order of their beginnings.
std::vector<std::vector<PlacedBytes>> placed_tensors(const Graph& graph) {
  std::vector<std::vector<PlacedBytes>> regions(kRegionCount);
  for (int t = 0; t < graph.tensor_count(); ++t) {
    if (const std::optional<Location>& place = graph.location({t})) {
      regions[static_cast<std::size_t>(place->region)].push_back(
          {{t}, place->offset, place->offset + graph.spec({t}).bytes()});
    }
  }
  for (auto& region : regions) {
    std::ranges::sort(region, {}, &PlacedBytes::begin);
    std::size_t reach = 0;
    for (PlacedBytes& bytes : region) bytes.reach = reach = std::max(reach, bytes.end);
  }
  return regions;
}

TensorIds written_by(const Node& node) {
  if (node.operation.traits().is_view) return {};
  return node.operation.traits().has_effect ? node.inputs : node.outputs;
}

/// The tensors that share some bytes with this one. None, unless it has a location.
TensorIds overlapping(const Graph& graph, const std::vector<std::vector<PlacedBytes>>& regions,
                      TensorId tensor) {
  const std::optional<Location>& place = graph.location(graph.owner(tensor));
  if (!place) return {};
  TensorIds found;
  const std::vector<PlacedBytes>& region = regions[static_cast<std::size_t>(place->region)];
  const std::size_t end = place->offset + graph.spec(tensor).bytes();
  for (auto other = std::ranges::upper_bound(region, place->offset, {}, &PlacedBytes::reach);
       other != region.end() && other->begin < end; ++other) {
    if (other->end > place->offset) found.push_back(other->tensor);
  }
  return found;
}

}  // namespace

Mutations::Mutations(const Graph& graph) : changes_(graph.tensor_count()) {
  const auto regions = placed_tensors(graph);
  std::vector<bool> has_been_used(graph.tensor_count());
  int after_effects = 0;
  for (int time = 0; const Node& node : graph.nodes()) {
    const bool has_effect = node.operation.traits().has_effect;
    int earliest = after_effects;
    for (const TensorId written : written_by(node)) {
      for (const TensorId other : overlapping(graph, regions, written)) {
        if (other == written && !has_effect) continue;
        changes_[other.index].push_back(time);
        if (has_been_used[other.index]) earliest = time;
      }
    }
    for (const TensorId input : node.inputs) has_been_used[input.index] = true;
    for (const TensorId output : node.outputs) has_been_used[output.index] = true;
    earliest_.push_back(earliest);
    ++time;
    if (has_effect) after_effects = time;
  }
}

bool Mutations::is_unchanged(TensorId tensor, int time, int other_time) const {
  const std::vector<int>& changes = changes_[tensor.index];
  return std::ranges::lower_bound(changes, time) == std::ranges::lower_bound(changes, other_time);
}

}  // namespace trainer
