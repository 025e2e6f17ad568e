#include "graph/operations/matmul.h"

#include "graph/backward.h"
#include "graph/operations/elementwise.h"

namespace trainer {

void Matmul::differentiate(Backward& backward) const {
  ensure(!transpose_a && !transpose_b, "only a plain product has a gradient");
  Graph& graph = backward.graph();
  const TensorId a = backward.input(0);
  const TensorId b = backward.input(1);
  const TensorId dc = backward.gradient();
  const Matmul for_b{.m = k, .n = n, .k = m, .type = type, .transpose_a = true};
  const Matmul for_a{.m = m, .n = k, .k = n, .type = type, .transpose_b = true};
  backward.give(1, graph.add(for_b, {a, dc}, graph.spec(b)));
  backward.give(0, graph.add(for_a, {dc, b}, graph.spec(a)));
}

TensorId matmul(Graph& graph, TensorId x, TensorId w) {
  TensorSpec result = graph.spec(x);
  const std::int64_t k = result.channels();
  ensure(graph.shape(w).size() == 2 && graph.shape(w)[0] == k, "a product's inner sizes agree");
  const Matmul operation{
      .m = result.count() / k, .n = graph.shape(w)[1], .k = k, .type = result.type};
  result.shape.back() = operation.n;
  return graph.add(operation, {x, cast(graph, w, result.type)}, result);
}

}  // namespace trainer
