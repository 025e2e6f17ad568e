// Add, Subtract, Multiply, Average, Maximum and Minimum, element by element. As in Keras, an axis
// of size 1 is repeated, and an input with fewer axes gets new ones right after the batch.

#include <algorithm>
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

enum class Merge { add, subtract, multiply, average, maximum, minimum };

TensorIds with_equal_ranks(Graph& graph, const TensorIds& inputs) {
  std::size_t rank = 0;
  for (const TensorId input : inputs) rank = std::max(rank, graph.shape(input).size());
  TensorIds raised;
  std::optional<Shape> common = Shape{};
  for (const TensorId input : inputs) {
    Shape shape = graph.shape(input);
    shape.insert(shape.begin() + 1, rank - shape.size(), 1);
    common = broadcast_shape(*common, shape);
    if (!common) refuse_shapes(graph, inputs, "equal, or 1 where they differ");
    raised.push_back(reshape(graph, input, shape));
  }
  return raised;
}

TensorId combine(Graph& graph, Merge merge, TensorId a, TensorId b) {
  constexpr std::array kKinds{ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply,
                              ScalarOp::add, ScalarOp::maximum,  ScalarOp::minimum};
  const ScalarOp kind = kKinds.at(static_cast<std::size_t>(merge));
  if (kind == ScalarOp::add && graph.shape(a) == graph.shape(b)) return add(graph, a, b);
  return binary(graph, kind, a, b);
}

/// Combines only those inputs that keep a step. Where none does, a product is 0.
TensorId combine_kept(Lowering& lowering, Merge merge, const TensorIds& inputs,
                      const TensorIds& terms) {
  Graph& graph = lowering.graph();
  const auto kept_steps = [&](std::size_t i) {
    const TensorId mask = lowering.mask_of(inputs[i]);
    if (!mask) return mask;
    Shape column = graph.shape(terms[i]);
    column.back() = 1;
    return reshape(graph, mask, column);
  };
  const auto chosen = [&](TensorId kept, TensorId x, TensorId other) {
    return kept ? where(graph, kept, x, other) : x;
  };
  const bool is_product = merge == Merge::multiply;
  const TensorId one = constant(graph, 1);
  TensorId kept = kept_steps(0);
  TensorId y = is_product ? chosen(kept, terms[0], one) : terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    const TensorId own = kept_steps(i);
    const TensorId x = chosen(own, terms[i], is_product ? one : y);
    y = combine(graph, merge, is_product ? y : chosen(kept, y, x), x);
    kept = kept && own ? binary(graph, ScalarOp::maximum, kept, own) : TensorId{};
  }
  return is_product ? chosen(kept, y, constant(graph, 0)) : y;
}

TensorId combine_all(Graph& graph, Merge merge, TensorIds terms) {
  const Axes order = undo_transposes(graph, terms);
  TensorId y = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) y = combine(graph, merge, y, terms[i]);
  if (merge == Merge::average) y = affine(graph, y, 1 / static_cast<float>(terms.size()));
  return transpose(graph, y, order);
}

}  // namespace

TensorId merge_masks(Lowering& lowering, const TensorIds& inputs, bool needs_all) {
  Graph& graph = lowering.graph();
  TensorId merged;
  for (const TensorId input : inputs) {
    const TensorId mask = lowering.mask_of(input);
    if (!mask && !needs_all) return {};
    if (!mask || mask == merged) continue;
    if (merged && graph.shape(mask) != graph.shape(merged)) {
      refuse_shapes(graph, inputs, "equal in their steps, as they are masked");
    }
    merged = merged ? binary(graph, needs_all ? ScalarOp::minimum : ScalarOp::maximum, merged, mask)
                    : mask;
  }
  return merged;
}

template <Merge kMerge>
static Layer merge_layer(Arguments& arguments) {
  const bool needs_all = needs_all_masks(arguments);
  const bool may_skip =
      kMerge == Merge::multiply || kMerge == Merge::maximum || kMerge == Merge::minimum;
  const bool skips_masked = may_skip && arguments.boolean("skips_masked", false);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    if (kMerge == Merge::subtract && inputs.size() != 2) refuse_shapes(graph, inputs, "two");
    const TensorIds terms = with_equal_ranks(graph, inputs);
    const auto is_masked = [&](TensorId x) { return static_cast<bool>(lowering.mask_of(x)); };
    const TensorId y = skips_masked && std::ranges::any_of(inputs, is_masked)
                           ? combine_kept(lowering, kMerge, inputs, terms)
                           : combine_all(graph, kMerge, terms);

    const TensorId mask = merge_masks(lowering, inputs, needs_all);
    const Shape rows(graph.shape(y).begin(), graph.shape(y).end() - 1);
    if (mask && graph.shape(mask) == rows) lowering.set_mask(y, mask);
    return y;
  };
}

const LayerRegistration kAddLayer({"Add"}, merge_layer<Merge::add>, {}, Arity::several);
const LayerRegistration kSubtractLayer({"Subtract"}, merge_layer<Merge::subtract>, {},
                                       Arity::several);
const LayerRegistration kMultiplyLayer({"Multiply"}, merge_layer<Merge::multiply>, {},
                                       Arity::several);
const LayerRegistration kAverageLayer({"Average"}, merge_layer<Merge::average>, {}, Arity::several);
const LayerRegistration kMaximumLayer({"Maximum"}, merge_layer<Merge::maximum>, {}, Arity::several);
const LayerRegistration kMinimumLayer({"Minimum"}, merge_layer<Merge::minimum>, {}, Arity::several);

}  // namespace trainer
