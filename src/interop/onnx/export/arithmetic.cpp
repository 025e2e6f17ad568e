// Element-wise operations, reductions, matrix products, and the tensors that come from nothing.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/inspection.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

std::string applied(Builder& to, ScalarOp op, const std::string& x) {
  const auto of_x = [&](const char* type) { return to.add(type, {x}); };
  const auto x_times = [&](const std::string& gate) { return to.add("Mul", {x, gate}); };
  using enum ScalarOp;
  switch (op) {
    case copy: return x;
    case relu: return of_x("Relu");
    case tanh: return of_x("Tanh");
    case sigmoid: return of_x("Sigmoid");
    case abs: return of_x("Abs");
    case square: return x_times(x);
    case sqrt: return of_x("Sqrt");
    case inverse_sqrt: return to.add("Reciprocal", {of_x("Sqrt")});
    case exp: return of_x("Exp");
    case erf: return of_x("Erf");
    case silu: return x_times(of_x("Sigmoid"));
    case sign: return of_x("Sign");
    case floor: return of_x("Floor");
    case ceil: return of_x("Ceil");
    case round: return of_x("Round");
    case log: return of_x("Log");
    case log1p: return to.add("Log", {to.affine(x, 1, 1)});
    case sin: return of_x("Sin");
    case cos: return of_x("Cos");
    case softplus: return of_x("Softplus");
    case softsign: return of_x("Softsign");
    case mish: return x_times(to.add("Tanh", {of_x("Softplus")}));
    case gelu: {
      const std::string scaled = to.affine(x, 1 / std::numbers::sqrt2_v<float>);
      return x_times(to.affine(to.add("Erf", {scaled}), 0.5F, 0.5F));
    }
    default: break;
  }
  ensure(op == gelu_tanh, "a prediction computes no gradient");
  const std::string cubic = x_times(to.affine(x_times(x), 0.044715F, 1));
  return x_times(to.add("Sigmoid", {to.affine(cubic, 1.59576912F)}));
}

std::string combined(Builder& to, ScalarOp kind, const std::string& a, const std::string& b) {
  const auto of_both = [&](const char* type) { return to.add(type, {a, b}); };
  using enum ScalarOp;
  switch (kind) {
    case add: return of_both("Add");
    case subtract: return of_both("Sub");
    case multiply: return of_both("Mul");
    case divide: return of_both("Div");
    case power: return of_both("Pow");
    case maximum: return of_both("Max");
    case minimum: return of_both("Min");
    case less: return to.cast(of_both("Less"));
    case less_equal: return to.cast(of_both("LessOrEqual"));
    case greater: return to.cast(of_both("Greater"));
    case greater_equal: return to.cast(of_both("GreaterOrEqual"));
    case equal: return to.cast(of_both("Equal"));
    case not_equal: return to.cast(to.add("Not", {of_both("Equal")}));
    case capped_relu: return to.add("Clip", {a, to.number(0), b});
    default: break;
  }
  ensure(kind == keep, "a prediction computes no gradient");
  return to.add("Where", {to.add("Equal", {b, to.number(0)}), to.number(0), a});
}

/// `function` gets the node's first input, and that value's order.
template <class Function>
void map_first(Translation& to, const Node& node, Function function) {
  const Axes order = to.order_for(node);
  to.define(node.outputs[0], function(to.read(node.inputs[0], order), order), order);
}

void write_softmax(Translation& to, const Node& node) {
  map_first(to, node, [&](const std::string& x, const Axes& order) {
    return to.add("Softmax", {x}, {{"axis", place_of(order.size() - 1, order)}});
  });
}

/// For each trace alike.
Elementwise elementwise_of(Translation& to, const Node& node) {
  to.traces().setting(node, [](const Node& twin) {
    std::vector<std::optional<std::uint32_t>> bits;  // A NaN must equal itself.
    for (const std::optional<float>& number : descriptor<Elementwise>(twin).numbers) {
      bits.push_back(number ? std::optional(std::bit_cast<std::uint32_t>(*number)) : std::nullopt);
    }
    return std::pair(descriptor<Elementwise>(twin).op, bits);
  });
  return descriptor<Elementwise>(node);
}

std::string of_three(Builder& to, const Elementwise& operation, const Names& in) {
  const auto& [a, b, c] = operation.numbers;
  if (operation.op == ScalarOp::clip) return to.add("Clip", in);
  if (operation.op == ScalarOp::where) {
    return to.add("Where", {to.add("Equal", {in[0], to.number(0)}), in[2], in[1]});
  }
  if (operation.op == ScalarOp::within) {
    return to.cast(to.add("Equal", {to.add("Clip", in), in[0]}));
  }
  if (operation.op == ScalarOp::multiply_add) {
    return b && c ? to.affine(in[0], *b, *c)
                  : to.add("Add", {to.add("Mul", {in[0], in[1]}), in[2]});
  }
  ensure(operation.op == ScalarOp::rectify, "a prediction computes no gradient");
  if (b == 0.0F) return to.add("LeakyRelu", {in[0]}, {{"alpha", c.value()}});
  return to.add("Where", {to.add("LessOrEqual", {in[0], in[1]}),
                          to.affine(to.affine(in[0], 1, -b.value()), c.value()), in[0]});
}

std::string filled(Translation& to, const Node& node, float value) {
  return to.filled(to.list(to.sizes(node.outputs[0]), node), value);
}

void define_numbers(Translation& to, const Node& node, Floats values) {
  to.define_array(node.outputs[0], std::make_shared<Array>(Array{.values = std::move(values)}));
}

void write_fill(Translation& to, const Node& node) {
  const float value = fill_value_of(node).value();
  const std::optional<Shape> shape = fixed_shape(to.sizes(node.outputs[0]));
  if (shape) return define_numbers(to, node, Floats(element_count(*shape), value));
  to.define(node.outputs[0], filled(to, node, value));
}

void write_elementwise(Translation& to, const Node& node) {
  const Elementwise operation = elementwise_of(to, node);
  if (node.inputs.empty()) return write_fill(to, node);
  const Axes order = to.order_for(node);
  Names in;
  for (const TensorOrNumber& argument : arguments_of(node)) {
    const auto* tensor = std::get_if<TensorId>(&argument);
    in.push_back(tensor ? to.read(*tensor, order) : to.number(std::get<float>(argument)));
  }
  const auto result = [&] {
    if (operation.op == ScalarOp::elu) {
      return to.add("Elu", {in[0]}, {{"alpha", operation.numbers[1].value()}});
    }
    if (in.size() == 1) return applied(to, operation.op, in[0]);
    return in.size() == 2 ? combined(to, operation.op, in[0], in[1]) : of_three(to, operation, in);
  };
  to.define(node.outputs[0], result(), order);
}

/// Whether an element-wise operation divides by `count`.
bool divides_by(const Translation& to, const Node& node, const Size& count) {
  const std::vector<const Node*> twins = to.traces().twins(node);
  for (std::size_t t = 0; t < twins.size(); ++t) {
    const auto& [x, scale, offset] = descriptor<Elementwise>(*twins[t]).numbers;
    if (!applies(twins[t], ScalarOp::multiply_add) || !scale || offset != 0.0F ||
        std::abs(*scale * static_cast<float>(count.in_trace(t)) - 1) > 3e-7F) {
      return false;
    }
  }
  return true;
}

/// Takes along the reductions of further axes, and the division that makes a sum a mean.
void write_reduce(Translation& to, const Node& node) {
  const Axes order = to.order_of(node.inputs[0]);
  const std::string x = to.read(node.inputs[0], order);
  const Reduction kind = descriptor<Reduce>(node).kind;
  Integers axes;
  Size count = 1;
  TensorId y;
  for (const Node* next = &node; next && descriptor<Reduce>(*next).kind == kind;
       next = to.followed_by<Reduce>(y)) {
    const auto reduced_axes = [](const Node& twin) { return descriptor<Reduce>(twin).axes; };
    for (const std::size_t axis : to.traces().setting(*next, reduced_axes)) {
      if (std::ranges::count(axes, place_of(axis, order)) > 0) continue;
      axes.push_back(place_of(axis, order));
      count = count * to.sizes(next->inputs[0])[axis];
    }
    y = next->outputs[0];
    // Only the last of these is read, and the others are pruned.
    to.define(y,
              kind == Reduction::sum ? to.add("ReduceSum", {x, to.integers(axes)})
                                     : to.add("ReduceMax", {x}, {{"axes", axes}}),
              order);
  }
  const Node* next = to.followed_by<Elementwise>(y);
  if (kind == Reduction::sum && next && divides_by(to, *next, count)) {
    to.define(next->outputs[0], to.add("ReduceMean", {x}, {{"axes", axes}}), order);
  }
}

void write_matmul(Translation& to, const Node& node) {
  const TensorId y = node.outputs[0];
  // A node of its own transposes, so that the file holds a tied table once.
  const auto operand = [&](TensorId tensor, bool is_transposed) {
    if (!is_transposed) return to.read(tensor);
    Integers order(to.rank(tensor));
    std::iota(order.begin(), order.end(), 0);
    std::iter_swap(order.end() - 2, order.end() - 1);
    return to.add("Transpose", {to.read(tensor)}, {{"perm", order}});
  };
  const std::string x = operand(node.inputs[0], descriptor<Matmul>(node).transpose_a);
  const std::string w = operand(node.inputs[1], descriptor<Matmul>(node).transpose_b);
  if (to.rank(y) != 2) return to.define(y, to.add("MatMul", {x, w}));
  define_biased(to, y, to.add("Gemm", {x, w, bias_after(to, y)}), plain_order(2));
}

void write_constant(Translation& to, const Node& node) {
  define_numbers(to, node, to.traces().setting(node, constants_of));
}

void write_iota(Translation& to, const Node& node) {
  const Size& count = to.sizes(node.outputs[0])[0];
  if (!count.is_fixed()) {
    const Names range{to.integer(0), to.scalar(count, node), to.integer(1)};
    return to.define(node.outputs[0], to.cast(to.add("Range", range)));
  }
  Floats values(count.value());
  std::iota(values.begin(), values.end(), 0.0F);
  define_numbers(to, node, std::move(values));
}

// Layers that are called with training=True draw in a prediction too.

void write_dropout(Translation& to, const Node& node) {
  map_first(to, node, [&](const std::string& x, const Axes& /*order*/) {
    const std::string draws = to.add("RandomUniformLike", {x});
    const std::string is_dropped = to.add("Less", {draws, to.number(dropout_rate_of(node))});
    return to.add("Where",
                  {is_dropped, to.number(0), to.affine(x, 1 / (1 - dropout_rate_of(node)))});
  });
}

void write_noise(Translation& to, const Node& node) {
  to.define(node.outputs[0], to.add("RandomNormalLike", {filled(to, node, 0)}));
}

const Node* biasing(const Translation& to, TensorId product) {
  const Node* next = to.followed_by<Elementwise>(product);
  const bool is_bias =
      applies(next, ScalarOp::add) && next->inputs.size() == 2 && to.array(next->inputs[1]) &&
      to.graph().shape(next->inputs[1]) == Shape{to.graph().spec(product).channels()};
  return is_bias ? next : nullptr;
}

}  // namespace

std::string bias_after(Translation& to, TensorId product) {
  const Node* next = biasing(to, product);
  return next ? to.read(next->inputs[1]) : "";
}

void define_biased(Translation& to, TensorId product, const std::string& value, const Axes& order) {
  const Node* next = biasing(to, product);
  to.define(next ? next->outputs[0] : product, value, order);
}

Rules arithmetic_rules() {
  return {{operation_type<Elementwise>(), write_elementwise},
          {operation_type<ops::Softmax>(), write_softmax},
          {operation_type<Reduce>(), write_reduce},
          {operation_type<Matmul>(), write_matmul},
          {operation_type<ops::Constant>(), write_constant},
          {operation_type<ops::Iota>(), write_iota},
          {operation_type<ops::Dropout>(), write_dropout},
          {operation_type<ops::Noise>(), write_noise}};
}

}  // namespace trainer::to_onnx
