#include "graph/operations/neural/pooling.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"

namespace trainer {

namespace ops {

using kernels::PoolGeometry;

struct MaxPoolGradient {
  static constexpr Traits kTraits{.name = "max_pool_gradient", .takes_epilogue = true};
  PoolGeometry geometry;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    const kernels::MaxPoolGradient gradient{io.in(0), io.in(1), io.out(), geometry, io.epilogue()};
    if (geometry.depth.is_tiled() && geometry.height.is_tiled() && geometry.width.is_tiled()) {
      return launcher.map(io.in(0).matrix, kernels::MaxPoolScatter{gradient});
    }
    launcher.map(io.out().matrix, gradient);
  }
};

struct MaxPool {
  static constexpr Traits kTraits{.name = "max_pool"};
  PoolGeometry geometry;
  Window window;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().matrix, kernels::MaxPool{io.in(0), io.out(0), io.out(1), geometry});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(0, graph.add(MaxPoolGradient{geometry}, {backward.gradient(), backward.output(1)},
                               graph.spec(backward.input(0))));
  }
};

struct AveragePoolGradient {
  static constexpr Traits kTraits{.name = "average_pool_gradient"};
  PoolGeometry geometry;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().matrix, kernels::AveragePoolGradient{io.in(0), io.out(), geometry});
  }
};

struct AveragePool {
  static constexpr Traits kTraits{.name = "average_pool"};
  PoolGeometry geometry;
  Window window;

  /// One window over all of space is a mean, which fuses, and which many threads can share.
  bool is_global() const {
    return std::ranges::all_of(window, [](const WindowAxis& axis) {
      return axis.size == axis.input && axis.pad_before == 0 && axis.output() == 1;
    });
  }
  float weight_of_a_tap() const {
    float taps = 1;
    for (const WindowAxis& axis : window) taps *= static_cast<float>(axis.size);
    return 1 / taps;
  }

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(io.out().matrix, kernels::AveragePool{io.in(0), io.out(), geometry});
  }
  void define(Graph& graph, Node& node) const {
    if (!is_global()) return;
    const TensorId sums =
        reduce(graph, Reduction::sum, node.inputs[0], axes_between(1, window.size() + 1));
    make_elementwise(graph, node, ScalarOp::multiply, {sums, weight_of_a_tap()});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    if (is_global()) {
      const TensorId fraction = affine(graph, backward.gradient(), weight_of_a_tap());
      return backward.give(0, broadcast(graph, fraction, graph.shape(backward.input(0))));
    }
    backward.give(0, graph.add(AveragePoolGradient{geometry}, {backward.gradient()},
                               graph.spec(backward.input(0))));
  }
};

}  // namespace ops

namespace {

kernels::PoolAxis axis_of(const WindowAxis& axis) {
  const auto divisor = [](std::int64_t value) { return kernels::Divisor(static_cast<int>(value)); };
  return {divisor(axis.input), divisor(axis.output()), divisor(axis.stride),
          static_cast<int>(axis.size), static_cast<int>(axis.pad_before)};
}

kernels::PoolGeometry geometry_of(const Window& window, const TensorSpec& input) {
  const Window axes = with_rank(window, 3);
  return {axis_of(axes[0]), axis_of(axes[1]), axis_of(axes[2]), static_cast<int>(input.channels())};
}

TensorSpec pooled(const Window& window, const TensorSpec& input) {
  return {output_shape(window, input.shape[0], input.channels()), input.type};
}

}  // namespace

TensorId max_pool(Graph& graph, TensorId x, const Window& window) {
  Shape sizes;
  for (const WindowAxis& axis : window) sizes.push_back(axis.size);
  const std::int64_t taps = element_count(sizes);
  // The winning tap passes through a float, which is exact up to here.
  if (taps > (1 << 24)) {
    throw InputError("takes the maximum of " + to_string(sizes) +
                         " elements at once, but the limit is 16,777,216.",
                     "Pool in two layers.");
  }
  const TensorSpec y = pooled(window, graph.spec(x));
  const TensorSpec winners{y.shape, taps <= 256 ? DataType::u8 : DataType::f32};
  const Operation operation(ops::MaxPool{geometry_of(window, graph.spec(x)), window});
  return graph.add_node(operation, {x}, {y, winners})[0];
}

TensorId average_pool(Graph& graph, TensorId x, const Window& window) {
  const TensorSpec& input = graph.spec(x);
  return graph.add(ops::AveragePool{geometry_of(window, input), window}, {x},
                   pooled(window, input));
}

Window pool_window_of(const Node& node) {
  const auto* maximum = node.operation.as<ops::MaxPool>();
  return maximum ? maximum->window : descriptor<ops::AveragePool>(node).window;
}

}  // namespace trainer
