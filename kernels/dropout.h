#pragma once

#include "kernels/philox.h"
#include "kernels/step.h"

namespace trainer::kernels {

/// A row is a sample. The mask is a function of seed, step, operation and place in the global
/// batch, so backward draws it again and no rank count changes it.
struct Dropout {
  /// One draw serves four columns, so a vector of draws serves four vectors.
  static constexpr int kVectors = 4;
  const StepInput* input;
  Values x, y;
  float rate;
  std::uint32_t stream;

  TRAINER_DESCRIBE_STORED(x, y)

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const std::uint32_t position = input->first_position + static_cast<std::uint32_t>(at.row);
    constexpr int kDraws = (N + 3) / 4;
    const auto first = static_cast<std::uint32_t>(at.column);
    const std::uint64_t seed = input->seed;
    const std::uint32_t step = input->step;
    float draws[4 * kDraws];
    TRAINER_LANE_LOOP
    for (int d = 0; d < kDraws; ++d) {
      const Words bits = philox(seed, {{first / 4 + d, position, step, stream}});
      for (int w = 0; w < 4; ++w) draws[4 * d + w] = to_uniform(bits.word[w]);
    }
    const float* uniform = draws + (N < 4 ? first % 4 : 0);
    const auto in = x.load<N>(at.index);
    const float boost = 1 / (1 - rate);
    y.store(at.index, each<N>([&](int l) { return in[l] * (uniform[l] < rate ? 0 : boost); }));
  }
};

/// Standard normal draws, or uniform ones from 0 up to 1, as functions of the same things. One row
/// an element.
struct Noise : RowKernel {
  const StepInput* input;
  Values y;
  Divisor sample_size;
  std::uint32_t stream;
  bool is_uniform;

  TRAINER_INLINE void run(int row) const {
    int sample = row;
    const auto element = static_cast<std::uint32_t>(sample_size.take_digit(sample));
    const std::uint32_t position = input->first_position + static_cast<std::uint32_t>(sample);
    const Words bits = philox(input->seed, {{element, position, input->step, stream}});
    const float radius = sqrtf(-2 * logf(1 - to_uniform(bits.word[0])));
    y.set(row, is_uniform ? to_uniform(bits.word[0])
                          : radius * cosf(6.28318531F * to_uniform(bits.word[1])));
  }
};

}  // namespace trainer::kernels
