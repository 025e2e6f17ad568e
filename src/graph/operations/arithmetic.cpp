#include "graph/operations/arithmetic.h"

#include <algorithm>

#include "graph/inspection.h"
#include "graph/operands.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace ops {

struct Constant {
  static constexpr Traits kTraits{.name = "constant"};
  std::vector<float> values;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    constexpr int kMost = kernels::Constants::kMost;
    for (int first = 0; first < io.out().count(); first += kMost) {
      const int count = std::min(kMost, io.out().count() - first);
      kernels::Constants kernel{.y = io.out(), .first = first};
      std::copy_n(values.begin() + first, count, kernel.values);
      launcher.map({count, 1}, kernel);
    }
  }
};

struct Iota {
  static constexpr Traits kTraits{.name = "iota"};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({io.out().count(), 1}, kernels::Iota{{}, io.out()});
  }
};

}  // namespace ops

TensorId where(Graph& graph, TensorId condition, TensorId a, TensorId b) {
  const Shape values = broadcast_shape(graph.shape(a), graph.shape(b)).value();
  const TensorSpec result{broadcast_shape(graph.shape(condition), values).value(),
                          graph.spec(a).type};
  return elementwise(graph, ScalarOp::where, {condition, a, b}, result);
}

TensorId constant(Graph& graph, const Shape& shape, std::vector<float> values) {
  ensure(element_count(shape) == std::ssize(values), "a constant fills its shape");
  if (values.size() > kMaxConstants) {
    throw InputError("has a list of more than 4,096 numbers.", "Shorten it.");
  }
  if (values.size() == 1) return fill(graph, {shape}, values[0]);
  return graph.add(ops::Constant{std::move(values)}, {}, {shape});
}

std::optional<float> first_constant_of(const Node& node) {
  const auto* list = node.operation.as<ops::Constant>();
  return list && !list->values.empty() ? list->values[0] : fill_value_of(node);
}

TensorId iota(Graph& graph, std::int64_t count) { return graph.add(ops::Iota{}, {}, {{count}}); }

TensorId one_hot(Graph& graph, TensorId labels, std::int64_t classes) {
  Shape column = graph.shape(labels);
  column.push_back(1);
  const TensorId rows = reshape(graph, labels, column);
  return binary(graph, ScalarOp::equal, rows, iota(graph, classes));
}

std::vector<float> constants_of(const Node& node) { return descriptor<ops::Constant>(node).values; }

}  // namespace trainer
