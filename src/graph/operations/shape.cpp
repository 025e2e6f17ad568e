#include "graph/operations/shape.h"

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"

namespace trainer {
namespace ops {

struct Reshape {
  static constexpr Traits kTraits{.name = "reshape", .is_view = true};

  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(0, reshape(graph, backward.gradient(), graph.shape(backward.input(0))));
  }
};

struct StopGradient {
  static constexpr Traits kTraits{.name = "stop_gradient", .is_view = true, .gradient_outputs = 0};
};

/// With the axes before the joined one as rows, each part is a band of the whole's columns.
struct PartBand {
  int whole_width, first_column, width;

  kernels::Copy join(const Operand& part, const Operand& whole) const {
    return kernels::copy_of_columns({part.count() / width, width}, {part, width},
                                    {whole, whole_width, first_column});
  }
  kernels::Copy take(const Operand& whole, const Operand& part) const {
    return kernels::copy_of_columns({part.count() / width, width},
                                    {whole, whole_width, first_column}, {part, width});
  }
};

struct TakeBands {
  static constexpr Traits kTraits{.name = "take_bands"};
  std::vector<PartBand> bands;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    std::vector<kernels::Copy> copies(bands.size());
    for (std::size_t i = 0; i < bands.size(); ++i) copies[i] = bands[i].take(io.in(0), io.out(i));
    launcher.copy_all(copies);
  }
};

struct Concatenate {
  static constexpr Traits kTraits{.name = "concatenate"};
  std::vector<PartBand> bands;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    std::vector<kernels::Copy> copies(bands.size());
    for (std::size_t i = 0; i < bands.size(); ++i) copies[i] = bands[i].join(io.in(i), io.out());
    launcher.copy_all(copies);
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    TakeBands needed;
    std::vector<TensorSpec> parts;
    for (std::size_t i = 0; i < bands.size(); ++i) {
      if (!backward.needs(i)) continue;
      needed.bands.push_back(bands[i]);
      parts.push_back(graph.spec(backward.input(i)));
    }
    const TensorIds gradients = graph.add_node(Operation(needed), {backward.gradient()}, parts);
    for (std::size_t i = 0, taken = 0; i < bands.size(); ++i) {
      if (backward.needs(i)) backward.give(i, gradients[taken++]);
    }
  }
};

struct Split : TakeBands {
  static constexpr Traits kTraits{.name = "split", .gradient_outputs = SIZE_MAX};
  std::size_t axis;

  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId zeros = fill(graph, graph.spec(backward.output()), 0);
    TensorIds gradients;
    for (std::size_t part = 0; part < bands.size(); ++part) {
      gradients.push_back(backward.gradient(part) ? backward.gradient(part) : zeros);
    }
    backward.give(0, concatenate(graph, gradients, axis));
  }
};

}  // namespace ops

namespace {

int width_from(const Shape& shape, std::size_t axis) {
  return static_cast<int>(
      element_count({shape.begin() + static_cast<std::ptrdiff_t>(axis), shape.end()}));
}

}  // namespace

TensorId reshape(Graph& graph, TensorId x, const Shape& shape) {
  ensure(element_count(shape) == graph.spec(x).count(), "reshape keeps the number of elements");
  return shape == graph.shape(x) ? x : graph.add(ops::Reshape{}, {x}, {shape, graph.spec(x).type});
}

TensorId stop_gradient(Graph& graph, TensorId x) {
  return graph.add(ops::StopGradient{}, {x}, graph.spec(x));
}

TensorIds split(Graph& graph, TensorId x, std::size_t axis, std::int64_t parts) {
  TensorSpec part = graph.spec(x);
  ensure(axis > 0 && part.shape[axis] % parts == 0, "a split's parts are equal");
  part.shape[axis] /= parts;
  const int whole_width = width_from(graph.shape(x), axis), width = width_from(part.shape, axis);
  ops::Split operation{{}, axis};
  for (int p = 0; p < parts; ++p) operation.bands.push_back({whole_width, p * width, width});
  return graph.add_node(Operation(std::move(operation)), {x}, std::vector(parts, part));
}

TensorId concatenate(Graph& graph, const TensorIds& parts, std::size_t axis) {
  TensorSpec whole = graph.spec(parts.front());
  whole.shape[axis] = 0;
  for (const TensorId part : parts) whole.shape[axis] += graph.shape(part)[axis];

  ops::Concatenate operation;
  std::int64_t first_column = 0;
  for (const TensorId part : parts) {
    const int width = width_from(graph.shape(part), axis);
    operation.bands.push_back(
        {width_from(whole.shape, axis), static_cast<int>(first_column), width});
    first_column += width;
  }
  return graph.add(std::move(operation), parts, whole);
}

TensorIds channel_parts(const Graph& graph, TensorId y) {
  const Node* node = graph.producer(y);
  const ops::Concatenate* operation = node ? node->operation.as<ops::Concatenate>() : nullptr;
  const bool joins_channels =
      operation && operation->bands[0].whole_width == graph.spec(y).channels();
  return joins_channels && graph.spec(node->inputs[0]).channels() < graph.spec(y).channels()
             ? node->inputs
             : TensorIds{};
}

}  // namespace trainer
