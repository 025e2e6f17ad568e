#include "graph/operations/elementwise.h"

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"

namespace trainer {
namespace {

struct Fill {
  static constexpr Traits kTraits{.name = "fill"};
  float value;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().flat(), kernels::Fill{io.out(), value});
  }
};

/// Saves the pass where a gradient is only handed on.
TensorId scaled(Graph& graph, TensorId x, float scale) {
  return scale == 1 ? x : affine(graph, x, scale);
}

struct Affine {
  static constexpr Traits kTraits{.name = "affine", .in_place = true};
  float scale = 1;
  float offset = 0;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().flat(), kernels::Affine{io.in(0), io.out(), scale, offset});
  }
  void differentiate(Backward& backward) const {
    backward.give(0, scaled(backward.graph(), backward.gradient(), scale));
  }
};

}  // namespace

void Add::launch(const Operands& io, kernels::Launcher& device) const {
  device.map(io.out().flat(),
             kernels::WeightedSum{io.in(0), io.in(1), io.out(), weight_a, weight_b});
}

void Add::differentiate(Backward& backward) const {
  backward.give(0, scaled(backward.graph(), backward.gradient(), weight_a));
  backward.give(1, scaled(backward.graph(), backward.gradient(), weight_b));
}

void ChannelSums::launch(const Operands& io, kernels::Launcher& device) {
  device.sum(io.in(0).matrix, kernels::ColumnSums{io.in(0), io.out()});
}

TensorId fill(Graph& graph, const TensorSpec& spec, float value) {
  return graph.add(Fill{value}, {}, spec);
}

TensorId affine(Graph& graph, TensorId x, float scale, float offset) {
  return graph.add(Affine{scale, offset}, {x}, graph.spec(x));
}

TensorId convert(Graph& graph, TensorId x, DataType type, float scale) {
  return graph.add(Affine{scale}, {x}, {graph.shape(x), type});
}

TensorId cast(Graph& graph, TensorId x, DataType type) {
  return graph.spec(x).type == type ? x : convert(graph, x, type, 1);
}

TensorId add(Graph& graph, TensorId a, TensorId b, float weight_a, float weight_b) {
  ensure(graph.shape(a) == graph.shape(b), "add takes tensors of one shape");
  return graph.add(Add{weight_a, weight_b}, {a, b}, graph.spec(a));
}

TensorId channel_sums(Graph& graph, TensorId x) {
  return graph.add(ChannelSums{}, {x}, {{graph.spec(x).channels()}});
}

void store(Graph& graph, TensorId x, Location location) {
  const Node* producer = graph.producer(x);
  const bool owns_memory = producer && !producer->operation.traits().is_view && !graph.location(x);
  graph.place(owns_memory ? x : affine(graph, x, 1), location);
}

void accumulate(Graph& graph, TensorId x, Location location) {
  graph.place(add(graph, graph.source({graph.shape(x)}, location), x), location);
}

float fill_value_of(const Node& node) { return descriptor<Fill>(node).value; }
float affine_scale_of(const Node& node) { return descriptor<Affine>(node).scale; }
float affine_offset_of(const Node& node) { return descriptor<Affine>(node).offset; }

}  // namespace trainer
