#include "plan/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "graph/fused_group.h"
#include "plan/arena.h"

namespace trainer {
namespace {

/// Tensors that are one piece of memory: views, and results computed in place. Each names the
/// tensor that owns the memory, and the owner holds the lifetime.
class Sharing {
 public:
  explicit Sharing(const Graph& graph)
      : graph_(graph),
        owner_(graph.tensor_count()),
        blocks_(graph.tensor_count()),
        taken_at_(graph.tensor_count(), SIZE_MAX) {
    std::iota(owner_.begin(), owner_.end(), 0);
    for (std::size_t n = 0; n < graph.nodes().size(); ++n) note_lifetimes(n);
    for (std::size_t n = 0; n < graph.nodes().size(); ++n) reuse_input(n);
  }

  TensorId owner(TensorId tensor) const {
    while (owner_[tensor.index] != tensor.index) tensor.index = owner_[tensor.index];
    return tensor;
  }

  /// One for each tensor. Those that need no memory of their own in the arena are empty.
  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  void note_lifetimes(std::size_t n) {
    const Node& node = graph_.nodes()[n];
    for (const TensorId input : node.inputs) {
      const TensorId held_by = owner(input);
      ensure(graph_.location(held_by) || blocks_[held_by.index].bytes == graph_.spec(input).bytes(),
             "every source has a location");
      blocks_[held_by.index].last = n;
    }
    if (node.operation.traits().is_view) {
      owner_[node.outputs[0].index] = owner(node.inputs[0]).index;
      return;
    }
    for (const TensorId output : node.outputs) {
      blocks_[output.index] = {graph_.location(output) ? 0 : graph_.spec(output).bytes(), n, n};
    }
  }

  void reuse_input(std::size_t n) {
    const Node& node = graph_.nodes()[n];
    if (!node.operation.traits().in_place) return;
    if (const auto* group = node.operation.as<FusedGroup>()) {
      for (std::size_t o = 0; o < node.outputs.size(); ++o) {
        if (group->outputs[o].axes != group->all_axes()) continue;
        for (const TensorId input : node.inputs) reuse(input, node.outputs[o], n);
      }
    } else if (!node.inputs.empty()) {
      reuse(node.inputs[0], node.outputs[0], n);
    }
  }

  void reuse(TensorId input, TensorId output, std::size_t n) {
    Block& old_value = blocks_[owner(input).index];
    Block& new_value = blocks_[output.index];
    if (old_value.last != n || old_value.bytes != new_value.bytes || new_value.bytes == 0 ||
        graph_.spec(input).count() != graph_.spec(output).count() ||
        taken_at_[owner(input).index] == n) {
      return;
    }
    taken_at_[owner(input).index] = n;
    old_value.last = new_value.last;
    new_value = {};
    owner_[output.index] = owner(input).index;
  }

  const Graph& graph_;
  std::vector<int> owner_;
  std::vector<Block> blocks_;
  std::vector<std::size_t> taken_at_;  ///< The last node whose output took over an owner's memory.
};

std::vector<Block> with_workspaces(std::vector<Block> blocks,
                                   const std::vector<std::size_t>& bytes) {
  for (std::size_t n = 0; n < bytes.size(); ++n) blocks.push_back({bytes[n], n, n});
  return blocks;
}

}  // namespace

MemoryPlan plan_memory(const Graph& graph, const std::vector<std::size_t>& workspace_bytes) {
  const Sharing sharing(graph);
  const std::vector<Block> blocks = with_workspaces(sharing.blocks(), workspace_bytes);
  const Arena arena = pack(blocks);

  MemoryPlan plan{.bytes = placed_bytes(graph)};
  plan.bytes[Region::arena] = arena.bytes;
  for (int t = 0; t < graph.tensor_count(); ++t) {
    const TensorId owner = sharing.owner({t});
    const std::optional<Location>& fixed = graph.location(owner);
    plan.tensors.push_back(fixed.value_or(Location{Region::arena, arena.offsets[owner.index]}));
  }
  for (std::size_t b = plan.tensors.size(); b < blocks.size(); ++b) {
    plan.workspaces.push_back({Region::arena, arena.offsets[b]});
  }
  return plan;
}

PerRegion<std::size_t> placed_bytes(const Graph& graph) {
  PerRegion<std::size_t> bytes;
  for (int t = 0; t < graph.tensor_count(); ++t) {
    const std::optional<Location>& place = graph.location({t});
    if (!place) continue;
    bytes[place->region] =
        std::max(bytes[place->region], aligned(place->offset + graph.spec({t}).bytes()));
  }
  return bytes;
}

std::size_t live_bytes(const Graph& graph, const std::vector<std::size_t>& workspace_bytes) {
  return most_live_bytes(with_workspaces(Sharing(graph).blocks(), workspace_bytes));
}

std::size_t device_bytes(const PerRegion<std::size_t>& bytes, std::size_t steps_in_flight) {
  return std::reduce(bytes.values.begin(), bytes.values.end()) - bytes[Region::host] +
         (steps_in_flight - 1) * bytes[Region::input];
}

}  // namespace trainer
