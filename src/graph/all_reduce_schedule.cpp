#include "graph/all_reduce_schedule.h"

#include <algorithm>

#include "graph/operations/matmul.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/reduction.h"
#include "graph/operations/step/collective.h"

namespace trainer {
namespace {

/// Nodes move only among those before the update, where no weight changes.
class AllReduceScheduler {
 public:
  explicit AllReduceScheduler(const Graph& graph)
      : result_(graph.without_nodes()), nodes_(graph.nodes().begin(), graph.nodes().end()) {}

  Graph run() && {
    for (std::size_t n = 0; n < nodes_.size() && !nodes_[n].operation.is<FinishBuckets>(); ++n) {
      if (nodes_[n].operation.is<AllReduce>()) n = merge_at(n);
    }
    std::size_t floor = 0;
    for (std::size_t n = 0; n < nodes_.size() && !nodes_[n].operation.is<FinishBuckets>(); ++n) {
      if (!nodes_[n].operation.is<AllReduce>()) continue;
      if (nodes_[n].is_backward) overlap(floor, n);
      floor = n + 1;
    }
    for (Node& node : nodes_) result_.append(std::move(node));
    return std::move(result_);
  }

 private:
  using Marks = std::vector<bool>;

  static bool any_marked(const TensorIds& tensors, const Marks& marks) {
    return std::ranges::any_of(tensors, [&](TensorId x) -> bool { return marks[x.index]; });
  }
  static void mark(const TensorIds& tensors, Marks& marks) {
    for (const TensorId x : tensors) marks[x.index] = true;
  }

  /// These tensors, and all that the nodes from `first` to `end` make them from.
  Marks ancestry(const TensorIds& tensors, std::size_t first, std::size_t end) const {
    Marks marks(result_.tensor_count());
    mark(tensors, marks);
    for (std::size_t n = end; n-- > first;) {
      if (any_marked(nodes_[n].outputs, marks)) mark(nodes_[n].inputs, marks);
    }
    return marks;
  }

  /// Brings the nodes that make marked tensors to the front, and returns where the others begin.
  std::size_t hoist(const Marks& marks, std::size_t first, std::size_t end) {
    const auto is_marked = [&](const Node& node) { return any_marked(node.outputs, marks); };
    return std::stable_partition(position(first), position(end), is_marked) - nodes_.begin();
  }

  /// The all-reduce at `first`, and the later ones that wait for no other.
  std::vector<std::size_t> independent_from(std::size_t first) const {
    const Node& leader = nodes_[first];
    const DataType type = result_.spec(leader.outputs[0]).type;
    Marks waiting(result_.tensor_count());
    std::vector<std::size_t> found;
    for (std::size_t n = first; n < nodes_.size() && nodes_[n].is_backward == leader.is_backward &&
                                !nodes_[n].operation.is<FinishBuckets>();
         ++n) {
      const Node& node = nodes_[n];
      const bool waits = any_marked(node.inputs, waiting), is_sum = node.operation.is<AllReduce>();
      if (is_sum && !waits && result_.spec(node.outputs[0]).type == type) found.push_back(n);
      if (is_sum || waits) mark(node.outputs, waiting);
    }
    return found;
  }

  /// Returns the position of the merged all-reduce.
  std::size_t merge_at(std::size_t first) {
    const std::vector<std::size_t> members = independent_from(first);
    if (members.size() == 1) return first;
    Node merged = nodes_[first];
    Node split{Operation(SplitSums{}), {}, {}, merged.layer, merged.is_backward};
    merged.inputs.clear();
    TensorSpec joined{{0}, result_.spec(merged.outputs[0]).type};
    for (const std::size_t n : members) {
      merged.inputs.push_back(nodes_[n].inputs[0]);
      split.outputs.push_back(nodes_[n].outputs[0]);
      joined.shape[0] += result_.spec(nodes_[n].outputs[0]).count();
    }
    split.inputs = merged.outputs = {result_.source(joined)};
    for (std::size_t m = members.size(); m-- > 0;) nodes_.erase(position(members[m]));
    const std::size_t end = members.back() + 1 - members.size();
    const std::size_t place = hoist(ancestry(merged.inputs, first, end), first, end);
    nodes_.insert(position(place), {std::move(merged), std::move(split)});
    return place;
  }

  /// Puts the last product that the all-reduce at `n` does not need behind it.
  void overlap(std::size_t floor, std::size_t n) {
    const Marks needed = ancestry(nodes_[n].outputs, floor, n + 1);
    for (std::size_t p = n; p-- > floor && nodes_[p].is_backward;) {
      if (nodes_[p].operation.is<Convolution, Matmul>() && !any_marked(nodes_[p].outputs, needed)) {
        hoist(needed, with_bias_gradient(floor, p), n + 1);
        return;
      }
    }
  }

  /// Where the gradients of the layer at `p` begin. Fusion joins the kernel's to the bias's.
  std::size_t with_bias_gradient(std::size_t floor, std::size_t p) const {
    for (std::size_t n = floor; n < p; ++n) {
      const Node& node = nodes_[n];
      if (node.is_backward && node.operation.is<Reduce>() &&
          node.inputs[0] == nodes_[p].inputs[1]) {
        return n;
      }
    }
    return p;
  }

  std::vector<Node>::iterator position(std::size_t n) {
    return nodes_.begin() + static_cast<std::ptrdiff_t>(n);
  }

  Graph result_;
  std::vector<Node> nodes_;
};

}  // namespace

Graph schedule_all_reduces(Graph graph) {
  graph.prune();
  return AllReduceScheduler(graph).run();
}

}  // namespace trainer
