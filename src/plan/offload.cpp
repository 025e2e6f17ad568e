#include "plan/offload.h"

#include <algorithm>
#include <map>

#include "graph/operations/step/transfer.h"
#include "plan/kept.h"

namespace trainer {
namespace {

std::vector<Kept> choose(const Graph& graph, double fraction, std::size_t lead) {
  std::vector<Kept> kept = kept_tensors(graph);
  std::size_t total = 0;
  for (const Kept& one : kept) total += one.bytes;
  const std::size_t count = kept.size();
  auto left = static_cast<std::ptrdiff_t>(fraction * static_cast<double>(total));
  std::vector<Kept> chosen;
  for (const Kept& one : kept) {
    const bool is_worth_it = 50 * one.bytes * count >= total;
    const std::size_t gone = std::max(one.last_forward_use, one.made + lead);
    if (left <= 0 || !is_worth_it || gone + lead + 1 >= one.first_backward_use) continue;
    left -= static_cast<std::ptrdiff_t>(one.bytes);
    chosen.push_back(one);
  }
  return chosen;
}

/// A tensor's way out and back.
struct Trip {
  TensorId original, on_host, fetched;
};

class Offloading {
 public:
  Offloading(const Graph& graph, const std::vector<Kept>& chosen, std::size_t lead)
      : graph_(graph), result_(graph.without_nodes()) {
    std::size_t offset = 0;
    for (const Kept& kept : chosen) {
      const TensorSpec& spec = graph.spec(kept.tensor);
      const Trip trip{kept.tensor, result_.source(spec, {{Region::host, offset}}),
                      result_.source(spec)};
      offset += aligned(kept.bytes);
      fetched_[kept.tensor] = trip.fetched;
      schedule(trip.original, trip.on_host, kept.made + 1,
               std::max(kept.last_forward_use, kept.made + lead) + 1);
      schedule(trip.on_host, trip.fetched, kept.first_backward_use - lead, kept.first_backward_use);
    }
  }

  Graph run() && {
    auto transfer = transfers_.begin();
    for (std::size_t n = 0; n < graph_.nodes().size(); ++n) {
      Node node = graph_.nodes()[n];
      for (; transfer != transfers_.end() && transfer->first == n; ++transfer) {
        transfer->second.is_backward = node.is_backward;
        result_.append(transfer->second);
      }
      for (TensorId& input : node.inputs) {
        if (node.is_backward) input = at_hand(input);
      }
      result_.append(std::move(node));
    }
    return std::move(result_);
  }

 private:
  void schedule(TensorId from, TensorId to, std::size_t start, std::size_t finish) {
    transfers_.insert({start, {Operation(StartTransfer{}), {from}, {to}}});
    transfers_.insert({finish, {Operation(FinishTransfer{}), {from, to}, {}}});
  }

  TensorId at_hand(TensorId tensor) {
    const auto fetched = fetched_.find(viewed_tensor(graph_, tensor));
    if (fetched == fetched_.end()) return tensor;
    if (fetched->first == tensor) return fetched->second;
    Node view = *graph_.producer(tensor);
    view.inputs = {fetched->second};
    view.outputs = {result_.source(graph_.spec(tensor))};
    view.is_backward = true;
    result_.append(view);
    return view.outputs[0];
  }

  const Graph& graph_;
  Graph result_;
  std::map<TensorId, TensorId> fetched_;
  std::multimap<std::size_t, Node> transfers_;  ///< By the node that they come before.
};

}  // namespace

Graph offload(const Graph& graph, double fraction, std::size_t lead) {
  return Offloading(graph, choose(graph, fraction, lead), lead).run();
}

}  // namespace trainer
