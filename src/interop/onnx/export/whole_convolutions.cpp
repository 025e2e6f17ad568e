#include "interop/onnx/export/whole_convolutions.h"

#include <map>

#include "graph/inspection.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/convolution.h"
#include "graph/operations/shape.h"

namespace trainer::to_onnx {
namespace {

/// The convolution that made y, if its kernel is a slice.
const Node* partial_convolution(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  if (!node || !node->operation.as<Convolution>()) return nullptr;
  const Node* kernel = graph.producer(node->inputs[1]);
  return kernel && kernel->operation.is<ops::Slice>() ? node : nullptr;
}

}  // namespace

Graph with_whole_convolutions(const Graph& graph) {
  Graph result = graph.without_nodes();
  std::map<TensorIds, TensorId> concatenations;
  for (Node node : graph.nodes()) {
    if (!node.outputs.empty() && !channel_parts(graph, node.outputs[0]).empty()) {
      concatenations[node.inputs] = node.outputs[0];
    }
    const bool is_sum = applies(&node, ScalarOp::add) && node.inputs.size() == 2;
    const Node* first = is_sum ? partial_convolution(graph, node.inputs[0]) : nullptr;
    const Node* second = is_sum ? partial_convolution(graph, node.inputs[1]) : nullptr;
    if (first && second) {
      const TensorId x = concatenations.at({first->inputs[0], second->inputs[0]});
      Convolution whole = descriptor<Convolution>(*first);
      whole.in_channels = graph.spec(x).channels();
      node.operation = Operation(whole);
      node.inputs = {x, graph.producer(first->inputs[1])->inputs[0]};
    }
    result.append(std::move(node));
  }
  return result;
}

}  // namespace trainer::to_onnx
