#include "plan/fitting.h"

#include <algorithm>
#include <map>
#include <span>

#include "graph/operations/neural/convolution.h"
#include "plan/offload.h"
#include "plan/recompute.h"

namespace trainer {
namespace {

/// One mix of the savings.
struct Variant {
  bool small_workspaces = false;
  std::span<const Droppable> dropped;
  double offload_fraction = 0;
  std::size_t offload_lead = 0;
  double seconds = 0;
};

Graph with_small_workspaces(const Graph& graph) {
  Graph result = graph.without_nodes();
  for (Node node : graph.nodes()) {
    if (const auto* convolution = node.operation.as<Convolution>()) {
      Convolution frugal = *convolution;
      frugal.small_workspace = true;
      node.operation = Operation(frugal);
    }
    result.append(std::move(node));
  }
  return result;
}

std::vector<bool> settings_for(Use use, bool helps) {
  if (use == Use::if_needed && helps) return {false, true};
  return {use == Use::always};
}

std::size_t bytes_of(std::span<const Droppable> dropped) {
  std::size_t bytes = 0;
  for (const Droppable& one : dropped) bytes += one.bytes;
  return bytes;
}

/// The variants do not depend on the limit. So the smallest one's size is a limit that works.
class Search {
 public:
  Search(const Graph& graph, const Savings& savings, const Machine& machine)
      : graph_(graph), machine_(machine), plain_seconds_(seconds_for(graph, machine.speeds)) {
    for (const Kept& kept : kept_tensors(graph)) kept_bytes_ += kept.bytes;
    if (savings.recompute != Use::never) list_orders(savings.recompute == Use::always);
    // On a CPU, the host's memory is the device's, and a routine has one size of workspace.
    for (const bool small : settings_for(savings.small_workspaces, machine.is_gpu)) {
      for (const bool offloads : settings_for(savings.offload, machine.is_gpu)) {
        list_variants({small}, savings, offloads);
      }
    }
    std::ranges::stable_sort(variants_, {}, &Variant::seconds);
  }

  std::optional<Fitted> quickest_within(std::size_t limit) const {
    for (const Variant& variant : variants_) {
      Graph graph = apply(variant);
      if (live_bytes(graph, {}) > limit) continue;
      Fitted fitted = measure(std::move(graph), variant);
      if (fitted.bytes[Region::arena] <= limit) return fitted;
    }
    return std::nullopt;
  }

  Fitted smallest() const {
    std::multimap<std::size_t, const Variant*> by_least;
    for (const Variant& variant : variants_) {
      by_least.emplace(live_bytes(apply(variant), {}), &variant);
    }
    std::optional<Fitted> best;
    for (const auto& [least, variant] : by_least) {
      if (best && least >= best->bytes[Region::arena]) break;
      Fitted fitted = measure(apply(*variant), *variant);
      if (best && fitted.bytes[Region::arena] >= best->bytes[Region::arena]) continue;
      best = std::move(fitted);
    }
    return std::move(*best);
  }

 private:
  /// From dropping nearly everything at once down to dropping no two neighbours.
  void list_orders(bool only_the_best) {
    const RecomputeChoices choices(graph_, machine_.speeds);
    for (const double parts : {2.0, 3.0, 4.5, 7.0, 11.0, 18.0, 32.0, 64.0, 1e18}) {
      std::vector<Droppable> order = choices.order(
          static_cast<std::size_t>(static_cast<double>(choices.droppable_bytes()) / parts));
      const bool is_new = orders_.empty() || bytes_of(order) != bytes_of(orders_.back());
      if (is_new) orders_.push_back(std::move(order));
    }
    if (!only_the_best) return;
    std::vector<Droppable> best = std::ranges::min(
        orders_, {}, [&](const auto& order) { return live_bytes(apply({.dropped = order}), {}); });
    orders_ = {std::move(best)};
  }

  void list_variants(Variant variant, const Savings& savings, bool offloads) {
    std::vector<std::span<const Droppable>> drops;
    if (savings.recompute != Use::always) drops.emplace_back();
    for (const std::span<const Droppable> order : orders_) {
      drops.push_back(order);
      if (savings.recompute == Use::always) continue;
      const auto cheap = std::ranges::find(order, false, &Droppable::is_cheap) - order.begin();
      if (cheap > 0 && order.data() == orders_.front().data()) drops.push_back(order.first(cheap));
      const std::size_t steps = offloads ? 0 : std::min<std::size_t>(order.size(), 8);
      for (std::size_t step = 1; step < steps; ++step) {
        drops.push_back(order.first(order.size() * step / steps));
      }
    }
    for (const std::span<const Droppable> dropped : drops) {
      variant.dropped = dropped;
      if (!offloads) {
        add(variant);
        continue;
      }
      const bool is_light = std::ranges::all_of(dropped, &Droppable::is_cheap);
      for (const double fraction : {0.25, 0.5, 0.75, 1.0}) {
        if (fraction < 1 && (!is_light || savings.offload == Use::always)) continue;
        add({variant.small_workspaces, dropped, fraction, kEasyLead});
      }
      add({variant.small_workspaces, dropped, 1, 1});
    }
  }

  void add(Variant variant) {
    constexpr double kSlowerAlgorithms = 1.1;
    variant.seconds = plain_seconds_ * (variant.small_workspaces ? kSlowerAlgorithms : 1);
    for (const Droppable& one : variant.dropped) variant.seconds += one.seconds;
    const double moved =
        variant.offload_fraction * static_cast<double>(kept_bytes_ - bytes_of(variant.dropped));
    const double copying = 2 * moved / machine_.speeds.link_bytes;
    // Copies hide behind the arithmetic only in part, and hardly at all without a lead.
    const double hidden = variant.offload_lead == kEasyLead ? 0.8 : 0.2;
    variant.seconds += copying - hidden * std::min(copying, variant.seconds);
    variants_.push_back(variant);
  }

  Graph apply(const Variant& variant) const {
    TensorIds dropped;
    for (const Droppable& one : variant.dropped) dropped.push_back(one.tensor);
    Graph graph = dropped.empty() ? graph_ : recompute(graph_, dropped);
    if (variant.offload_fraction > 0) {
      graph = offload(graph, variant.offload_fraction, variant.offload_lead);
    }
    if (variant.small_workspaces) graph = with_small_workspaces(graph);
    graph.prune();
    return graph;
  }

  Fitted measure(Graph graph, const Variant& variant) const {
    const MemoryPlan plan = plan_memory(graph, workspaces_of(graph, machine_));
    return {std::move(graph), plan.bytes, variant.seconds, variant.small_workspaces,
            bytes_of(variant.dropped)};
  }

  static constexpr std::size_t kEasyLead = 6;

  const Graph& graph_;
  const Machine& machine_;
  double plain_seconds_;
  std::size_t kept_bytes_ = 0;
  std::vector<std::vector<Droppable>> orders_;
  std::vector<Variant> variants_;
};

}  // namespace

std::vector<std::size_t> workspaces_of(const Graph& graph, const Machine& machine) {
  std::vector<std::size_t> bytes;
  for (const Node& node : graph.nodes()) bytes.push_back(machine.workspace_bytes(graph, node));
  return bytes;
}

std::optional<Fitted> fit(const Graph& graph, std::size_t arena_limit, const Savings& savings,
                          const Machine& machine) {
  // Most graphs fit as they are, and need no search.
  if (auto fitted = Search(graph, savings.only_forced(), machine).quickest_within(arena_limit)) {
    return fitted;
  }
  if (savings == savings.only_forced()) return std::nullopt;
  return Search(graph, savings, machine).quickest_within(arena_limit);
}

Fitted fit_or_shrink(const Graph& graph, std::size_t arena_limit, const Savings& savings,
                     const Machine& machine) {
  std::optional<Fitted> fitted =
      arena_limit > 0 ? fit(graph, arena_limit, savings, machine) : std::nullopt;
  return fitted ? std::move(*fitted) : Search(graph, savings, machine).smallest();
}

}  // namespace trainer
