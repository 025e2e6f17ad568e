#include "graph/operations/batch_norm.h"

#include <optional>

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"

namespace trainer {
namespace {

struct Moments {
  static constexpr Traits kTraits{.name = "moments", .couples_samples = true};

  void launch(const Operands& io, kernels::Launcher& device) const {
    const Operand x = io.in(0);
    device.sum(x.matrix, kernels::Moments{x, io.out().as<double>(), x.matrix});
  }
};

struct MeanAndVariance {
  static constexpr Traits kTraits{.name = "mean_and_variance"};
  double count;

  void launch(const Operands& io, kernels::Launcher& device) const {
    const int channels = io.out().count();
    device.map(
        {channels, 1},
        kernels::MeanAndVariance{{}, io.in(0).as<double>(), io.out(0), io.out(1), channels, count});
  }
};

struct InverseDeviation {
  static constexpr Traits kTraits{.name = "inverse_deviation", .in_place = true};
  float epsilon;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map({io.out().count(), 1}, kernels::InverseDeviation{{}, io.in(0), io.out(), epsilon});
  }
};

/// From the inputs x, mean and inverse deviation, which follow each other in all three users.
kernels::Standardized standardized(const Operands& io, std::size_t first) {
  return {io.in(first), io.in(first + 1), io.in(first + 2)};
}

/// (dy, x, mean, inverse deviation) -> (dgamma, dbeta, both)
struct NormalizeSums {
  static constexpr Traits kTraits{.name = "normalize_sums"};

  void launch(const Operands& io, kernels::Launcher& device) const {
    const Operand dy = io.in(0);
    device.sum(dy.matrix, kernels::NormalizeSums{standardized(io, 1), dy, io.out(0), io.out(1),
                                                 io.out(2), dy.matrix.columns});
  }
};

/// (dy, x, mean, inverse deviation, gamma, sums) -> dx
struct NormalizeGradient {
  static constexpr Traits kTraits{
      .name = "normalize_gradient", .in_place = true, .takes_epilogue = true};
  float inverse_count;

  void launch(const Operands& io, kernels::Launcher& device) const {
    const Operand dx = io.out();
    device.map(dx.matrix,
               kernels::NormalizeGradient{standardized(io, 1), io.in(0), io.in(4), io.in(5), dx,
                                          dx.matrix.columns, inverse_count, io.epilogue()});
  }
};

/// (dy, inverse deviation, gamma) -> dx, for fixed statistics. So a frozen layer need not keep x.
struct ScaleGradient {
  static constexpr Traits kTraits{
      .name = "scale_gradient", .in_place = true, .takes_epilogue = true};

  static void launch(const Operands& io, kernels::Launcher& device) {
    const Operand dx = io.out();
    device.map(dx.matrix, kernels::NormalizeGradient{{.inverse_deviation = io.in(1)},
                                                     io.in(0),
                                                     io.in(2),
                                                     {},
                                                     dx,
                                                     dx.matrix.columns,
                                                     0,
                                                     io.epilogue()});
  }
};

/// How many values of each channel the global batch holds.
double values_per_channel(const TensorSpec& x, const BatchShare& share) {
  const std::int64_t positions = element_count(without_batch(x.shape)) / x.channels();
  return static_cast<double>(positions) * static_cast<double>(share.global);
}

/// (x, mean, inverse deviation, gamma, beta) -> y
struct Normalize {
  static constexpr Traits kTraits{.name = "normalize", .in_place = true, .takes_epilogue = true};
  /// Set where the statistics are this batch's. The gradient here then covers them too.
  std::optional<BatchShare> share;

  void launch(const Operands& io, kernels::Launcher& device) const {
    device.map(io.out().matrix, kernels::Normalize{standardized(io, 0), io.in(3), io.in(4),
                                                   io.out(), io.epilogue()});
  }

  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    const TensorSpec& x = graph.spec(backward.input(0));
    TensorIds inputs{backward.gradient(), backward.input(0), backward.input(1), backward.input(2)};
    const TensorSpec channels{{x.channels()}};
    const TensorIds sums = graph.add_node(Operation(NormalizeSums{}), inputs,
                                          {channels, channels, {{2, x.channels()}}});
    backward.give(3, sums[0]);
    backward.give(4, sums[1]);

    if (!share) {
      return backward.give(
          0, graph.add(ScaleGradient{}, {inputs[0], backward.input(2), backward.input(3)}, x));
    }
    inputs.insert(inputs.end(), {backward.input(3), all_reduce(graph, sums[2], *share)});
    const auto inverse_count = static_cast<float>(1 / values_per_channel(x, *share));
    backward.give(0, graph.add(NormalizeGradient{inverse_count}, inputs, x));
  }
};

TensorId add_normalize(Graph& graph, const Normalize& operation, TensorId x,
                       const Normalization& normalization, const Statistics& statistics) {
  const TensorId inverse = graph.add(InverseDeviation{normalization.epsilon}, {statistics.variance},
                                     graph.spec(statistics.variance));
  return graph.add(operation,
                   {x, statistics.mean, inverse, normalization.gamma, normalization.beta},
                   graph.spec(x));
}

}  // namespace

BatchNormalized normalize_by_batch(Graph& graph, TensorId x, const Normalization& normalization,
                                   const BatchShare& share) {
  const TensorSpec& input = graph.spec(x);
  const TensorSpec channels{{input.channels()}};
  const TensorId moments = graph.add(Moments{}, {x}, {{2, input.channels()}, DataType::f64});
  const TensorIds both =
      graph.add_node(Operation(MeanAndVariance{values_per_channel(input, share)}),
                     {all_reduce(graph, moments, share)}, {channels, channels});
  const Statistics statistics{both[0], both[1]};
  return {add_normalize(graph, {share}, x, normalization, statistics), statistics};
}

TensorId normalize(Graph& graph, TensorId x, const Normalization& normalization,
                   const Statistics& statistics) {
  return add_normalize(graph, {}, x, normalization, statistics);
}

float epsilon_of(const Node& node) { return descriptor<InverseDeviation>(node).epsilon; }

}  // namespace trainer
