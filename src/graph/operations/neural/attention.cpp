#include "graph/operations/neural/attention.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

template <class Tensor, class Input, class Output>
AttentionRoles<Tensor> assign_roles(const Attention& p, const Input& input, const Output& output) {
  AttentionRoles<Tensor> roles;
  std::size_t read = 0;
  for (Tensor* role : {&roles.q, &roles.k, &roles.v}) *role = input(read++);
  if (p.has_mask) roles.mask = input(read++);
  if (p.has_bias) roles.bias = input(read++);
  if (p.dropout.rate > 0) roles.step_input = input(read++);
  std::size_t written = 0;
  if (p.pass == Attention::Pass::forward) {
    for (Tensor* role : {&roles.y, &roles.statistics}) *role = output(written++);
    return roles;
  }
  for (Tensor* role : {&roles.y, &roles.statistics, &roles.dy}) *role = input(read++);
  for (Tensor* role : {&roles.dq, &roles.dk, &roles.dv}) *role = output(written++);
  if (p.has_bias_gradient) roles.dbias = output(written);
  return roles;
}

/// (batch, windows...) of a query or a bias, followed by other sizes.
Shape sequences_and(const Shape& shape, const Shape& last) {
  Shape result(shape.begin(), shape.end() - 3);
  result.insert(result.end(), last.begin(), last.end());
  return result;
}

std::int64_t window_count(const Shape& shape) {
  return group_axes(shape, 1, shape.size() - 3).length;
}

/// The sizes that the three inputs give.
Attention attention_between(const Shape& q, const Shape& k, const Shape& v) {
  const auto refuse = [&](const char* remedy) {
    throw InputError(fmt::format("has a query of shape {}, a key of shape {} and a value of shape "
                                 "{}, which do not fit together.",
                                 to_string(without_batch(q)), to_string(without_batch(k)),
                                 to_string(without_batch(v))),
                     remedy);
  };
  if (q.size() < 4 || k.size() != q.size() || v.size() != q.size()) {
    refuse("Reshape each to (length, heads, width).");
  }
  const std::size_t length = q.size() - 3;
  const Attention p{.batch = q[0],
                    .windows = window_count(q),
                    .queries = q[length],
                    .keys = k[length],
                    .heads = q[length + 1],
                    .key_heads = k[length + 1],
                    .width = q.back(),
                    .value_width = v.back()};
  if (k != sequences_and(q, {p.keys, p.key_heads, p.width})) {
    refuse("Give the key the query's width, and the same axes before its length.");
  }
  if (v != sequences_and(q, {p.keys, p.key_heads, p.value_width})) {
    refuse("Give the value the key's sizes on all axes but the last.");
  }
  if (p.heads % p.key_heads != 0) refuse("Make the query's heads a multiple of the key's.");
  return p;
}

bool repeats_to(const Shape& shape, const Shape& whole) {
  return shape.size() == whole.size() && broadcast_shape(shape, whole) == whole;
}

/// The mask in the scores' axes.
TensorId mask_of_scores(Graph& graph, TensorId mask, const Shape& scores) {
  const Shape& given = graph.shape(mask);
  const Shape by_key = sequences_and(scores, {scores.back()});
  if (repeats_to(given, scores)) return mask;
  if (!repeats_to(given, by_key)) {
    throw InputError(
        fmt::format("has a mask of shape {}.", to_string(without_batch(given))),
        fmt::format("Give it the shape {}, or else {} with 1 on any axis.",
                    to_string(without_batch(by_key)), to_string(without_batch(scores))));
  }
  Shape shape = given;
  shape.insert(shape.end() - 1, 2, 1);
  return reshape(graph, mask, shape);
}

/// With all keys, and with all windows or one.
TensorId regular_bias(Graph& graph, TensorId bias, const Shape& scores) {
  Shape shape = graph.shape(bias);
  if (window_count(shape) > 1) std::copy(scores.begin() + 1, scores.end() - 3, shape.begin() + 1);
  shape.back() = scores.back();
  return broadcast(graph, bias, shape);
}

/// The mask and the bias as the node takes them. A mask that varies by head or query is a bias.
std::pair<TensorId, TensorId> mask_and_bias(Graph& graph, TensorId mask, TensorId bias,
                                            const Shape& scores, bool adds_mask) {
  if (bias && !repeats_to(graph.shape(bias), scores)) {
    throw InputError(
        fmt::format("has a bias of shape {}.", to_string(without_batch(graph.shape(bias)))),
        fmt::format("Give it the shape {}, with 1 on any axis.", to_string(without_batch(scores))));
  }
  if (bias) bias = cast(graph, bias, DataType::f32);
  if (mask) {
    mask = mask_of_scores(graph, cast(graph, mask, DataType::f32), scores);
    const Shape row = sequences_and(scores, {1, 1, scores.back()});
    if (!adds_mask && repeats_to(graph.shape(mask), row)) {
      mask = reshape(graph, broadcast(graph, mask, row), sequences_and(scores, {scores.back()}));
    } else {
      bias = elementwise(graph, ScalarOp::where,
                         {mask, bias ? TensorOrNumber(bias) : TensorOrNumber(0.0F), -INFINITY});
      mask = {};
    }
  }
  return {mask, bias ? regular_bias(graph, bias, scores) : bias};
}

}  // namespace

std::int64_t Attention::visible_pairs() const {
  const std::int64_t side = is_causal ? std::min(queries, keys) : 0;
  return side * (side + 1) / 2 + (queries - side) * keys;
}

void Attention::differentiate(Backward& backward) const {
  ensure(pass == Pass::forward, "attention's backward pass has no gradient");
  Graph& graph = backward.graph();
  const std::size_t bias_input = has_mask ? 4 : 3;
  Attention operation = *this;
  operation.pass = Pass::backward;
  operation.has_bias_gradient = has_bias && backward.needs(bias_input);

  std::vector<std::size_t> receivers{0, 1, 2};
  if (operation.has_bias_gradient) receivers.push_back(bias_input);
  std::vector<TensorSpec> results;
  results.reserve(receivers.size());
  for (const std::size_t input : receivers) results.push_back(graph.spec(backward.input(input)));
  TensorIds inputs = backward.node().inputs;
  inputs.insert(inputs.end(), {backward.output(0), backward.output(1), backward.gradient()});
  const TensorIds gradients = graph.add_node(Operation(operation), inputs, results);
  for (std::size_t i = 0; i < receivers.size(); ++i) backward.give(receivers[i], gradients[i]);
}

AttentionRoles<TensorId> roles_of(const Attention& problem, const Node& node) {
  return assign_roles<TensorId>(
      problem, [&](std::size_t i) { return node.inputs[i]; },
      [&](std::size_t i) { return node.outputs[i]; });
}

AttentionRoles<void*> roles_of(const Attention& problem, const Operands& io) {
  return assign_roles<void*>(
      problem, [&](std::size_t i) { return io.in(i).values.data; },
      [&](std::size_t i) { return io.out(i).values.data; });
}

TensorId attention(Graph& graph, const AttentionInputs& inputs, const AttentionOptions& options) {
  const Shape& q = graph.shape(inputs.query);
  Attention p = attention_between(q, graph.shape(inputs.key), graph.shape(inputs.value));
  const DataType given = graph.spec(inputs.query).type;
  p.type = given == DataType::bf16 || given == DataType::f16 ? given : DataType::f32;
  p.scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(p.width)));
  p.is_causal = options.is_causal;
  const auto [mask, bias] =
      mask_and_bias(graph, inputs.mask, inputs.bias, sequences_and(q, {p.heads, p.queries, p.keys}),
                    options.adds_mask);

  TensorIds operands{cast(graph, inputs.query, p.type), cast(graph, inputs.key, p.type),
                     cast(graph, inputs.value, p.type)};
  if (mask) {
    p.has_mask = true;
    operands.push_back(mask);
  }
  if (bias) {
    const Shape& sizes = graph.shape(bias);
    p.has_bias = true;
    p.bias = {sizes[0], window_count(sizes), sizes[sizes.size() - 3], sizes[sizes.size() - 2]};
    operands.push_back(bias);
  }
  if (options.dropout.rate > 0) {
    p.dropout = options.dropout;
    operands.push_back(options.step_input);
  }
  return graph.add_node(Operation(p), operands,
                        {{sequences_and(q, {p.queries, p.heads, p.value_width}), p.type},
                         {{2, p.batch, p.windows, p.heads, p.queries}}})[0];
}

}  // namespace trainer
