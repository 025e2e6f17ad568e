#include "graph/operations/reduction.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

int chunks_of(std::int64_t length) {
  return static_cast<int>(std::max<std::int64_t>(length - 1, 0) / kernels::ReduceChunks::kChunk +
                          1);
}

TensorId reduce_adjacent(Graph& graph, Reduction kind, TensorId x, const Axes& axes) {
  const AxisGroups groups = group_axes(graph.shape(x), axes.front(), axes.back() + 1);
  std::vector<TensorSpec> outputs{{graph.shape(x)}};
  for (const std::size_t axis : axes) outputs[0].shape[axis] = 1;
  for (int left = chunks_of(groups.length); left > 1; left = chunks_of(left)) {
    outputs.push_back({{groups.outer, left, groups.inner}});
  }
  const Reduce operation{kind, axes, static_cast<int>(groups.length),
                         static_cast<int>(groups.inner)};
  return graph.add_node(Operation(operation), {x}, outputs)[0];
}

}  // namespace

void Reduce::launch(const Operands& io, kernels::Launcher& launcher) const {
  const bool is_sum = kind == Reduction::sum;
  Operand from = io.in(0);
  for (int left = length, pass = 1;; ++pass) {
    const int chunks = chunks_of(left);
    const Operand to = io.out(chunks == 1 ? 0 : pass);
    launcher.map({to.count() / inner, inner},
                 kernels::ReduceChunks{from, to, is_sum, kernels::Divisor(chunks), left, inner});
    if (chunks == 1) return;
    from = to;
    left = chunks;
  }
}

void Reduce::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  const TensorId x = backward.input(0);
  if (kind == Reduction::sum) {
    return backward.give(0, broadcast(graph, backward.gradient(), graph.shape(x)));
  }
  // Equal peaks share the gradient, as in TensorFlow.
  const TensorId peaks = binary(graph, ScalarOp::equal, x, backward.output());
  const TensorId fraction = binary(graph, ScalarOp::divide, backward.gradient(),
                                   reduce(graph, Reduction::sum, peaks, axes));
  backward.give(0, multiply(graph, peaks, fraction));
}

TensorId reduce(Graph& graph, Reduction kind, TensorId x, const Axes& axes) {
  if (kind == Reduction::minimum) {
    return affine(graph, reduce(graph, Reduction::maximum, affine(graph, x, -1), axes), -1);
  }
  Axes adjacent;
  for (std::size_t axis = 0; axis <= graph.shape(x).size(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      if (graph.shape(x)[axis] != 1 || !adjacent.empty()) adjacent.push_back(axis);
    } else if (!adjacent.empty()) {
      x = reduce_adjacent(graph, kind, x, std::exchange(adjacent, {}));
    }
  }
  return cast(graph, x, DataType::f32);
}

TensorId mean(Graph& graph, TensorId x, const Axes& axes) {
  std::int64_t count = 1;
  for (const std::size_t axis : axes) count *= std::max<std::int64_t>(graph.shape(x)[axis], 1);
  return affine(graph, reduce(graph, Reduction::sum, x, axes), 1 / static_cast<float>(count));
}

TensorId argmax(Graph& graph, TensorId x, std::size_t axis) {
  const std::int64_t count = graph.shape(x)[axis];
  Shape along(graph.shape(x).size() - axis, 1);
  along[0] = count;
  // Counting down makes the first of the peaks the largest.
  const auto last = static_cast<float>(count - 1);
  const TensorId countdown = reshape(graph, affine(graph, iota(graph, count), -1, last), along);
  const TensorId values = cast(graph, stop_gradient(graph, x), DataType::f32);
  const TensorId peaks =
      binary(graph, ScalarOp::equal, values, reduce(graph, Reduction::maximum, values, {axis}));
  return affine(graph, reduce(graph, Reduction::maximum, multiply(graph, peaks, countdown), {axis}),
                -1, last);
}

TensorId cumulative_sum(Graph& graph, TensorId x, std::size_t axis) {
  const std::int64_t length = graph.shape(x)[axis];
  const Shape none(graph.shape(x).size());
  x = cast(graph, x, DataType::f32);
  for (Shape shift = none; (shift[axis] = std::max<std::int64_t>(2 * shift[axis], 1)) < length;) {
    x = add(graph, x, pad(graph, slice(graph, x, axis, 0, length - shift[axis]), shift, none));
  }
  return x;
}

TensorId sum_to(Graph& graph, TensorId x, const Shape& shape) {
  const Shape& whole = graph.shape(x);
  const std::size_t added = whole.size() - shape.size();
  Axes axes;
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshape(graph, axes.empty() ? x : reduce(graph, Reduction::sum, x, axes), shape);
}

}  // namespace trainer
