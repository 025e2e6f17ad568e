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

struct Noise {
  static constexpr Traits kTraits{.name = "noise"};
  std::uint32_t stream;
  kernels::Divisor sample_size;
  NoiseKind distribution;

  void launch(const Operands& io, kernels::Launcher& launcher) const {
    launcher.map({io.out().count(), 1}, kernels::Noise{{},
                                                       io.in(0).as<kernels::StepInput>(),
                                                       io.out(),
                                                       sample_size,
                                                       stream,
                                                       distribution == NoiseKind::unit_uniform});
  }
};

}  // namespace ops

TensorId dropout(Graph& graph, TensorId x, TensorId step_input, float rate, std::uint32_t stream) {
  const auto sample_size = static_cast<int>(element_count(without_batch(graph.shape(x))));
  return graph.add(ops::Dropout{rate, stream, sample_size}, {x, step_input}, graph.spec(x));
}

TensorId noise(Graph& graph, const TensorSpec& spec, TensorId step_input, std::uint32_t stream,
               NoiseKind distribution) {
  const kernels::Divisor sample_size(static_cast<int>(element_count(without_batch(spec.shape))));
  return graph.add(ops::Noise{stream, sample_size, distribution}, {step_input}, spec);
}

float dropout_rate_of(const Node& node) { return descriptor<ops::Dropout>(node).rate; }

}  // namespace trainer
