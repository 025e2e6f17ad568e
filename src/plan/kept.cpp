#include "plan/kept.h"

namespace trainer {

TensorId viewed_tensor(const Graph& graph, TensorId tensor) {
  for (const Node* node = graph.producer(tensor);
       node && !node->is_backward && node->operation.traits().is_view;
       node = graph.producer(tensor)) {
    tensor = node->inputs[0];
  }
  return tensor;
}

std::vector<Kept> kept_tensors(const Graph& graph) {
  std::vector<Kept> results;
  std::vector<int> result_of(graph.tensor_count(), -1);
  for (std::size_t n = 0; n < graph.nodes().size(); ++n) {
    const Node& node = graph.nodes()[n];
    for (const TensorId input : node.inputs) {
      const int position = result_of[viewed_tensor(graph, input).index];
      if (position < 0) continue;
      Kept& result = results[position];
      if (!node.is_backward) result.last_forward_use = n;
      if (node.is_backward && result.first_backward_use == 0) result.first_backward_use = n;
    }
    if (node.is_backward || node.operation.traits().is_view) continue;
    for (const TensorId output : node.outputs) {
      if (graph.location(output)) continue;
      result_of[output.index] = static_cast<int>(results.size());
      results.push_back({output, graph.spec(output).bytes(), n, n});
    }
  }
  std::erase_if(results, [](const Kept& result) {
    return result.first_backward_use == 0 || result.bytes == 0;
  });
  return results;
}

}  // namespace trainer
