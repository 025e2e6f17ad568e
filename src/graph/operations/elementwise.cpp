#include "graph/operations/elementwise.h"

#include "graph/operands.h"
#include "graph/operations/neural/gates.h"
#include "graph/operations/strides.h"

namespace trainer {
namespace {

TensorIds tensors_among(const ScalarArguments& arguments) {
  TensorIds tensors;
  for (const TensorOrNumber& argument : arguments) {
    if (const auto* tensor = std::get_if<TensorId>(&argument)) tensors.push_back(*tensor);
  }
  return tensors;
}

Elementwise describe_elementwise(const Graph& graph, ScalarOp op, const ScalarArguments& arguments,
                                 const Shape& shape) {
  ensure(std::ssize(arguments) == info_of(op).arity, "a scalar operation gets all its arguments");
  Elementwise operation{op};
  std::vector<Strides> arrays;
  for (std::size_t a = 0; a < arguments.size(); ++a) {
    if (const auto* tensor = std::get_if<TensorId>(&arguments[a])) {
      arrays.push_back(Strides::repeating(graph.shape(*tensor), shape.size()));
    } else {
      operation.numbers.at(a) = std::get<float>(arguments[a]);
    }
  }
  arrays.push_back(Strides::dense(shape));
  operation.walk = std::make_shared<const StridedLaunch>(shape, arrays);
  return operation;
}

}  // namespace

void Elementwise::launch(const Operands& io, kernels::Launcher& launcher) const {
  kernels::ApplyScalarOp kernel{.axes = walk->axes(),
                                .columns = kernels::Divisor(walk->extent().columns),
                                .y = io.out(),
                                .op = op};
  std::size_t input = 0;
  for (int a = 0; a < info_of(op).arity; ++a) {
    kernel.numbers[a] = numbers.at(a).value_or(0);
    if (numbers.at(a)) continue;
    kernel.arguments[a] = walk->array(input, io.in(input));
    ++input;
  }
  launcher.map({io.out().count(), 1}, kernel);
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

TensorId elementwise(Graph& graph, ScalarOp op, const ScalarArguments& arguments) {
  const TensorIds tensors = tensors_among(arguments);
  TensorSpec result;
  for (const TensorId tensor : tensors) {
    const std::optional<Shape> shape = broadcast_shape(result.shape, graph.shape(tensor));
    ensure(shape.has_value(), "the operands of arithmetic can be broadcast");
    result.shape = *shape;
  }
  const auto leader = std::ranges::find_if(tensors, [&](TensorId tensor) {
    return graph.shape(tensor) == result.shape && graph.spec(tensor).type != DataType::u8;
  });
  if (leader != tensors.end()) result.type = graph.spec(*leader).type;
  if (op == ScalarOp::multiply && tensors.size() == 2) {
    if (const TensorId y = as_gated_activation(graph, tensors[0], tensors[1])) {
      return cast(graph, y, result.type);
    }
  }
  return elementwise(graph, op, arguments, result);
}

TensorId elementwise(Graph& graph, ScalarOp op, const ScalarArguments& arguments,
                     const TensorSpec& result) {
  return graph.add(describe_elementwise(graph, op, arguments, result.shape),
                   tensors_among(arguments), result);
}

void make_elementwise(const Graph& graph, Node& node, ScalarOp op,
                      const ScalarArguments& arguments) {
  node.operation =
      Operation(describe_elementwise(graph, op, arguments, graph.shape(node.outputs[0])));
  node.inputs = tensors_among(arguments);
}

bool applies(const Node* node, ScalarOp op) {
  const Elementwise* operation = node ? node->operation.as<Elementwise>() : nullptr;
  return operation && operation->op == op;
}

ScalarArguments arguments_of(const Node& node) {
  const auto* operation = node.operation.as<Elementwise>();
  ensure(operation != nullptr, "only an element-wise node has scalar arguments");
  ScalarArguments arguments;
  auto input = node.inputs.begin();
  for (int a = 0; a < info_of(operation->op).arity; ++a) {
    const std::optional<float> number = operation->numbers.at(a);
    arguments.push_back(number ? TensorOrNumber(*number) : TensorOrNumber(*input++));
  }
  return arguments;
}

TensorId fill(Graph& graph, const TensorSpec& spec, float value) {
  return elementwise(graph, ScalarOp::copy, {value}, spec);
}

std::optional<float> fill_value_of(const Node& node) {
  return applies(&node, ScalarOp::copy) ? node.operation.as<Elementwise>()->numbers[0]
                                        : std::nullopt;
}

TensorId affine(Graph& graph, TensorId x, float scale, float offset) {
  return elementwise(graph, ScalarOp::multiply_add, {x, scale, offset}, graph.spec(x));
}

TensorId convert(Graph& graph, TensorId x, DataType type, float scale) {
  return elementwise(graph, ScalarOp::multiply_add, {x, scale, 0.0F}, {graph.shape(x), type});
}

TensorId cast(Graph& graph, TensorId x, DataType type) {
  if (graph.spec(x).type == type) return x;
  return elementwise(graph, ScalarOp::copy, {x}, {graph.shape(x), type});
}

TensorId add(Graph& graph, TensorId a, TensorId b, float weight_a, float weight_b) {
  ensure(graph.shape(a) == graph.shape(b), "add takes tensors of one shape");
  const TensorSpec& result = graph.spec(a);
  if (weight_a != 1) a = affine(graph, a, weight_a);
  if (weight_b == 1) return elementwise(graph, ScalarOp::add, {a, b}, result);
  if (weight_b == -1) return elementwise(graph, ScalarOp::subtract, {a, b}, result);
  return elementwise(graph, ScalarOp::multiply_add, {b, weight_b, a}, result);
}

void store(Graph& graph, TensorId x, Location location) {
  const TensorId owner = graph.owner(x);
  const bool is_free = graph.producer(owner) && !graph.location(owner);
  graph.place(is_free ? owner : elementwise(graph, ScalarOp::copy, {x}, graph.spec(x)), location);
}

void accumulate(Graph& graph, TensorId x, Location location) {
  graph.place(add(graph, graph.source({graph.shape(x)}, location), x), location);
}

}  // namespace trainer
