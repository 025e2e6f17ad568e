// Attention (Luong's) and AdditiveAttention (Bahdanau's): y = dropout(softmax(scores)) value
//
//   inputs  query (batch, queries, width), value (batch, keys, any), and a key that is else the
//   value scores  query . key * scale; with score_mode concat, weight * sum(tanh(scale * (query +
//   key)));
//           for AdditiveAttention, sum(scale * tanh(query + key))
//
// The value's mask hides keys, and a masked query gives zeros.

#include "graph/operations/arithmetic.h"
#include "graph/operations/einsum.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/attention/attend.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

class SingleHeadAttention {
 public:
  explicit SingleHeadAttention(Arguments& arguments)
      : score_(arguments.is("AdditiveAttention")
                   ? Score::additive
                   : static_cast<Score>(arguments.choice("score_mode", {"dot", "concat"}))),
        has_scale_(arguments.boolean("use_scale", score_ == Score::additive)),
        dropout_(static_cast<float>(arguments.fraction("dropout", 0))),
        is_causal_(arguments.boolean("use_causal_mask", false)),
        gives_scores_(arguments.boolean("return_attention_scores", false)) {
    arguments.find("seed");
  }

  TensorIds operator()(Lowering& lowering, const TensorIds& inputs) const {
    Graph& graph = lowering.graph();
    TensorId query = inputs[0];
    const TensorId value = inputs[1], key = inputs.back();
    const Shape &q = graph.shape(query), &v = graph.shape(value), &k = graph.shape(key);
    if (inputs.size() > 3 || q.size() != 3 || v.size() != 3 || k.size() != 3 || q[2] != k[2] ||
        v[1] != k[1]) {
      refuse_shapes(graph, inputs,
                    "a query, a value and perhaps a key, each (steps, features), with the key as "
                    "wide as the query");
    }
    TensorId scale;
    if (has_scale_) {
      scale = score_ == Score::additive
                  ? lowering.weight("scale", {q[2]}, Initializer::glorot_uniform())
                  : lowering.weight("scale", {1}, Initializer::constant(1));
    }
    if (scale && score_ == Score::dot) query = multiply(graph, query, scale);

    TensorIds outputs;
    if (score_ == Score::dot && !gives_scores_) {
      const auto as_head = [&](TensorId x, const Shape& s) {
        return reshape(graph, x, {s[0], s[1], 1, s[2]});
      };
      const TensorId y = attend(
          lowering,
          {as_head(query, q), as_head(key, k), as_head(value, v), lowering.attached_mask_of(value)},
          {1, is_causal_, dropout_});
      outputs = {reshape(graph, y, {q[0], q[1], v[2]})};
    } else {
      TensorId mask = lowering.attached_mask_of(value);
      if (mask) mask = reshape(graph, mask, {v[0], 1, v[1]});
      if (is_causal_) mask = both_masks(graph, mask, band_mask(graph, q[1], k[1], q[1], 0));
      TensorId weights =
          both_masks(graph, masked_softmax(graph, scores(lowering, query, key, scale), mask), mask);
      if (lowering.training() && dropout_ > 0) weights = lowering.dropout(weights, dropout_);
      outputs = {einsum(graph, "bqk,bkd->bqd", {lowering.in_compute_type(weights), value})};
      if (gives_scores_) outputs.push_back(weights);
    }
    if (const TensorId mask = lowering.attached_mask_of(inputs[0])) {
      outputs[0] = multiply(graph, outputs[0], mask_column(graph, mask));
    }
    return outputs;
  }

 private:
  enum class Score { dot, concat, additive };

  TensorId scores(Lowering& lowering, TensorId query, TensorId key, TensorId scale) const {
    Graph& graph = lowering.graph();
    if (score_ == Score::dot) {
      return einsum(graph, "bqd,bkd->bqk", {lowering.in_compute_type(query), key});
    }
    const Shape &q = graph.shape(query), &k = graph.shape(key);
    TensorId terms = binary(graph, ScalarOp::add, reshape(graph, query, {q[0], q[1], 1, q[2]}),
                            reshape(graph, key, {k[0], 1, k[1], k[2]}));
    if (scale && score_ == Score::concat) terms = multiply(graph, terms, scale);
    terms = unary(graph, ScalarOp::tanh, terms);
    if (scale && score_ == Score::additive) terms = multiply(graph, terms, scale);
    const TensorId sums =
        reshape(graph, reduce(graph, Reduction::sum, terms, {3}), {q[0], q[1], k[1]});
    if (score_ == Score::additive) return sums;
    return multiply(graph, sums,
                    lowering.weight("concat_score_weight", {1}, Initializer::constant(1)));
  }

  Score score_;
  bool has_scale_;
  float dropout_;
  bool is_causal_, gives_scores_;
};

Layer single_head_attention_layer(Arguments& arguments) { return SingleHeadAttention(arguments); }

const LayerRegistration kSingleHeadAttentionLayer({"Attention", "AdditiveAttention"},
                                                  single_head_attention_layer,
                                                  {.keeps_mask = true, .needs_batch = true},
                                                  Arity::several);

}  // namespace
}  // namespace trainer
