#include "plan/recompute.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/operations/step/repack.h"

namespace trainer {
namespace {

/// The forward node that could make a tensor again, or null.
const Node* repeatable_producer(const Graph& graph, TensorId tensor) {
  const Node* node = graph.producer(tensor);
  if (!node || node->is_backward || graph.location(tensor)) return nullptr;
  const Traits& traits = node->operation.traits();
  return traits.couples_samples || traits.has_effect ? nullptr : node;
}

class Recomputation {
 public:
  Recomputation(const Graph& graph, const TensorIds& dropped)
      : graph_(graph), result_(graph.without_nodes()), stands_for_(graph.tensor_count()) {
    for (const Kept& kept : kept_tensors(graph)) stands_for_[kept.tensor.index] = kept.tensor;
    for (const TensorId tensor : dropped) stands_for_[tensor.index] = {};
  }

  Graph run() && {
    for (Node node : graph_.nodes()) {
      for (TensorId& input : node.inputs) {
        if (node.is_backward) input = at_hand(input);
      }
      result_.append(std::move(node));
    }
    return std::move(result_);
  }

 private:
  TensorId at_hand(TensorId tensor) {
    const Node* producer = repeatable_producer(graph_, tensor);
    if (!producer) return tensor;
    if (stands_for_[tensor.index]) return stands_for_[tensor.index];
    Node again = narrowed_to(*producer, tensor);
    again.is_backward = true;
    for (TensorId& input : again.inputs) input = at_hand(input);
    for (TensorId& output : again.outputs) {
      const TensorId copy = result_.source(graph_.spec(output));
      if (!stands_for_[output.index]) stands_for_[output.index] = copy;
      output = copy;
    }
    result_.append(std::move(again));
    return stands_for_[tensor.index];
  }

  const Graph& graph_;
  Graph result_;
  TensorIds stands_for_;  ///< For each of forward's tensors, what backward reads in its place.
};

}  // namespace

RecomputeChoices::RecomputeChoices(const Graph& graph, const Speeds& speeds) {
  const std::vector<Kept> kept = kept_tensors(graph);
  std::size_t total = 0;
  for (const Kept& one : kept) total += one.bytes;
  std::set<TensorId> is_kept;
  std::map<TensorId, std::size_t> position;
  for (const Kept& one : kept) {
    is_kept.insert(one.tensor);
    const bool is_worth_it = 50 * one.bytes * kept.size() >= total;
    if (!is_worth_it || !repeatable_producer(graph, one.tensor)) continue;
    position[one.tensor] = all_.size();
    all_.push_back({one.tensor, one.bytes, 0, true});
  }

  neighbours_.resize(all_.size());
  for (std::size_t i = 0; i < all_.size(); ++i) {
    TensorIds waiting{all_[i].tensor};
    std::set<TensorId> seen;
    while (!waiting.empty()) {
      const Node node = narrowed_to(*graph.producer(waiting.back()), waiting.back());
      waiting.pop_back();
      if (!seen.insert(node.outputs[0]).second) continue;
      all_[i].seconds += seconds_for(graph, node, speeds);
      all_[i].is_cheap &= flop_count(node) == 0;
      for (const TensorId input : node.inputs) {
        if (!is_kept.contains(input) && repeatable_producer(graph, input)) waiting.push_back(input);
        if (!position.contains(input)) continue;
        neighbours_[i].push_back(position[input]);
        neighbours_[position[input]].push_back(i);
      }
    }
  }
}

std::size_t RecomputeChoices::droppable_bytes() const {
  std::size_t bytes = 0;
  for (const Droppable& one : all_) bytes += one.bytes;
  return bytes;
}

std::vector<Droppable> RecomputeChoices::order(std::size_t stretch_limit) const {
  std::vector<std::size_t> cheapest_first(all_.size());
  std::iota(cheapest_first.begin(), cheapest_first.end(), 0);
  // Each dropped tensor leads to the head of its stretch, which holds the stretch's bytes.
  std::vector<std::size_t> head = cheapest_first;
  std::vector<std::size_t> stretch_bytes(all_.size());
  const auto head_of = [&](std::size_t i) {
    while (head[i] != i) i = head[i] = head[head[i]];
    return i;
  };
  std::ranges::stable_sort(cheapest_first, {}, [&](std::size_t i) {
    return all_[i].seconds / static_cast<double>(all_[i].bytes);
  });

  std::vector<Droppable> chosen;
  for (const std::size_t i : cheapest_first) {
    std::set<std::size_t> joined;
    for (const std::size_t neighbour : neighbours_[i]) {
      if (stretch_bytes[neighbour] > 0) joined.insert(head_of(neighbour));
    }
    std::size_t bytes = all_[i].bytes;
    for (const std::size_t other : joined) bytes += stretch_bytes[other];
    if (bytes > stretch_limit && !joined.empty()) continue;
    for (const std::size_t other : joined) head[other] = i;
    stretch_bytes[i] = bytes;
    chosen.push_back(all_[i]);
  }
  return chosen;
}

Graph recompute(const Graph& graph, const TensorIds& dropped) {
  return Recomputation(graph, dropped).run();
}

}  // namespace trainer
