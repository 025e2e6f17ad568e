// Element-wise operations, reductions, matrix products, and the tensors that come from nothing.

#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/inspection.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

std::string activated(Builder& to, Activation kind, const std::string& x) {
  if (kind == Activation::relu) return to.add("Relu", {x});
  if (kind == Activation::tanh) return to.add("Tanh", {x});
  if (kind == Activation::sigmoid) return to.add("Sigmoid", {x});
  ensure(kind == Activation::linear, "only a loss turns probabilities into logits");
  return x;
}

std::string clipped(Builder& to, const std::string& x, float low, float high) {
  return to.add("Clip", {x, to.number(low), to.number(high)});
}

std::string rectified(Builder& to, const UnaryFunction& f, const std::string& x) {
  if (f.low == 0 && f.alpha == 0) return clipped(to, x, 0, f.high);
  if (f.low == 0 && std::isinf(f.high)) return to.add("LeakyRelu", {x}, {{"alpha", f.alpha}});
  return to.add("Where",
                {to.add("LessOrEqual", {x, to.number(f.low)}),
                 to.affine(to.affine(x, 1, -f.low), f.alpha), clipped(to, x, f.low, f.high)});
}

std::string applied(Builder& to, const UnaryFunction& f, const std::string& x) {
  const auto of_x = [&](const char* type) { return to.add(type, {x}); };
  const auto x_times = [&](const std::string& gate) { return to.add("Mul", {x, gate}); };
  using enum Unary;
  switch (f.kind) {
    case abs: return of_x("Abs");
    case square: return x_times(x);
    case sqrt: return of_x("Sqrt");
    case exp: return of_x("Exp");
    case silu: return x_times(of_x("Sigmoid"));
    case clip: return clipped(to, x, f.low, f.high);
    case rectify: return rectified(to, f, x);
    case elu: return to.add("Elu", {x}, {{"alpha", f.alpha}});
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
    case gelu_tanh: break;
  }
  const std::string cubic = x_times(to.affine(x_times(x), 0.044715F, 1));
  return x_times(to.add("Sigmoid", {to.affine(cubic, 1.59576912F)}));
}

std::string combined(Builder& to, Binary kind, const std::string& a, const std::string& b) {
  const auto of_both = [&](const char* type) { return to.add(type, {a, b}); };
  using enum Binary;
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
    case keep: break;
  }
  return to.add("Where", {to.add("Equal", {b, to.number(0)}), to.number(0), a});
}

/// `function` gets the node's first input, and that value's order.
template <class Function>
void map_first(Translation& to, const Node& node, Function function) {
  const Axes order = to.order_for(node);
  to.define(node.outputs[0], function(to.read(node.inputs[0], order), order), order);
}

void write_activate(Translation& to, const Node& node) {
  map_first(to, node, [&](std::string x, const Axes& order) {
    if (node.inputs.size() > 1) x = to.add("Add", {x, to.read(node.inputs[1], order)});
    return activated(to, descriptor<Activate>(node).kind, x);
  });
}

void write_softmax(Translation& to, const Node& node) {
  map_first(to, node, [&](const std::string& x, const Axes& order) {
    return to.add("Softmax", {x}, {{"axis", place_of(order.size() - 1, order)}});
  });
}

void write_unary(Translation& to, const Node& node) {
  to.traces().setting(node, [](const Node& twin) {
    const UnaryFunction f = unary_function_of(twin);
    return std::tuple(f.kind, f.low, f.high, f.alpha);
  });
  map_first(to, node, [&](const std::string& x, const Axes& /*order*/) {
    return applied(to, unary_function_of(node), x);
  });
}

void write_binary(Translation& to, const Node& node) {
  map_first(to, node, [&](const std::string& a, const Axes& order) {
    return combined(to, binary_kind_of(node), a, to.read(node.inputs[1], order));
  });
}

void write_affine(Translation& to, const Node& node) {
  const float scale = to.traces().setting(node, affine_scale_of);
  const float offset = to.traces().setting(node, affine_offset_of);
  map_first(to, node, [&](const std::string& x, const Axes& /*order*/) {
    return to.affine(x, scale, offset);
  });
}

void write_add(Translation& to, const Node& node) {
  const std::pair weights = to.traces().setting(node, [](const Node& twin) {
    return std::pair(descriptor<Add>(twin).weight_a, descriptor<Add>(twin).weight_b);
  });
  map_first(to, node, [&](const std::string& a, const Axes& order) {
    const std::string b = to.affine(to.read(node.inputs[1], order), std::abs(weights.second));
    return to.add(weights.second < 0 ? "Sub" : "Add", {to.affine(a, weights.first), b});
  });
}

/// Whether an affine operation divides by `count`.
bool divides_by(const Translation& to, const Node& node, const Size& count) {
  const std::vector<const Node*> twins = to.traces().twins(node);
  for (std::size_t t = 0; t < twins.size(); ++t) {
    const float product = affine_scale_of(*twins[t]) * static_cast<float>(count.in_trace(t));
    if (std::abs(product - 1) > 3e-7F || affine_offset_of(*twins[t]) != 0) return false;
  }
  return true;
}

/// Takes along the reductions of further axes, and the division that makes a sum a mean.
void write_reduce(Translation& to, const Node& node) {
  const Axes order = to.order_of(node.inputs[0]);
  const std::string x = to.read(node.inputs[0], order);
  const Reduction kind = reduction_of(node);
  Integers axes;
  Size count = 1;
  TensorId y;
  for (const Node* next = &node; next && reduction_of(*next) == kind;
       next = to.followed_by(y, "reduce")) {
    for (const std::size_t axis : to.traces().setting(*next, reduced_axes_of)) {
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
  const Node* next = to.followed_by(y, "affine");
  if (kind == Reduction::sum && next && divides_by(to, *next, count)) {
    to.define(next->outputs[0], to.add("ReduceMean", {x}, {{"axes", axes}}), order);
  }
}

void write_matmul(Translation& to, const Node& node) {
  const TensorId y = node.outputs[0];
  const std::string x = to.read(node.inputs[0]);
  const std::string w = to.read(node.inputs[1]);
  if (to.rank(y) != 2) return to.define(y, to.add("MatMul", {x, w}));
  define_biased(to, y, to.add("Gemm", {x, w, bias_after(to, y)}), plain_order(2));
}

std::string filled(Translation& to, const Node& node, float value) {
  return to.filled(to.list(to.sizes(node.outputs[0]), node), value);
}

void define_numbers(Translation& to, const Node& node, Floats values) {
  to.define_array(node.outputs[0], std::make_shared<Array>(Array{.values = std::move(values)}));
}

void write_fill(Translation& to, const Node& node) {
  const float value = to.traces().setting(node, fill_value_of);
  const std::optional<Shape> shape = fixed_shape(to.sizes(node.outputs[0]));
  if (shape) return define_numbers(to, node, Floats(element_count(*shape), value));
  to.define(node.outputs[0], filled(to, node, value));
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

void write_normal_noise(Translation& to, const Node& node) {
  to.define(node.outputs[0], to.add("RandomNormalLike", {filled(to, node, 0)}));
}

const Node* biasing(const Translation& to, TensorId product) {
  const Node* next = to.followed_by(product, "activate");
  return next && next->inputs.size() > 1 && to.array(next->inputs[1]) ? next : nullptr;
}

}  // namespace

std::string bias_after(Translation& to, TensorId product) {
  const Node* next = biasing(to, product);
  return next ? to.read(next->inputs[1]) : "";
}

void define_biased(Translation& to, TensorId product, const std::string& value, const Axes& order) {
  const Node* next = biasing(to, product);
  if (!next) return to.define(product, value, order);
  to.define(next->outputs[0], activated(to, descriptor<Activate>(*next).kind, value), order);
}

Rules arithmetic_rules() {
  return {{"activate", write_activate},
          {"softmax", write_softmax},
          {"unary", write_unary},
          {"binary", write_binary},
          {"affine", write_affine},
          {"add", write_add},
          {"reduce", write_reduce},
          {"matmul", write_matmul},
          {"fill", write_fill},
          {"constant", write_constant},
          {"iota", write_iota},
          {"dropout", write_dropout},
          {"normal_noise", write_normal_noise}};
}

}  // namespace trainer::to_onnx
