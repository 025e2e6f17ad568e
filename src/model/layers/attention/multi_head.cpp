// MultiHeadAttention and GroupQueryAttention: project to heads, attend, and project back.
//
//   inputs  query (batch, ..., features); a value that is else the query; a key that is else the
//           value; and with `attention_mask: true`, a last one of (batch, queries, keys)
//   y       (batch, ..., features), or `output_shape` in place of the features
//
// The masks of the value and the key hide keys. What a query gives that sees no key, or is itself
// masked, is as in Keras: see `masked_queries` in docs/layers.md.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/operations/arithmetic.h"
#include "graph/operations/einsum.h"
#include "graph/operations/matmul.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/attention/attend.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// Gathers an input's leading axes as (batch, windows, steps), where the steps attend to each
/// other.
class AttendedAxes {
 public:
  AttendedAxes(const Shape& input, const Shape& given) {
    Axes attended = resolve_axes(given, input);
    if (given.empty()) {
      attended.resize(input.size() - 2);
      std::iota(attended.begin(), attended.end(), 1);
    } else if (attended.back() + 1 == input.size()) {
      throw InputError("has the axis of the features among its attention_axes.",
                       "Name axes before the last.");
    }
    for (const bool are_steps : {false, true}) {
      for (std::size_t a = 0; a + 1 < input.size(); ++a) {
        if ((std::ranges::count(attended, a) > 0) != are_steps) continue;
        order_.push_back(a);
        (are_steps ? steps : outer).push_back(input[a]);
      }
    }
  }

  std::int64_t length() const { return element_count(steps); }
  Shape gathered(const Shape& inner) const {
    return joined({outer[0], element_count(without_batch(outer)), length()}, inner);
  }

  TensorId gather(Graph& graph, TensorId x, const Shape& inner) const {
    return reshape(graph, transpose(graph, x, with_rest(order_, graph.shape(x).size())),
                   gathered(inner));
  }
  TensorId scatter(Graph& graph, TensorId y, const Shape& inner) const {
    Axes back(order_.size());
    for (std::size_t a = 0; a < order_.size(); ++a) back[order_[a]] = a;
    const Shape shape = joined(joined(outer, steps), inner);
    return transpose(graph, reshape(graph, y, shape), with_rest(back, shape.size()));
  }
  static Shape joined(Shape a, const Shape& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }

  Shape outer, steps;

 private:
  static Axes with_rest(Axes order, std::size_t rank) {
    while (order.size() < rank) order.push_back(order.size());
    return order;
  }

  Axes order_;
};

/// Each has the five axes of the scores: (batch, windows, heads, queries, keys).
struct HeadMasks {
  TensorId queries, keys;
  TensorId pairs;  ///< All that is not of one side alone.
  bool is_causal = false;
};

class MultiHeadAttention {
 public:
  explicit MultiHeadAttention(Arguments& arguments)
      : kernel_(arguments, "kernel", Initializer::glorot_uniform()),
        bias_(arguments, "bias", Initializer::constant(0)),
        dropout_(static_cast<float>(arguments.fraction("dropout", 0))),
        window_(arguments.integer("sliding_window", 0, 1)),
        has_bias_(arguments.boolean("use_bias", true)),
        has_gate_(arguments.boolean("use_gate", false)),
        has_mask_input_(arguments.boolean("attention_mask", false)),
        is_causal_(arguments.boolean("use_causal_mask", false)),
        gives_scores_(arguments.boolean("return_attention_scores", false)),
        always_averages_(arguments.choice("masked_queries", {"auto", "mean"}) == 1),
        takes_masks_off_(arguments.boolean("takes_masks", false)) {
    arguments.find("seed");
    arguments.find("flash_attention");
    if (const Config* penalty = arguments.find("activity_regularizer")) {
      penalty->refuse("left out", "Follow the layer with an ActivityRegularization.");
    }
    if (arguments.is("MultiHeadAttention")) {
      heads_ = key_heads_ = arguments.require("num_heads").integer(1);
      width_ = arguments.require("key_dim").integer(1);
      value_width_ = arguments.integer("value_dim", width_, 1);
      axes_ = read_axes(arguments, "attention_axes", {});
      if (const Config* shape = arguments.find("output_shape")) {
        output_ = read_sizes(*shape, shape->elements().size());
      }
      return;
    }
    heads_ = arguments.require("num_query_heads").integer(1);
    key_heads_ = arguments.require("num_key_value_heads").integer(1);
    width_ = value_width_ = arguments.require("head_dim").integer(1);
    if (heads_ % key_heads_ != 0) {
      arguments.require("num_key_value_heads").refuse("a divisor of num_query_heads");
    }
  }

  TensorIds operator()(Lowering& lowering, const TensorIds& all) const {
    Graph& graph = lowering.graph();
    const TensorIds inputs(all.begin(), all.end() - (has_mask_input_ ? 1 : 0));
    if (inputs.empty() || inputs.size() > 3) {
      refuse_shapes(graph, all, "a query, then perhaps a value, a key and a mask");
    }
    const TensorId query = inputs[0], value = inputs[std::min<std::size_t>(1, inputs.size() - 1)],
                   key = inputs.back();
    for (const TensorId x : inputs) require_rank(graph.shape(x), 2, "(steps, features)");
    const AttendedAxes from(graph.shape(query), axes_), to(graph.shape(value), axes_),
        of_key(graph.shape(key), axes_);
    if (from.outer != to.outer || to.outer != of_key.outer || to.steps != of_key.steps ||
        from.steps.size() != to.steps.size()) {
      refuse_shapes(graph, inputs,
                    "equal on the axes that do not attend, and the value's and the key's on all "
                    "but the last");
    }

    const auto heads = [&](const char* name, TensorId x, const AttendedAxes& axes,
                           const Shape& shape) {
      const std::int64_t features = graph.spec(x).channels();
      return reshape(graph,
                     project(lowering, name, axes.gather(graph, x, {features}), {features}, shape),
                     axes.gathered(shape));
    };
    AttentionInputs projected{heads("query", query, from, {heads_, width_}),
                              heads("key", key, to, {key_heads_, width_})};
    const TensorId gate =
        has_gate_ ? heads("gate", query, from, {heads_, value_width_}) : TensorId{};
    projected.value = heads("value", value, to, {key_heads_, value_width_});

    HeadMasks masks = masks_of(lowering, {query, value, key}, from, to);
    if (has_mask_input_) {
      masks.pairs = both_masks(graph, masks.pairs, given_mask(graph, all.back(), from, to));
    }
    const bool averages =
        always_averages_ || (dropout_ == 0 && !gives_scores_ && graph.shape(query).size() == 3);
    TensorIds outputs = gives_scores_
                            ? attend_with_scores(lowering, projected, masks, averages)
                            : TensorIds{attend_in_one(lowering, projected, masks, averages)};
    TensorId& y = outputs[0];
    if (gate) y = multiply(graph, y, unary(graph, ScalarOp::sigmoid, gate));
    const Shape output = output_.empty() ? Shape{graph.spec(query).channels()} : output_;
    y = from.scatter(graph,
                     project(lowering, "attention_output",
                             reshape(graph, y, from.gathered({heads_ * value_width_})),
                             {heads_, value_width_}, output),
                     output);
    if (gives_scores_) {
      outputs[1] = reshape(graph, outputs[1],
                           AttendedAxes::joined(AttendedAxes::joined(from.outer, {heads_}),
                                                AttendedAxes::joined(from.steps, to.steps)));
    }
    if (output.size() == 1) lowering.set_mask(y, lowering.mask_of(query));
    if (lowering.mask_of(query) && !masks.queries) lowering.take_mask_off(y);
    for (const TensorId x : inputs) {
      if (takes_masks_off_) lowering.take_mask_off(x);
    }
    return outputs;
  }

 private:
  /// x's last axis holds `in`, and the result's `out`.
  TensorId project(Lowering& lowering, const char* name, TensorId x, const Shape& in,
                   const Shape& out) const {
    Graph& graph = lowering.graph();
    const std::int64_t units = element_count(out);
    WeightArguments kernel = kernel_;
    kernel.initializer.outputs = units;
    return lowering.in_scope(name, [&] {
      const TensorId w = reshape(graph, kernel.declare(lowering, AttendedAxes::joined(in, out)),
                                 {element_count(in), units});
      const TensorId y = matmul(graph, lowering.in_compute_type(x), w);
      return has_bias_ ? activate(graph, y, ScalarOp::copy,
                                  reshape(graph, bias_.declare(lowering, out), {units}))
                       : y;
    });
  }

  /// Of the query, the value and the key.
  HeadMasks masks_of(Lowering& lowering, const TensorIds& inputs, const AttendedAxes& from,
                     const AttendedAxes& to) const {
    Graph& graph = lowering.graph();
    const std::int64_t batch = from.outer[0], queries = from.length(), keys = to.length();
    HeadMasks masks{.queries = lowering.attached_mask_of(inputs[0]),
                    .keys = inputs[1] == inputs[2]
                                ? lowering.attached_mask_of(inputs[1])
                                : both_masks(graph, lowering.attached_mask_of(inputs[1]),
                                             lowering.attached_mask_of(inputs[2])),
                    .is_causal = is_causal_};
    if (graph.shape(inputs[0]).size() > 3 &&
        (masks.queries || masks.keys || is_causal_ || window_ > 0)) {
      throw InputError("has a mask, and more than one axis between the batch and the features.",
                       "Join those axes with Reshape, or pass an attention_mask.");
    }
    if (masks.queries) masks.queries = reshape(graph, masks.queries, {batch, 1, 1, queries, 1});
    if (masks.keys) masks.keys = reshape(graph, masks.keys, {batch, 1, 1, 1, keys});
    if (window_ > 0) {
      masks.pairs = reshape(graph, band_mask(graph, queries, keys, window_ - 1, window_ - 1),
                            {1, 1, 1, queries, keys});
    }
    return masks;
  }

  /// Keras gives it the axes that it lacks just before the queries'.
  TensorId given_mask(Graph& graph, TensorId mask, const AttendedAxes& from,
                      const AttendedAxes& to) const {
    const Shape scores = AttendedAxes::joined(AttendedAxes::joined(from.outer, {heads_}),
                                              AttendedAxes::joined(from.steps, to.steps));
    Shape shape = graph.shape(mask);
    const auto pair_axes = 2 * std::ssize(from.steps);
    if (std::ssize(shape) > pair_axes && shape.size() < scores.size()) {
      shape.insert(shape.end() - pair_axes, scores.size() - shape.size(), 1);
    }
    if (shape.size() != scores.size() || broadcast_shape(shape, scores) != scores) {
      throw InputError(fmt::format("gets an attention_mask of shape {}, but its scores are {}.",
                                   to_string(without_batch(graph.shape(mask))),
                                   to_string(without_batch(scores))),
                       "Give it the shape (queries, keys), where either may be 1.");
    }
    // A group of axes that is joined must be whole, or all of size 1.
    Shape whole = shape, joined{shape[0]};
    auto first = whole.begin() + 1;
    for (const Shape& group : {without_batch(from.outer), Shape{heads_}, from.steps, to.steps}) {
      const bool is_shared = std::count(first, first + std::ssize(group), 1) == std::ssize(group);
      if (!is_shared) std::ranges::copy(group, first);
      joined.push_back(is_shared ? 1 : element_count(group));
      first += std::ssize(group);
    }
    const TensorId flags = binary(graph, ScalarOp::not_equal,
                                  stop_gradient(graph, cast(graph, mask, DataType::f32)), 0.0F);
    return reshape(graph, broadcast(graph, reshape(graph, flags, shape), whole), joined);
  }

  /// Each key head once for each of its query heads.
  TensorId for_all_heads(Graph& graph, TensorId x) const {
    const Shape& s = graph.shape(x);
    if (heads_ == key_heads_) return x;
    const TensorId copies =
        broadcast(graph, reshape(graph, x, {s[0], s[1], s[2], key_heads_, 1, s[4]}),
                  {s[0], s[1], s[2], key_heads_, heads_ / key_heads_, s[4]});
    return reshape(graph, copies, {s[0], s[1], s[2], heads_, s[4]});
  }

  static TensorId all_pairs(Graph& graph, const HeadMasks& masks, std::int64_t queries,
                            std::int64_t keys) {
    const TensorId earlier =
        masks.is_causal
            ? reshape(graph, band_mask(graph, queries, keys, queries, 0), {1, 1, 1, queries, keys})
            : TensorId{};
    return both_masks(graph, both_masks(graph, masks.keys, masks.pairs), earlier);
  }

  TensorId attend_in_one(Lowering& lowering, AttentionInputs inputs, const HeadMasks& masks,
                         bool averages) const {
    Graph& graph = lowering.graph();
    const std::int64_t queries = graph.shape(inputs.query)[2], keys = graph.shape(inputs.key)[2];
    inputs.mask = both_masks(graph, masks.keys, masks.pairs);
    const TensorId y = attend(lowering, inputs, {.is_causal = is_causal_, .dropout = dropout_});

    // The operation gives zeros for a query that sees no key.
    TensorId sees = masks.queries;
    if (averages && inputs.mask) {
      const bool is_prefix = is_causal_ && !masks.pairs && queries == keys;
      const TensorId count =
          is_prefix ? transpose(graph, cumulative_sum(graph, masks.keys, 4), {0, 1, 2, 4, 3})
                    : reduce(graph, Reduction::sum, all_pairs(graph, masks, queries, keys), {4});
      sees = both_masks(graph, sees, binary(graph, ScalarOp::greater, count, 0.0F));
    }
    if (!sees) return y;
    sees = transpose(graph, sees, {0, 1, 3, 2, 4});
    if (!averages) return multiply(graph, y, sees);
    return where(graph, sees, y, for_all_heads(graph, mean(graph, inputs.value, {2})));
  }

  TensorIds attend_with_scores(Lowering& lowering, const AttentionInputs& inputs,
                               const HeadMasks& masks, bool averages) const {
    Graph& graph = lowering.graph();
    const TensorId mask = both_masks(
        graph, masks.queries,
        all_pairs(graph, masks, graph.shape(inputs.query)[2], graph.shape(inputs.key)[2]));
    const TensorId query = affine(graph, inputs.query, 1 / std::sqrt(static_cast<float>(width_)));
    TensorId scores = masked_softmax(
        graph, einsum(graph, "bwqhd,bwkhd->bwhqk", {query, for_all_heads(graph, inputs.key)}),
        mask);
    if (!averages) scores = both_masks(graph, scores, mask);
    const TensorId weights =
        lowering.training() && dropout_ > 0 ? lowering.dropout(scores, dropout_) : scores;
    return {einsum(graph, "bwhqk,bwkhd->bwqhd",
                   {lowering.in_compute_type(weights), for_all_heads(graph, inputs.value)}),
            scores};
  }

  WeightArguments kernel_, bias_;
  float dropout_;
  std::int64_t window_;
  bool has_bias_, has_gate_, has_mask_input_, is_causal_, gives_scores_, always_averages_,
      takes_masks_off_;
  std::int64_t heads_ = 0, key_heads_ = 0, width_ = 0, value_width_ = 0;
  Shape axes_, output_;
};

Layer multi_head_attention_layer(Arguments& arguments) { return MultiHeadAttention(arguments); }

// Keras saves GroupQueryAttention under the other name.
const LayerRegistration kMultiHeadAttentionLayer(
    {"MultiHeadAttention", "GroupQueryAttention", "GroupedQueryAttention"},
    multi_head_attention_layer, {.needs_batch = true, .names_inputs = true}, Arity::any);

}  // namespace
}  // namespace trainer
