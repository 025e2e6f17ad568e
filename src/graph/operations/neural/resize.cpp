#include "graph/operations/neural/resize.h"

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"

namespace trainer {
namespace ops {

struct ResizeGradient {
  static constexpr Traits kTraits{.name = "resize_gradient"};
  kernels::ResizedAxis axis;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({io.out().count() / axis.inner, axis.inner},
                 kernels::ResizeGradient{io.in(0), io.out(), axis});
  }
};

struct Resize {
  static constexpr Traits kTraits{.name = "resize"};
  kernels::ResizedAxis axis;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({io.out().count() / axis.inner, axis.inner},
                 kernels::Resize{io.in(0), io.out(), axis});
  }
  void differentiate(Backward& backward) const {
    Graph& graph = backward.graph();
    backward.give(
        0, graph.add(ResizeGradient{axis}, {backward.gradient()}, graph.spec(backward.input(0))));
  }
};

}  // namespace ops

TensorId resize(Graph& graph, TensorId x, std::size_t axis, std::int64_t size, Interpolation rule) {
  TensorSpec result = graph.spec(x);
  const AxisGroups groups = group_axes(result.shape, axis, axis + 1);
  if (groups.length == size) return x;
  result.shape[axis] = size;
  const auto divisor = [](std::int64_t value) {
    return kernels::Divisor(static_cast<int>(std::min(value, kMaxElements)));
  };
  return graph.add(
      ops::Resize{{divisor(groups.length), divisor(size), static_cast<int>(groups.inner),
                   static_cast<float>(groups.length) / static_cast<float>(size),
                   rule == Interpolation::linear}},
      {x}, result);
}

Interpolation interpolation_of(const Node& node) {
  const bool is_linear = descriptor<ops::Resize>(node).axis.is_linear;
  return is_linear ? Interpolation::linear : Interpolation::nearest;
}

}  // namespace trainer
