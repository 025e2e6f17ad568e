#include "graph/operations/neural/normalization.h"

#include <functional>

#include "graph/backward.h"
#include "graph/operands.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace ops {

struct Moments {
  static constexpr Traits kTraits{.name = "moments", .couples_samples = true};

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const Operand x = io.in(0);
    launcher.sum(x.matrix, kernels::Moments{x, io.out().as<double>(), x.matrix});
  }
};

struct MeanAndVariance {
  static constexpr Traits kTraits{.name = "mean_and_variance"};
  double count;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const int channels = io.out().count();
    launcher.map(
        {channels, 1},
        kernels::MeanAndVariance{{}, io.in(0).as<double>(), io.out(0), io.out(1), channels, count});
  }
};

/// Turns sums into averages over all the values that share their statistics. The sums come taken
/// over the axes along which neither the statistics nor gamma vary.
using Averages = std::function<TensorIds(Graph&, const TensorIds& sums)>;

/// (x, mean, inverse deviation, gamma, beta) -> y. It has no kernel, and is an operation for the
/// sake of its gradient: that takes two passes, where the definition's own would take three.
struct Normalize {
  static constexpr Traits kTraits{.name = "normalize"};
  /// Set where the statistics are x's own. The gradient here then covers them too.
  Averages averages;

  static void define(Graph& graph, Node& node) {
    const TensorIds in = node.inputs;
    make_elementwise(graph, node, ScalarOp::multiply_add,
                     {centred(graph, in[0], in[1]), multiply(graph, in[2], in[3]), in[4]});
  }

  static TensorId centred(Graph& graph, TensorId x, TensorId mean) {
    return binary(graph, ScalarOp::subtract, x, mean);
  }

  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorId dy = backward.gradient();
    const TensorId inverse = backward.input(2), gamma = backward.input(3);
    const TensorId standard =
        multiply(graph, centred(graph, backward.input(0), backward.input(1)), inverse);
    const TensorId scale = multiply(graph, inverse, gamma);
    const TensorId sum = sum_to(graph, dy, graph.shape(scale));
    const TensorId weighted_sum = sum_to(graph, multiply(graph, dy, standard), graph.shape(scale));
    backward.give(3, sum_to(graph, weighted_sum, graph.shape(gamma)));
    backward.give(4, sum_to(graph, sum, graph.shape(backward.input(4))));
    if (!averages) return backward.give(0, multiply(graph, dy, scale));

    // dx = (g - mean(g) - standard * mean(g * standard)) / deviation, for g = dy * gamma
    const TensorIds means =
        averages(graph, {multiply(graph, sum, gamma), multiply(graph, weighted_sum, gamma)});
    const TensorId factor = affine(graph, inverse, -1);
    const TensorId through_statistics = elementwise(
        graph, ScalarOp::multiply_add,
        {standard, multiply(graph, means[1], factor), multiply(graph, means[0], factor)});
    backward.give(0, elementwise(graph, ScalarOp::multiply_add, {dy, scale, through_statistics}));
  }
};

}  // namespace ops

namespace {

TensorId add_normalize(Graph& graph, ops::Averages averages, TensorId x,
                       const Normalization& normalization, const Statistics& statistics) {
  const TensorId inverse = unary(graph, ScalarOp::inverse_sqrt,
                                 affine(graph, statistics.variance, 1, normalization.epsilon));
  return graph.add(ops::Normalize{std::move(averages)},
                   {x, statistics.mean, inverse, normalization.gamma, normalization.beta},
                   graph.spec(x));
}

using Average = std::function<TensorId(Graph&, TensorId)>;
TensorId normalize_samples(Graph& graph, TensorId x, const Normalization& normalization,
                           const Average& average) {
  const TensorId mean = average(graph, x);
  const TensorId variance =
      average(graph, unary(graph, ScalarOp::square, ops::Normalize::centred(graph, x, mean)));
  const auto averages = [average](Graph& later, const TensorIds& sums) {
    return TensorIds{average(later, sums[0]), average(later, sums[1])};
  };
  return add_normalize(graph, averages, x, normalization, {mean, variance});
}

/// From sums over the space of x, whose shape is given.
TensorId average_of_groups(Graph& graph, TensorId sums, const Shape& x, std::int64_t groups) {
  const Shape grouped{x[0], 1, groups, x[2] / groups};
  const TensorId by_channel = affine(graph, sums, 1 / static_cast<float>(x[1]));
  const TensorId means = mean(graph, reshape(graph, by_channel, grouped), {3});
  // With a value for each channel, the passes over x have whole rows to work on.
  return reshape(graph, broadcast(graph, means, grouped), {x[0], 1, x[2]});
}

}  // namespace

BatchNormalized normalize_by_batch(Graph& graph, TensorId x, const Normalization& normalization,
                                   const LocalBatch& local_batch) {
  const std::int64_t channels = graph.spec(x).channels();
  const std::int64_t positions = element_count(without_batch(graph.shape(x))) / channels;
  const double count =
      static_cast<double>(positions) * static_cast<double>(local_batch.global_size);
  const TensorId moments = graph.add(ops::Moments{}, {x}, {{2, channels}, DataType::f64});
  const TensorIds both =
      graph.add_node(Operation(ops::MeanAndVariance{count}),
                     {all_reduce(graph, moments, local_batch)}, {{{channels}}, {{channels}}});
  const auto averages = [=](Graph& later, TensorIds sums) {
    if (local_batch.has_peers) {
      for (TensorId& sum : sums) {
        sum = reshape(later, cast(later, sum, DataType::f32), {1, channels});
      }
      sums = split(later, all_reduce(later, concatenate(later, sums, 1), local_batch), 1, 2);
    }
    for (TensorId& sum : sums) sum = affine(later, sum, static_cast<float>(1 / count));
    return sums;
  };
  const Statistics statistics{both[0], both[1]};
  return {add_normalize(graph, averages, x, normalization, statistics), statistics};
}

TensorId normalize(Graph& graph, TensorId x, const Normalization& normalization,
                   const Statistics& statistics) {
  return add_normalize(graph, nullptr, x, normalization, statistics);
}

TensorId normalize_over(Graph& graph, TensorId x, const Normalization& normalization,
                        const Axes& axes) {
  std::int64_t count = 1;
  for (const std::size_t axis : axes) count *= graph.shape(x)[axis];
  const Average average = [=](Graph& later, TensorId values) {
    return affine(later, reduce(later, Reduction::sum, values, axes),
                  1 / static_cast<float>(count));
  };
  return normalize_samples(graph, x, normalization, average);
}

TensorId normalize_groups(Graph& graph, TensorId x, const Normalization& normalization,
                          std::int64_t groups) {
  const Average average = [shape = graph.shape(x), groups](Graph& later, TensorId values) {
    return average_of_groups(later, reduce(later, Reduction::sum, values, {1}), shape, groups);
  };
  return normalize_samples(graph, x, normalization, average);
}

bool is_normalized_by_own_statistics(const Graph& graph, TensorId y) {
  // Through the cast and the reshape that end a layer.
  const Node* node = graph.producer(graph.owner(y));
  if (applies(node, ScalarOp::copy) && !node->inputs.empty()) {
    return is_normalized_by_own_statistics(graph, node->inputs[0]);
  }
  const ops::Normalize* operation = node ? node->operation.as<ops::Normalize>() : nullptr;
  return operation && operation->averages;
}

}  // namespace trainer
