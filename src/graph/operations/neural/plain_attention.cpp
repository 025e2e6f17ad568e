// Attention's definition in other operations.

#include <cmath>
#include <set>

#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

class PlainAttention {
 public:
  PlainAttention(Graph& graph, const Attention& p, const Node& node)
      : graph_(graph), p_(p), node_(node), io_(roles_of(p, node)) {}

  void add() const {
    const TensorId q = by_key_head(affine(graph_, io_.q, p_.scale)), k = by_key_head(io_.k);
    const TensorId v = by_key_head(io_.v);
    const TensorId probabilities = probabilities_of(matmul(graph_, q, k, {.b = true}));
    const TensorId weights = grouped(dropped(cast(graph_, probabilities, p_.type)));
    if (p_.pass == Attention::Pass::forward) {
      give_by_position(io_.y, matmul(graph_, weights, v));
      return give(io_.statistics, fill(graph_, graph_.spec(io_.statistics), 0));
    }

    const TensorId dy = by_key_head(io_.dy);
    give_by_position(io_.dv, matmul(graph_, weights, dy, {.a = true}));
    const TensorId dp = dropped(as_scores(matmul(graph_, dy, v, {.b = true})));
    const TensorId mean =
        reduce(graph_, Reduction::sum, multiply(graph_, dp, probabilities), {key_axis()});
    const TensorId ds =
        multiply(graph_, probabilities, binary(graph_, ScalarOp::subtract, dp, mean));
    if (io_.dbias) give(io_.dbias, sum_to(graph_, ds, graph_.shape(io_.dbias)));
    const TensorId narrow = grouped(cast(graph_, ds, p_.type));
    give_by_position(io_.dk, matmul(graph_, narrow, q, {.a = true}));
    give_by_position(io_.dq, affine(graph_, matmul(graph_, narrow, k), p_.scale));
  }

 private:
  TensorId probabilities_of(TensorId products) const {
    TensorId scores = as_scores(products);
    const auto hide_unless = [&](TensorId is_seen) {
      scores =
          elementwise(graph_, ScalarOp::where, {is_seen, scores, -INFINITY}, graph_.spec(scores));
    };
    if (io_.bias) scores = binary(graph_, ScalarOp::add, scores, io_.bias);
    if (io_.mask) hide_unless(reshaped(io_.mask, 1, 1, p_.keys));
    if (p_.is_causal) {
      const TensorId query = reshape(graph_, iota(graph_, p_.queries), {p_.queries, 1});
      hide_unless(binary(graph_, ScalarOp::greater_equal, query, iota(graph_, p_.keys)));
    }
    if (!io_.bias && !io_.mask) return softmax(graph_, scores);
    const TensorId peak = reduce(graph_, Reduction::maximum, scores, {key_axis()});
    const TensorId sees_any = binary(graph_, ScalarOp::not_equal, peak, -INFINITY);
    return binary(graph_, ScalarOp::keep, softmax(graph_, scores), sees_any);
  }

  TensorId dropped(TensorId x) const {
    if (!io_.step_input) return x;
    const std::int64_t rows = p_.dropout.rows_per_sample;
    const Shape by_sample{p_.batch / rows, rows, p_.windows, p_.heads, p_.queries, p_.keys};
    const TensorId y = dropout(graph_, reshape(graph_, x, by_sample), io_.step_input,
                               p_.dropout.rate, p_.dropout.stream);
    return reshape(graph_, y, graph_.shape(x));
  }

  std::size_t key_axis() const { return graph_.shape(io_.q).size() - 1; }

  /// To (batch, windows..., heads, rows, columns).
  TensorId reshaped(TensorId x, std::int64_t heads, std::int64_t rows, std::int64_t columns) const {
    Shape shape = graph_.shape(io_.q);
    shape.resize(shape.size() - 3);
    shape.insert(shape.end(), {heads, rows, columns});
    return reshape(graph_, x, shape);
  }
  TensorId as_scores(TensorId x) const {
    return cast(graph_, reshaped(x, p_.heads, p_.queries, p_.keys), DataType::f32);
  }
  /// The heads that share a key head become one matrix, so no key is repeated.
  TensorId grouped(TensorId x) const {
    const Shape& shape = graph_.shape(x);
    const std::int64_t group = shape[key_axis() - 2] / p_.key_heads;
    return reshaped(x, p_.key_heads, group * shape[key_axis() - 1], shape.back());
  }
  TensorId by_key_head(TensorId x) const {
    return grouped(move_axis(graph_, x, key_axis() - 1, key_axis() - 2));
  }

  void give_by_position(TensorId output, TensorId x) const {
    const Shape& shape = graph_.shape(output);
    x = reshaped(x, shape[key_axis() - 1], shape[key_axis() - 2], shape.back());
    give(output, move_axis(graph_, x, key_axis() - 2, key_axis() - 1));
  }
  void give(TensorId output, TensorId x) const {
    Node copy = node_;
    copy.outputs = {output};
    make_elementwise(graph_, copy, ScalarOp::copy, {x});
    graph_.append(std::move(copy));
  }

  Graph& graph_;
  const Attention& p_;
  const Node& node_;
  AttentionRoles<TensorId> io_;
};

}  // namespace

void add_plain_attention(Graph& graph, const Node& node) {
  PlainAttention(graph, *node.operation.as<Attention>(), node).add();
}

Graph with_plain_attention(const Graph& graph,
                           const std::function<bool(const Attention&)>& is_served) {
  std::set<TensorId> refused;  // The statistics, which are common to both passes.
  for (const Node& node : graph.nodes()) {
    const auto* p = node.operation.as<Attention>();
    if (p && !is_served(*p)) refused.insert(roles_of(*p, node).statistics);
  }
  if (refused.empty()) return graph;

  Graph result = graph.without_nodes();
  for (const Node& node : graph.nodes()) {
    if (node.is_backward) result.begin_backward();
    result.set_layer(node.layer);
    const auto* p = node.operation.as<Attention>();
    if (p && refused.contains(roles_of(*p, node).statistics)) {
      add_plain_attention(result, node);
    } else {
      result.append(node);
    }
  }
  return result;
}

}  // namespace trainer
