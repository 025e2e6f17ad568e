#include "device/self_check/comparison.h"

#include <algorithm>
#include <map>

#include "graph/fused_group.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

/// A result of the unfused form, in fp32.
struct Expectation {
  TensorId value;
  float tolerance;
  TensorId size;    ///< What the tolerance is a fraction of, if not of the value.
  TensorId spread;  ///< A further allowance, if any.
};

TensorId distance(Graph& graph, TensorId a, TensorId b) {
  return unary(graph, ScalarOp::abs, binary(graph, ScalarOp::subtract, a, b));
}

/// A node for each of a group's steps. Both forms do the same arithmetic, so only the order of a
/// sum and the last rounding can differ.
class UnfusedGroup {
 public:
  UnfusedGroup(Graph& graph, const FusedGroup& group, const TensorIds& inputs)
      : graph_(graph), group_(group), inputs_(inputs) {}

  Expectation expect(const FusedGroup::Output& output, const Shape& shape) {
    if (output.reduction) {
      const std::size_t last = group_.domain.size() - 1;
      const Axes axes = axes_between(last - group_.reduced_axis_count, last);
      const TensorId terms = spread_over(value(output.step), group_.domain);
      const bool is_sum = *output.reduction == Reduction::sum;
      return {reduce(graph_, *output.reduction, terms, axes), kFloatTolerance,
              is_sum ? sum_of_sizes(terms, axes) : TensorId{}};
    }
    const TensorId exact = value(output.step);
    Expectation result{spread_over(exact, shape), kFloatTolerance};
    if (output.type != DataType::f32) {
      result.tolerance = output.type == DataType::bf16 ? 0x1p-7F : 0x1p-10F;
    }
    // What follows a sum may magnify its rounding without bound. Moving the sums shows how far.
    if (const TensorId above = value(output.step, 1); above != exact) {
      result.spread = add(graph_, distance(graph_, above, exact),
                          distance(graph_, value(output.step, -1), exact));
    }
    return result;
  }

 private:
  using Kind = FusedGroup::Step::Kind;
  static constexpr float kFloatTolerance = 1e-4F;

  TensorId spread_over(TensorId x, const Shape& shape) {
    return graph_.shape(x) == shape ? x : elementwise(graph_, ScalarOp::copy, {x}, {shape});
  }

  TensorId sum_of_sizes(TensorId terms, const Axes& axes) {
    return reduce(graph_, Reduction::sum, unary(graph_, ScalarOp::abs, terms), axes);
  }

  bool follows_sum(int index) {
    if (index < 0) return false;
    if (follows_sum_.contains(index)) return follows_sum_.at(index);
    const FusedGroup::Step& step = group_.steps[index];
    const bool follows = is_row_sum(step) ||
                         std::ranges::any_of(step.arguments, [&](int a) { return follows_sum(a); });
    return follows_sum_[index] = follows;
  }

  static bool is_row_sum(const FusedGroup::Step& step) {
    return step.kind == Kind::reduce_row && step.reduction == Reduction::sum;
  }

  /// With each sum along the rows moved a little in `direction`.
  TensorId value(int index, int direction = 0) {
    const std::pair key(index, follows_sum(index) ? direction : 0);
    if (!values_.contains(key)) values_.emplace(key, compute(index, key.second));
    return values_.at(key);
  }

  TensorId compute(int index, int direction) {
    const FusedGroup::Step& step = group_.steps[index];
    if (step.kind == Kind::load) return cast(graph_, inputs_[step.input], DataType::f32);
    if (step.kind == Kind::constant) {
      return fill(graph_, {Shape(group_.domain.size(), 1)}, step.value);
    }
    if (step.kind == Kind::apply) {
      ScalarArguments arguments;
      for (const int argument : step.arguments) {
        if (argument >= 0) arguments.emplace_back(value(argument, direction));
      }
      return elementwise(graph_, step.op, arguments);
    }
    const Axes columns{group_.domain.size() - 1};
    const TensorId terms = spread_over(value(step.arguments[0], direction), group_.domain);
    const TensorId result = reduce(graph_, step.reduction, terms, columns);
    if (direction == 0 || !is_row_sum(step)) return result;
    // Each sum moves by another fraction, so that a quotient of two moves too.
    const float fraction =
        2e-5F * static_cast<float>(direction) * (1 + static_cast<float>(index) / 16);
    return add(graph_, result, sum_of_sizes(terms, columns), 1, fraction);
  }

  Graph& graph_;
  const FusedGroup& group_;
  const TensorIds& inputs_;
  std::map<std::pair<int, int>, TensorId> values_;
  std::map<int, bool> follows_sum_;
};

/// The library may take another algorithm without the epilogue, and rounds once more.
Expectation expect_without_epilogue(Graph& graph, const Node& node, std::size_t output) {
  const TensorSpec spec = graph.spec(node.outputs[output]);
  const float tolerance = graph.spec(node.inputs[0]).type == DataType::bf16 ? 0x1p-4F : 0x1p-6F;
  if (output > 0) {
    const TensorId dy = node.inputs[1];
    return {sum_to(graph, dy, spec.shape), tolerance};
  }
  const TensorIds own(node.inputs.begin(),
                      node.inputs.begin() + static_cast<std::ptrdiff_t>(node.own_input_count()));
  TensorId y = cast(graph, graph.add_node(node.operation, own, {spec})[0], DataType::f32);
  const auto apply = [&](ScalarOp op, TensorId x) {
    if (!x) return;
    const bool is_whole = graph.spec(x).count() == spec.count();
    y = binary(graph, op, y, reshape(graph, x, is_whole ? spec.shape : Shape{spec.channels()}));
  };
  const EpilogueInputs epilogue = node.epilogue_inputs();
  apply(ScalarOp::add, epilogue.addend);
  apply(ScalarOp::add, epilogue.bias);
  if (epilogue.has_relu) y = unary(graph, ScalarOp::relu, y);
  apply(ScalarOp::relu_gradient, epilogue.mask);
  return {y, tolerance};
}

/// Seeded data is no forward pass's result, and hides no key. The first row of the bias hides all.
void prepare_attention(Graph& graph, const Attention& p, Node& node) {
  const AttentionRoles<TensorId> seeded = roles_of(p, node);
  if (seeded.bias) {
    const Shape& shape = graph.shape(seeded.bias);
    const std::int64_t rows = element_count(shape) / p.keys;
    TensorId is_seen = binary(graph, ScalarOp::greater, seeded.bias, -1.0F);
    if (rows > 1) {
      Shape column = shape;
      column.back() = 1;
      is_seen = multiply(graph, is_seen, reshape(graph, iota(graph, rows), column));
    }
    std::ranges::replace(node.inputs, seeded.bias,
                         elementwise(graph, ScalarOp::where, {is_seen, seeded.bias, -INFINITY}));
  }
  if (p.pass == Attention::Pass::forward) return;
  Attention forward = p;
  forward.pass = Attention::Pass::forward;
  const TensorIds results =
      graph.add_node(Operation(forward), {node.inputs.begin(), node.inputs.end() - 3},
                     {graph.spec(seeded.y), graph.spec(seeded.statistics)});
  std::ranges::copy(results, node.inputs.end() - 3);
}

/// For each output but the statistics, which are each device's own.
std::vector<Expectation> expect_plain_attention(Graph& graph, Node node) {
  const bool is_forward = node.operation.as<Attention>()->pass == Attention::Pass::forward;
  for (TensorId& output : node.outputs) output = graph.source(graph.spec(output));
  add_plain_attention(graph, node);
  if (is_forward) node.outputs.pop_back();
  std::vector<Expectation> all;
  for (const TensorId output : node.outputs) {
    all.push_back({cast(graph, output, DataType::f32), 0x1p-3F});
  }
  return all;
}

TensorId count_differences(Graph& graph, TensorId actual, const Expectation& expected) {
  // Seeded data may well overflow, or leave a function's domain. Such values are not judged.
  const bool is_half = graph.spec(actual).type == DataType::f16;
  const auto is_in_range = [&](TensorId x) {
    return binary(graph, ScalarOp::less, x, is_half ? 6e4F : 1e28F);
  };
  const Axes all = axes_between(0, graph.shape(actual).size());
  const TensorId size = expected.size ? expected.size : unary(graph, ScalarOp::abs, expected.value);
  const TensorId usual = mean(graph, binary(graph, ScalarOp::keep, size, is_in_range(size)), all);
  TensorId allowed = affine(graph, binary(graph, ScalarOp::add, size, usual), expected.tolerance,
                            is_half ? 0x1p-24F : 1e-37F);
  if (expected.spread) allowed = binary(graph, ScalarOp::add, allowed, expected.spread);

  const TensorId error = distance(graph, expected.value, actual);
  // Zero times the error passes on a NaN.
  const TensorId misses =
      elementwise(graph, ScalarOp::multiply_add,
                  {error, 0.0F, binary(graph, ScalarOp::greater, error, allowed)});
  const TensorId is_judged = is_in_range(binary(graph, ScalarOp::add, size, allowed));
  return reduce(graph, Reduction::sum, binary(graph, ScalarOp::keep, misses, is_judged), all);
}

}  // namespace

ComparisonGraph::ComparisonGraph(const Piece& piece) {
  std::size_t placed = 0;
  const auto next_place = [&](const TensorSpec& spec) {
    return Location{Region::input, std::exchange(placed, placed + aligned(spec.bytes()))};
  };
  for (const TensorSpec& spec : piece.inputs) {
    inputs.push_back(graph.source(spec, next_place(spec)));
  }
  Node node = piece.node;
  node.inputs = inputs;
  node.outputs.clear();
  for (const TensorSpec& spec : piece.outputs) {
    node.outputs.push_back(graph.source(spec, next_place(spec)));
  }
  const auto* attention = node.operation.as<Attention>();
  if (attention) prepare_attention(graph, *attention, node);
  graph.append(node);
  if (attention) {
    for (const Expectation& expected : expect_plain_attention(graph, node)) {
      const std::size_t o = tolerated_counts.size();
      store(graph, count_differences(graph, node.outputs[o], expected),
            {Region::results, o * kAlignment});
      tolerated_counts.push_back(static_cast<float>(piece.outputs[o].count() >> 10));
    }
    return;
  }

  std::optional<UnfusedGroup> unfused;
  const auto* group = node.operation.as<FusedGroup>();
  if (group) unfused.emplace(graph, *group, inputs);
  for (std::size_t o = 0; o < node.outputs.size(); ++o) {
    const Expectation expected = group ? unfused->expect(group->outputs[o], piece.outputs[o].shape)
                                       : expect_without_epilogue(graph, node, o);
    store(graph, count_differences(graph, node.outputs[o], expected),
          {Region::results, o * kAlignment});
    // After a sum, a few of millions of values lie where the least rounding changes a comparison.
    const std::int64_t count = piece.outputs[o].count();
    tolerated_counts.push_back(
        static_cast<float>(expected.spread ? count >> 14 : (group ? 0 : count >> 20)));
  }
}

}  // namespace trainer
