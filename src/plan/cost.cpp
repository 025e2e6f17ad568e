#include "plan/cost.h"

#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/neural/recurrent.h"

namespace trainer {
namespace {

double flops_of(std::initializer_list<std::int64_t> loops) {
  double count = 2;
  for (const std::int64_t length : loops) count *= static_cast<double>(length);
  return count;
}

}  // namespace

double flop_count(const Node& node) {
  if (const auto* p = node.operation.as<Convolution>()) {
    double count = flops_of({p->batch, p->in_channels / p->groups, p->out_channels});
    for (const WindowAxis& axis : p->window) {
      count *= static_cast<double>(axis.size * axis.output());
    }
    return count;
  }
  if (const auto* p = node.operation.as<Matmul>()) return flops_of({p->batches, p->m, p->n, p->k});
  if (const auto* p = node.operation.as<Recurrent>()) {
    return flops_of({p->batch, p->steps, p->features + p->units, p->gates() * p->units,
                     p->pass == Recurrent::Pass::backward ? 2 : 1});
  }
  if (const auto* p = node.operation.as<Attention>()) {
    // Backward makes the scores again, and has two products for each of forward's.
    const std::int64_t depth = p->pass == Attention::Pass::forward
                                   ? p->width + p->value_width
                                   : 3 * p->width + 2 * p->value_width;
    return flops_of({p->sequences(), p->heads, p->visible_pairs(), depth});
  }
  return 0;
}

double seconds_for(const Graph& graph, const Node& node, const Speeds& speeds) {
  if (node.operation.traits().is_view) return 0;
  std::size_t bytes = 0;
  for (const TensorId input : node.inputs) bytes += graph.spec(input).bytes();
  for (const TensorId output : node.outputs) bytes += graph.spec(output).bytes();
  return speeds.start_seconds + flop_count(node) / speeds.flops +
         static_cast<double>(bytes) / speeds.memory_bytes;
}

double seconds_for(const Graph& graph, const Speeds& speeds) {
  double seconds = 0;
  for (const Node& node : graph.nodes()) seconds += seconds_for(graph, node, speeds);
  return seconds;
}

}  // namespace trainer
