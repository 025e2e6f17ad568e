#include "graph/operations/rearrange.h"

#include <algorithm>
#include <numeric>

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "graph/operations/strides.h"

namespace trainer {
namespace {

kernels::CopyStrided copy_by(const StridedLaunch& walk, kernels::Values from, kernels::Values to) {
  return {walk.axes(), walk.array(0, from), walk.array(1, to)};
}

StridedLaunch into_dense(const Shape& shape, const Strides& from) {
  return {shape, {from, Strides::dense(shape)}};
}

Strides box_in(const Shape& whole, const Shape& begin) {
  Strides strides = Strides::dense(whole);
  strides.offset =
      std::inner_product(begin.begin(), begin.end(), strides.steps.begin(), std::int64_t{0});
  return strides;
}

/// Boxes that cover all of `whole` but the box of size `inner` at `before`.
std::vector<StridedLaunch> margins_of(const Shape& whole, const Shape& before, const Shape& inner) {
  std::vector<StridedLaunch> margins;
  Shape begin(whole.size(), 0);
  Shape sizes = whole;
  for (std::size_t a = 0; a < whole.size(); ++a) {
    const auto add_margin = [&](std::int64_t first, std::int64_t end) {
      begin[a] = first;
      sizes[a] = end - first;
      const Strides box = box_in(whole, begin);
      if (first < end) margins.emplace_back(sizes, std::vector{box, box});
    };
    add_margin(0, before[a]);
    add_margin(before[a] + inner[a], whole[a]);
    begin[a] = before[a];
    sizes[a] = inner[a];
  }
  return margins;
}

}  // namespace

namespace ops {

struct StridedCopy {
  StridedLaunch walk;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(walk.extent(), copy_by(walk, io.in(0), io.out()));
  }
};

struct Transpose : StridedCopy {
  static constexpr Traits kTraits{.name = "transpose"};
  Axes order;

  void differentiate(Backward& backward) const {
    Axes inverse(order.size());
    for (std::size_t a = 0; a < order.size(); ++a) inverse[order[a]] = a;
    backward.give(0, transpose(backward.graph(), backward.gradient(), inverse));
  }
};

struct Slice : StridedCopy {
  static constexpr Traits kTraits{.name = "slice"};
  Shape begin;

  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    Shape after = graph.shape(backward.input(0));
    for (std::size_t a = 0; a < after.size(); ++a) {
      after[a] -= begin[a] + graph.shape(backward.output())[a];
    }
    backward.give(0, pad(graph, backward.gradient(), begin, after));
  }
};

struct Pad {
  static constexpr Traits kTraits{.name = "pad"};
  StridedLaunch walk;
  Shape before;
  std::vector<StridedLaunch> margins;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    std::vector<kernels::Copy> copies{{walk.extent(), copy_by(walk, io.in(0), io.out())}};
    for (const StridedLaunch& margin : margins) {
      copies.push_back({margin.extent(), copy_by(margin, {}, io.out())});
    }
    launcher.copy_all(copies);
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(0, slice(graph, backward.gradient(), before, graph.shape(backward.input(0))));
  }
};

struct Reverse : StridedCopy {
  static constexpr Traits kTraits{.name = "reverse"};
  std::size_t axis;

  void differentiate(Backward& backward) const {
    backward.give(0, reverse(backward.graph(), backward.gradient(), axis));
  }
};

struct Broadcast {
  static constexpr Traits kTraits{.name = "broadcast"};

  static void define(Graph& graph, Node& node) {
    make_elementwise(graph, node, ScalarOp::copy, {node.inputs[0]});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(0, sum_to(graph, backward.gradient(), graph.shape(backward.input(0))));
  }
};

}  // namespace ops

TensorId transpose(Graph& graph, TensorId x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  if (const std::optional<Transposed> earlier = as_transposed(graph, x)) {
    Axes both;
    for (const std::size_t axis : order) both.push_back(earlier->order[axis]);
    return transpose(graph, earlier->source, both);
  }
  const Strides dense = Strides::dense(graph.shape(x));
  Shape shape;
  Strides from;
  for (const std::size_t axis : order) {
    shape.push_back(graph.shape(x)[axis]);
    from.steps.push_back(dense.steps[axis]);
  }
  return graph.add(ops::Transpose{{into_dense(shape, from)}, order}, {x},
                   {shape, graph.spec(x).type});
}

TensorId move_axis(Graph& graph, TensorId x, std::size_t from, std::size_t to) {
  Axes order = axes_between(0, graph.shape(x).size());
  std::erase(order, from);
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), from);
  return transpose(graph, x, order);
}

std::optional<Transposed> as_transposed(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  const ops::Transpose* operation = node ? node->operation.as<ops::Transpose>() : nullptr;
  if (!operation) return std::nullopt;
  return Transposed{node->inputs[0], operation->order};
}

TensorId slice(Graph& graph, TensorId x, const Shape& begin, const Shape& sizes) {
  const TensorSpec& whole = graph.spec(x);
  if (sizes == whole.shape) return x;
  for (std::size_t a = 0; a < sizes.size(); ++a) {
    ensure(begin[a] >= 0 && begin[a] + sizes[a] <= whole.shape[a], "a slice lies in its tensor");
  }
  return graph.add(ops::Slice{{into_dense(sizes, box_in(whole.shape, begin))}, begin}, {x},
                   {sizes, whole.type});
}

TensorId slice(Graph& graph, TensorId x, std::size_t axis, std::int64_t begin, std::int64_t count,
               std::int64_t step) {
  const Shape zeros(graph.shape(x).size());
  const auto with = [&](Shape shape, std::int64_t size) {
    shape[axis] = size;
    return shape;
  };
  if (count == 1) step = 1;
  const Shape span = with(graph.shape(x), (count - 1) * step + 1);
  const TensorId part = slice(graph, x, with(zeros, begin), span);
  if (step == 1) return part;
  // The first of each group of `step`.
  const AxisGroups groups = group_axes(span, axis, axis + 1);
  const TensorId grouped = reshape(graph, pad(graph, part, zeros, with(zeros, step - 1)),
                                   {groups.outer, count, step, groups.inner});
  return reshape(graph, slice(graph, grouped, 2, 0, 1), with(span, count));
}

TensorId pad(Graph& graph, TensorId x, const Shape& before, const Shape& after) {
  const Shape& inner = graph.shape(x);
  TensorSpec padded = graph.spec(x);
  for (std::size_t a = 0; a < inner.size(); ++a) padded.shape[a] += before[a] + after[a];
  if (padded.shape == inner) return x;
  const StridedLaunch walk(inner, {Strides::dense(inner), box_in(padded.shape, before)});
  return graph.add(ops::Pad{walk, before, margins_of(padded.shape, before, inner)}, {x}, padded);
}

std::optional<Padded> as_padded(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  const ops::Pad* operation = node ? node->operation.as<ops::Pad>() : nullptr;
  if (!operation) return std::nullopt;
  Padded padded{node->inputs[0], operation->before, graph.shape(y)};
  for (std::size_t a = 0; a < padded.after.size(); ++a) {
    padded.after[a] -= padded.before[a] + graph.shape(padded.source)[a];
  }
  return padded;
}

TensorId reverse(Graph& graph, TensorId x, std::size_t axis) {
  const Shape& shape = graph.shape(x);
  Strides from = Strides::dense(shape);
  from.offset = (shape[axis] - 1) * from.steps[axis];
  from.steps[axis] = -from.steps[axis];
  return graph.add(ops::Reverse{{into_dense(shape, from)}, axis}, {x}, graph.spec(x));
}

TensorId broadcast(Graph& graph, TensorId x, const Shape& shape) {
  if (shape == graph.shape(x)) return x;
  return graph.add(ops::Broadcast{}, {x}, {shape, graph.spec(x).type});
}

Shape slice_begin_of(const Node& node) { return descriptor<ops::Slice>(node).begin; }
Shape pad_before_of(const Node& node) { return descriptor<ops::Pad>(node).before; }
std::size_t reversed_axis_of(const Node& node) { return descriptor<ops::Reverse>(node).axis; }

}  // namespace trainer
