#include "graph/operations/neural/dropout.h"

#include "graph/backward.h"
#include "graph/inspection.h"
#include "graph/operands.h"

namespace trainer {
namespace ops {

struct Dropout {
  static constexpr Traits kTraits{.name = "dropout", .in_place = true};
  float rate;
  std::uint32_t stream;
  int sample_size;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(
        {io.out().count() / sample_size, sample_size},
        kernels::Dropout{io.in(1).as<kernels::StepInput>(), io.in(0), io.out(), rate, stream});
  }
  void differentiate(Backward& backward) const {
    backward.give(0,
                  dropout(backward.graph(), backward.gradient(), backward.input(1), rate, stream));
  }
};

struct NormalNoise {
  static constexpr Traits kTraits{.name = "normal_noise"};
  std::uint32_t stream;
  kernels::Divisor sample_size;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map(
        {io.out().count(), 1},
        kernels::NormalNoise{{}, io.in(0).as<kernels::StepInput>(), io.out(), sample_size, stream});
  }
};

}  // namespace ops

TensorId dropout(Graph& graph, TensorId x, TensorId step_input, float rate, std::uint32_t stream) {
  const auto sample_size = static_cast<int>(element_count(without_batch(graph.shape(x))));
  return graph.add(ops::Dropout{rate, stream, sample_size}, {x, step_input}, graph.spec(x));
}

TensorId normal_noise(Graph& graph, const TensorSpec& spec, TensorId step_input,
                      std::uint32_t stream) {
  const kernels::Divisor sample_size(static_cast<int>(element_count(without_batch(spec.shape))));
  return graph.add(ops::NormalNoise{stream, sample_size}, {step_input}, spec);
}

float dropout_rate_of(const Node& node) { return descriptor<ops::Dropout>(node).rate; }

}  // namespace trainer
