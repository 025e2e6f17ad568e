#include "graph/operations/matmul.h"

#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

TensorId with_last_axes_exchanged(Graph& graph, TensorId x) {
  const std::size_t last = graph.shape(x).size() - 1;
  return move_axis(graph, x, last, last - 1);
}

Shape followed_by(Shape leading, std::int64_t rows, std::int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

/// An operand of a product: matrices of `rows` by `columns`, as the product sees them.
struct Factor {
  Factor(Graph& graph, TensorId x, bool transposed) : tensor(x), is_transposed(transposed) {
    const Shape& shape = graph.shape(x);
    ensure(shape.size() >= 2, "a product's operand holds matrices");
    leading.assign(shape.begin(), shape.end() - 2);
    rows = shape[leading.size() + (transposed ? 1 : 0)];
    columns = shape[leading.size() + (transposed ? 0 : 1)];
    // Leaving the source's last axis last saves the copy, or else makes it one of whole rows.
    const std::optional<Transposed> earlier = as_transposed(graph, x);
    if (earlier && earlier->order[leading.size()] == leading.size() + 1) turn(graph);
  }

  /// Stores the same matrices the other way.
  void turn(Graph& graph) {
    tensor = with_last_axes_exchanged(graph, tensor);
    is_transposed = !is_transposed;
  }

  Shape stored(const Shape& batch) const {
    return is_transposed ? followed_by(batch, columns, rows) : followed_by(batch, rows, columns);
  }

  TensorId tensor;
  bool is_transposed;
  Shape leading;
  std::int64_t rows, columns;
};

/// All of a's rows, whatever axes they lie on, meet the one matrix b.
TensorId times_matrix(Graph& graph, TensorId a, const Factor& b) {
  TensorSpec result = graph.spec(a);
  ensure(result.channels() == b.rows, "a product's inner sizes agree");
  const Matmul operation{.m = element_count({result.shape.begin(), result.shape.end() - 1}),
                         .n = b.columns,
                         .k = b.rows,
                         .type = result.type,
                         .transpose_b = b.is_transposed};
  result.shape.back() = b.columns;
  return graph.add(operation, {a, cast(graph, b.tensor, result.type)}, result);
}

TensorId times_batch(Graph& graph, Factor a, Factor b) {
  ensure(a.columns == b.rows, "a product's inner sizes agree");
  const std::optional<Shape> whole = broadcast_shape(a.leading, b.leading);
  ensure(whole.has_value(), "a product's leading axes can be broadcast");
  Shape batch = whole.value_or(Shape{});
  const Shape result = followed_by(batch, a.rows, b.columns);
  for (Factor* x : {&a, &b}) {
    x->leading.insert(x->leading.begin(), batch.size() - x->leading.size(), 1);
  }

  // Adjacent matrices of a that meet the same one of b count as one with more rows.
  std::int64_t joined = 1;
  for (; !batch.empty() && b.leading.back() == 1; b.leading.pop_back()) {
    joined *= batch.back();
    batch.pop_back();
    a.leading.pop_back();
  }
  if (a.is_transposed && (b.is_transposed || joined != 1)) a.turn(graph);
  a.rows *= joined;

  const DataType type = graph.spec(a.tensor).type;
  const auto for_each_product = [&](const Factor& x) {
    const TensorId own = reshape(graph, cast(graph, x.tensor, type), x.stored(x.leading));
    return broadcast(graph, own, x.stored(batch));
  };
  const Matmul operation{a.rows,          b.columns,       a.columns,           type,
                         a.is_transposed, b.is_transposed, element_count(batch)};
  const TensorIds inputs{for_each_product(a), for_each_product(b)};
  return reshape(graph, graph.add(operation, inputs, {followed_by(batch, a.rows, b.columns), type}),
                 result);
}

}  // namespace

void Matmul::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  const TensorId a = backward.input(0);
  const TensorId b = backward.input(1);
  const TensorId dc = backward.gradient();
  const auto give = [&](std::size_t input, Matmul product, const TensorIds& operands) {
    product.batches = batches;
    backward.give(input, graph.add(product, operands, graph.spec(backward.input(input))));
  };
  if (transpose_b) {
    give(1, {n, k, m, type, true, false}, {dc, a});
  } else {
    give(1, {k, n, m, type, !transpose_a, false}, {a, dc});
  }
  if (transpose_a) {
    give(0, {k, m, n, type, false, true}, {b, dc});
  } else {
    give(0, {m, k, n, type, false, !transpose_b}, {dc, b});
  }
}

TensorId matmul(Graph& graph, TensorId a, TensorId b, Transposes transposes) {
  const Factor right(graph, b, transposes.b);
  if (graph.shape(a).size() == 1) return times_matrix(graph, a, right);
  const Factor left(graph, a, transposes.a);
  if (left.leading.empty() && !right.leading.empty()) {
    // A copy of a for each of b's matrices would outgrow the copies that this takes.
    const TensorId turned =
        matmul(graph, cast(graph, b, graph.spec(a).type), a, {!transposes.b, !transposes.a});
    return with_last_axes_exchanged(graph, turned);
  }
  if (!right.leading.empty() || (left.is_transposed && left.leading.empty())) {
    return times_batch(graph, left, right);
  }
  return times_matrix(graph, transposes.a ? with_last_axes_exchanged(graph, a) : a, right);
}

}  // namespace trainer
