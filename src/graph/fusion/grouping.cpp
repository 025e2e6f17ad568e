// Decides which group computes each element-wise result and each reduction.
//
// A result is either inlined or anchored. An inlined one is computed anew by every group that reads
// it, and never stored. An anchored one is a member of one group, which stores it if anything else
// reads it. A group runs where its first member stood, so later members only ever move forward.

#include <algorithm>
#include <map>
#include <set>

#include "graph/fusion/group_builder.h"
#include "graph/fusion/mutations.h"
#include "graph/fusion/passes.h"
#include "graph/operations/reduction.h"

namespace trainer {
namespace {

/// Beyond these, computing a value again costs more than loading it.
constexpr std::size_t kMostRepeatedOps = 16, kMostRepeatedLoads = 8;
/// A pass over so few bytes costs less than its launch.
constexpr std::size_t kNegligibleBytes = 32U << 10U;
/// How many earlier groups a result may look at, which keeps the time linear.
constexpr int kMostCandidates = 16;
/// The rest is left for rounding the values that turn out to be stored.
constexpr std::size_t kMostPlannedSteps = FusedGroup::kMaxSteps * 2 / 3;

class Grouping {
 public:
  explicit Grouping(const Graph& graph)
      : graph_(graph), mutations_(graph), results_(graph.tensor_count()) {
    survey();
    for (const Node& node : graph.nodes()) {
      if (!is_fusible(graph, node)) continue;
      anchor_broadcasts(node);
      if (!try_to_inline(node)) anchor(node.outputs[0]);
    }
    inline_where_cheaper();
    // That has given some groups inputs in common.
    for (auto group = groups_.begin(); group != groups_.end();) {
      group = join_earlier(group->second, group->first) ? groups_.erase(group) : std::next(group);
    }
  }

  Graph result() const {
    std::set<TensorId> loaded;
    for (const auto& [time, group] : groups_) {
      loaded.insert(group.inputs.begin(), group.inputs.end());
    }
    const auto is_stored = [&](TensorId tensor) {
      return at(tensor).is_needed_in_memory || loaded.contains(tensor);
    };
    Graph fused = graph_.without_nodes();
    for (int time = 0; time < std::ssize(graph_.nodes()); ++time) {
      const Node& node = graph_.nodes()[time];
      if (!is_fusible(graph_, node)) fused.append(node);
      const auto found = groups_.find(time);
      if (found == groups_.end() || std::ranges::none_of(found->second.members, is_stored)) {
        continue;
      }
      const Group& group = found->second;
      BuiltGroup built =
          build_group(graph_,
                      {group.members, [&](TensorId tensor) { return has(group.inputs, tensor); },
                       is_stored, [](TensorId, const Node&) { return true; }})
              .value();
      fused.append({Operation(std::move(built.group)), built.inputs, built.outputs,
                    graph_.producer(group.members[0])->layer, node.is_backward});
    }
    fused.prune();
    return fused;
  }

 private:
  /// What is known of a tensor that owns its memory. Times are positions among the nodes.
  struct Result {
    int time = -1;
    std::set<int> readers;
    bool is_needed_in_memory = false;
    bool is_inlined = false;
    bool broadcasts = false;        ///< Computing it repeats an array, if it is inlined.
    std::optional<int> group;       ///< The time at which that runs.
    std::set<TensorId> ops, loads;  ///< What computing it takes, if it is inlined.
  };
  struct Group {
    TensorIds members, inputs;
    std::int64_t positions = 0;
  };

  static bool has(const TensorIds& all, TensorId one) { return std::ranges::count(all, one) > 0; }
  Result& at(TensorId tensor) { return results_[tensor.index]; }
  const Result& at(TensorId tensor) const { return results_[tensor.index]; }
  int ready_at(TensorId tensor) const { return at(tensor).group.value_or(at(tensor).time); }
  bool is_backward(int time) const { return graph_.nodes()[time].is_backward; }
  /// Whether nothing but fusible work lies between two times.
  bool are_close(int time, int other) const { return stretch_[time] == stretch_[other]; }

  template <class Tensors>
  std::size_t bytes_of(const Tensors& tensors) const {
    std::size_t bytes = 0;
    for (const TensorId tensor : tensors) bytes += graph_.spec(tensor).bytes();
    return bytes;
  }

  void survey() {
    int stretch = 0;
    for (int time = 0; const Node& node : graph_.nodes()) {
      const bool is_view = node.operation.traits().is_view;
      const bool is_opaque = !is_view && !is_fusible(graph_, node);
      if ((is_opaque && !node.inputs.empty()) ||
          is_backward(std::max(time - 1, 0)) != node.is_backward) {
        ++stretch;
      }
      stretch_.push_back(stretch);
      for (const TensorId output : node.outputs) {
        at(output).time = time;
        at(output).is_needed_in_memory = graph_.location(output).has_value();
      }
      for (const TensorId input : node.inputs) {
        if (!is_view) at(graph_.owner(input)).readers.insert(time);
        at(graph_.owner(input)).is_needed_in_memory |= is_opaque;
      }
      ++time;
    }
  }

  /// A group cannot broadcast a value that is made by a broadcast itself.
  void anchor_broadcasts(const Node& node) {
    const TensorId y = node.outputs[0];
    for (const TensorId view : node.inputs) {
      const TensorId input = graph_.owner(view);
      const std::int64_t count = graph_.spec(input).count();
      const bool is_repeated = count > 1 && count < graph_.spec(y).count();
      const bool broadcasts = at(input).is_inlined && at(input).broadcasts;
      if (is_repeated && broadcasts) anchor(input);
      at(y).broadcasts |= is_repeated || broadcasts;
    }
  }

  /// Inlines a value that reads no more than its own size, or whose one reader follows at once.
  bool try_to_inline(const Node& node) {
    const TensorId y = node.outputs[0];
    Result& result = at(y);
    if (result.is_needed_in_memory || node.operation.as<Reduce>()) return false;
    result.ops = {y};
    for (const TensorId view : node.inputs) {
      const TensorId input = graph_.owner(view);
      // Whatever it takes to compute a value that is broadcast, it is done far less often.
      if (!at(input).is_inlined || graph_.spec(input).count() < graph_.spec(y).count()) {
        result.loads.insert(input);
        continue;
      }
      result.ops.insert(at(input).ops.begin(), at(input).ops.end());
      result.loads.insert(at(input).loads.begin(), at(input).loads.end());
    }
    const std::size_t own_bytes = graph_.spec(y).bytes();
    const bool is_cheap =
        result.ops.size() <= kMostRepeatedOps && result.loads.size() <= kMostRepeatedLoads &&
        bytes_of(result.loads) <= std::max(own_bytes + own_bytes / 4, kNegligibleBytes);
    const bool is_passed_on =
        result.readers.size() == 1 && are_close(result.time, *result.readers.begin()) &&
        result.ops.size() <= 2 * kMostRepeatedOps && result.loads.size() <= 2 * kMostRepeatedLoads;
    return result.is_inlined = is_cheap || is_passed_on;
  }

  /// A group of these members that runs at that time, if there can be one.
  std::optional<Group> draft(const TensorIds& members, int time) const {
    const auto is_loaded = [&](TensorId tensor) {
      return !at(tensor).is_inlined && !has(members, tensor);
    };
    const auto is_unchanged = [&](TensorId tensor, const Node& reader) {
      return ready_at(tensor) < time &&
             mutations_.is_unchanged(tensor, time, at(reader.outputs[0]).time);
    };
    const std::optional<BuiltGroup> built = build_group(
        graph_,
        {members, is_loaded, [&](TensorId tensor) { return has(members, tensor); }, is_unchanged});
    if (!built || built->group.steps.size() > kMostPlannedSteps ||
        built->inputs.size() + members.size() > FusedGroup::kMaxArrays) {
      return std::nullopt;
    }
    return Group{members, built->inputs, element_count(built->group.domain)};
  }

  void anchor(TensorId y) {
    Result& result = at(y);
    result.is_inlined = false;
    std::optional<Group> alone = draft({y}, result.time);
    // What cannot be computed along with y is stored after all, the smallest first.
    TensorIds inputs;
    for (const TensorId view : graph_.producer(y)->inputs) inputs.push_back(graph_.owner(view));
    std::ranges::stable_sort(inputs, {},
                             [&](TensorId input) { return graph_.spec(input).count(); });
    for (const TensorId input : inputs) {
      if (alone || !at(input).is_inlined) continue;
      anchor(input);
      alone = draft({y}, result.time);
    }
    ensure(alone.has_value(), "one operation fits a group");
    if (join_earlier(*alone, result.time)) return;
    groups_[result.time] = std::move(*alone);
    result.group = result.time;
  }

  /// Whether joining saves a pass over memory, and keeps no large result alive for long.
  bool is_worth_joining(const Group& earlier, const Group& later, bool is_close) const {
    const auto is_small = [&](TensorId member) {
      return at(member).is_inlined || graph_.producer(member)->operation.as<Reduce>();
    };
    if (!is_close && !std::ranges::all_of(later.members, is_small)) return false;
    const auto is_shared = [&](TensorId input) {
      return has(earlier.members, input) ||
             (has(earlier.inputs, input) && graph_.spec(input).count() == later.positions);
    };
    return std::ranges::any_of(later.inputs, is_shared) ||
           (earlier.positions == later.positions && bytes_of(later.inputs) <= kNegligibleBytes);
  }

  bool join_earlier(const Group& later, int own_time) {
    const auto time_of = [&](TensorId member) { return at(member).time; };
    int earliest = 0;
    for (const TensorId member : later.members) {
      earliest = std::max(earliest, mutations_.earliest(time_of(member)));
    }
    for (const TensorId input : later.inputs) earliest = std::max(earliest, ready_at(input));
    auto candidate = std::make_reverse_iterator(groups_.lower_bound(own_time));
    for (int tries = 0; tries < kMostCandidates && candidate != groups_.rend();
         ++tries, ++candidate) {
      auto& [time, group] = *candidate;
      if (time < earliest || is_backward(time) != is_backward(own_time)) break;
      if (!is_worth_joining(group, later, are_close(time, own_time))) continue;
      TensorIds members;
      std::ranges::merge(group.members, later.members, std::back_inserter(members), {}, time_of,
                         time_of);
      if (std::optional<Group> joined = draft(members, time)) {
        group = std::move(*joined);
        for (const TensorId member : later.members) at(member).group = time;
        return true;
      }
    }
    return false;
  }

  /// Only now is it known what else a value's readers load. Often that is all they need to compute
  /// it again, as with the gradient that both passes of a batch norm read.
  void inline_where_cheaper() {
    std::map<TensorId, std::set<int>> loaders;
    for (const auto& [time, group] : groups_) {
      for (const TensorId input : group.inputs) loaders[input].insert(time);
    }
    for (const Node& node : graph_.nodes()) {
      if (!is_fusible(graph_, node) || node.operation.as<Reduce>()) continue;
      const TensorId y = node.outputs[0];
      if (!at(y).group || at(y).is_needed_in_memory || !loaders.contains(y)) continue;
      for (auto& [time, group] : drafts_that_inline(y, loaders[y])) {
        for (const TensorId input : group.inputs) loaders[input].insert(time);
        groups_[time] = std::move(group);
      }
    }
  }

  /// Marks y as inlined, unless that saves nothing. Its own group then no longer stores it.
  std::map<int, Group> drafts_that_inline(TensorId y, const std::set<int>& loaders) {
    at(y).is_inlined = true;
    std::map<int, Group> drafts;
    std::size_t before = graph_.spec(y).bytes(), after = 0;
    for (const int time : loaders) {
      const Group& old = groups_.at(time);
      std::optional<Group> group = draft(old.members, time);
      // Backward must not keep more of forward alive than it did.
      const bool keeps_more =
          group && is_backward(time) != is_backward(at(y).time) &&
          bytes_of(group->inputs) > bytes_of(old.inputs) + graph_.spec(y).bytes() / 4;
      if (!group || keeps_more) {
        after = SIZE_MAX;
        break;
      }
      before += bytes_of(old.inputs);
      after += bytes_of(group->inputs);
      drafts[time] = std::move(*group);
    }
    // A near tie is not worth the arithmetic.
    at(y).is_inlined = after <= before - graph_.spec(y).bytes() / 2;
    return at(y).is_inlined ? drafts : std::map<int, Group>{};
  }

  const Graph& graph_;
  Mutations mutations_;
  std::vector<Result> results_;
  std::vector<int> stretch_;  ///< For each node. Opaque nodes and the turn to backward end one.
  std::map<int, Group> groups_;
};

}  // namespace

Graph with_fused_groups(const Graph& graph) { return Grouping(graph).result(); }

}  // namespace trainer
