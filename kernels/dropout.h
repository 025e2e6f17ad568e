#pragma once

#include "kernels/philox.h"
#include "kernels/step.h"

namespace trainer::kernels {

/// A row is a sample. The mask is a function of seed, step, operation and place in the global
/// batch, so backward draws it again and no rank count changes it.
struct Dropout {
  const StepInput* input;
  Values x, y;
  float rate;
  std::uint32_t stream;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const std::uint32_t position = input->first_position + static_cast<std::uint32_t>(at.row);
    Lanes<N> uniform;
    Words bits{};
    for (int l = 0; l < N; ++l) {
      const auto element = static_cast<std::uint32_t>(at.column + l);
      if (l == 0 || element % 4 == 0) {
        bits = philox(input->seed, {{element / 4, position, input->step, stream}});
      }
      uniform.lane[l] = to_uniform(bits.word[element % 4]);
    }
    const auto in = x.load<N>(at.index);
    const float boost = 1 / (1 - rate);
    y.store(at.index, each<N>([&](int l) { return in[l] * (uniform[l] < rate ? 0 : boost); }));
  }
};

/// Standard normal draws, as functions of the same things. One row an element.
struct NormalNoise : RowKernel {
  const StepInput* input;
  Values y;
  Divisor sample_size;
  std::uint32_t stream;

  TRAINER_INLINE void run(int row) const {
    int sample = row;
    const auto element = static_cast<std::uint32_t>(sample_size.take_digit(sample));
    const std::uint32_t position = input->first_position + static_cast<std::uint32_t>(sample);
    const Words bits = philox(input->seed, {{element, position, input->step, stream}});
    const float radius = sqrtf(-2 * logf(1 - to_uniform(bits.word[0])));
    y.set(row, radius * cosf(6.28318531F * to_uniform(bits.word[1])));
  }
};

}  // namespace trainer::kernels
