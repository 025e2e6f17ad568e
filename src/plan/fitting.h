#pragma once

// Makes one graph's arena smaller, without changing what it computes.

#include <functional>
#include <optional>

#include "graph/abilities.h"
#include "graph/fusion.h"
#include "plan/cost.h"
#include "plan/memory_plan.h"

namespace trainer {

enum class Use { if_needed, always, never };

struct Savings {
  Use small_workspaces = Use::if_needed;
  Use recompute = Use::if_needed;
  Use offload = Use::if_needed;

  Savings only_forced() const {
    const auto forced = [](Use use) { return use == Use::always ? use : Use::never; };
    return {forced(small_workspaces), forced(recompute), forced(offload)};
  }
  bool operator==(const Savings&) const = default;
};

/// What planning needs to know of a device, which need not be there.
struct Machine {
  bool is_gpu = false;
  Speeds speeds;
  std::size_t scratch_bytes = 0;  ///< What the back end holds beside the plan.
  std::function<std::size_t(const Graph&, const Node&)> workspace_bytes;
  FusionTarget fusion;
  Abilities abilities;

  /// A GPU takes the next batch while it computes. A CPU would gain nothing from that.
  std::size_t steps_in_flight() const { return is_gpu ? 2 : 1; }
};

struct Fitted {
  Graph graph;
  PerRegion<std::size_t> bytes;
  double seconds = 0;  ///< An estimate.
  bool has_small_workspaces = false;
  std::size_t recomputed_bytes = 0;
};

/// The quickest variant of a graph whose arena stays within the limit.
std::optional<Fitted> fit(const Graph& graph, std::size_t arena_limit, const Savings& savings,
                          const Machine& machine);
/// The same, or else the smallest variant.
Fitted fit_or_shrink(const Graph& graph, std::size_t arena_limit, const Savings& savings,
                     const Machine& machine);

/// One for each node of a pruned graph.
std::vector<std::size_t> workspaces_of(const Graph& graph, const Machine& machine);

}  // namespace trainer
