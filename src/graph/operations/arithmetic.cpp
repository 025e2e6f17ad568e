#include "graph/operations/arithmetic.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "graph/operations/strides.h"

namespace trainer {
namespace {

struct UnaryGradient {
  static constexpr Traits kTraits{.name = "unary_gradient", .in_place = true};
  UnaryFunction function;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().flat(), kernels::UnaryGradient{io.in(0), io.in(1), io.out(), function});
  }
};

struct ApplyUnary {
  static constexpr Traits kTraits{.name = "unary", .in_place = true};
  UnaryFunction function;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().flat(), kernels::ApplyUnary{io.in(0), io.out(), function});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId dy = backward.gradient();
    backward.give(0, graph.add(UnaryGradient{function}, {dy, backward.input(0)}, graph.spec(dy)));
  }
};

/// The gradient of one operand, in the result's shape. Null where it has none.
TensorId operand_gradient(const Backward& backward, Binary kind, bool is_first) {
  Graph& graph = backward.graph();
  const TensorId a = backward.input(0);
  const TensorId b = backward.input(1);
  const TensorId y = backward.output();
  const TensorId dy = backward.gradient();
  const auto of = [&](Binary other, TensorId x, TensorId z) { return binary(graph, other, x, z); };
  // A branch that `where` did not take may have an infinite slope.
  const auto where_used = [&](TensorId gradient) { return of(Binary::keep, gradient, dy); };
  using enum Binary;
  switch (kind) {
    case add: return dy;
    case subtract: return is_first ? dy : affine(graph, dy, -1);
    case multiply: return of(multiply, dy, is_first ? b : a);
    case divide:
      return where_used(of(divide, is_first ? dy : affine(graph, of(multiply, dy, y), -1), b));
    case power: {
      const TensorId slope =
          is_first ? of(keep, of(multiply, of(power, a, affine(graph, b, 1, -1)), b), b)
                   : of(keep, of(multiply, y, unary(graph, Unary::log, a)), a);
      return where_used(of(multiply, dy, slope));
    }
    // Of equals, the first wins.
    case maximum: return of(keep, dy, of(is_first ? greater_equal : less, a, b));
    case minimum: return of(keep, dy, of(is_first ? less_equal : greater, a, b));
    case keep: return is_first ? of(keep, dy, b) : TensorId{};
    default: return {};
  }
}

struct ApplyBinary {
  static constexpr Traits kTraits{.name = "binary", .in_place = true};
  Binary kind;
  StridedLaunch walk;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(walk.extent(), kernels::ApplyBinary{walk.axes(), walk.array(0, io.in(0)),
                                                   walk.array(1, io.in(1)), io.out(), kind});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    for (std::size_t i = 0; i < 2; ++i) {
      const TensorId whole =
          backward.needs(i) ? operand_gradient(backward, kind, i == 0) : TensorId{};
      if (whole) backward.give(i, sum_to(graph, whole, graph.shape(backward.input(i))));
    }
  }
};

struct Constant {
  static constexpr Traits kTraits{.name = "constant"};
  std::vector<float> values;

  void launch(const Operands& io, kernels::Launcher& device) const {
    constexpr int kMost = kernels::Constants::kMost;
    for (int first = 0; first < io.out().count(); first += kMost) {
      const int count = std::min(kMost, io.out().count() - first);
      kernels::Constants kernel{.y = io.out(), .first = first};
      std::copy_n(values.begin() + first, count, kernel.values);
      device.map({count, 1}, kernel);
    }
  }
};

struct Iota {
  static constexpr Traits kTraits{.name = "iota"};

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map({io.out().count(), 1}, kernels::Iota{{}, io.out()});
  }
};

}  // namespace

TensorId unary(Graph& graph, const UnaryFunction& function, TensorId x) {
  return graph.add(ApplyUnary{function}, {x}, graph.spec(x));
}

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shape(b, a);
  Shape result = a;
  auto size = result.end() - std::ssize(b);
  for (const std::int64_t other : b) {
    if (*size == 1) *size = other;
    if (*size++ != other && other != 1) return std::nullopt;
  }
  return result;
}

TensorId binary(Graph& graph, Binary kind, TensorId a, TensorId b) {
  const std::optional<Shape> shape = broadcast_shape(graph.shape(a), graph.shape(b));
  ensure(shape.has_value(), "the operands of arithmetic can be broadcast");
  TensorSpec result{*shape};
  for (const TensorId operand : {b, a}) {
    const TensorSpec& spec = graph.spec(operand);
    if (spec.shape == *shape && spec.type != DataType::u8) result.type = spec.type;
  }
  const std::size_t rank = shape->size();
  const StridedLaunch walk(
      *shape, {Strides::repeating(graph.shape(a), rank), Strides::repeating(graph.shape(b), rank),
               Strides::dense(*shape)});
  return graph.add(ApplyBinary{kind, walk}, {a, b}, result);
}

TensorId binary(Graph& graph, Binary kind, TensorId a, float b) {
  return binary(graph, kind, a, constant(graph, b));
}

TensorId where(Graph& graph, TensorId condition, TensorId a, TensorId b) {
  const TensorId otherwise = binary(graph, Binary::equal, condition, 0.0F);
  const TensorId from_a = binary(graph, Binary::keep, a, condition);
  return binary(graph, Binary::add, from_a, binary(graph, Binary::keep, b, otherwise));
}

TensorId constant(Graph& graph, const Shape& shape, std::vector<float> values) {
  ensure(element_count(shape) == std::ssize(values), "a constant fills its shape");
  if (values.size() > kMaxConstants) {
    throw InputError("has a list of more than 4,096 numbers.", "Shorten it.");
  }
  return graph.add(Constant{std::move(values)}, {}, {shape});
}

TensorId iota(Graph& graph, std::int64_t count) { return graph.add(Iota{}, {}, {{count}}); }

TensorId one_hot(Graph& graph, TensorId labels, std::int64_t classes) {
  Shape column = graph.shape(labels);
  column.push_back(1);
  const TensorId rows = reshape(graph, labels, column);
  return binary(graph, Binary::equal, rows, iota(graph, classes));
}

UnaryFunction unary_function_of(const Node& node) { return descriptor<ApplyUnary>(node).function; }
Binary binary_kind_of(const Node& node) { return descriptor<ApplyBinary>(node).kind; }
std::vector<float> constants_of(const Node& node) { return descriptor<Constant>(node).values; }

}  // namespace trainer
