#pragma once

// What changes from step to step lives in these structs in device memory, never in a kernel's
// arguments. So one program, or one captured CUDA graph, serves every step.

#include <cstdint>

#include "kernels/elementwise.h"

namespace trainer::kernels {

/// What a rank can ask of all ranks. Requests are all-reduced with the gradients.
enum Request { request_halt, request_checkpoint, request_stop, request_verdict, kRequestCount };

/// Written by the host, and copied to the device with each batch.
struct StepInput {
  std::uint64_t seed = 0;
  std::uint32_t step = 0;
  std::uint32_t first_position = 0;  ///< Of this rank's samples in the global batch.
  float learning_rate = 0;
  float requests[kRequestCount] = {};
};

enum class StepStatus : std::int32_t {
  applied,
  skipped,     ///< fp16 gradients overflowed, and the loss scale was lowered.
  halted,      ///< A rank asked for it.
  not_finite,  ///< No loss scale can absorb it.
};

/// Kept on the device, and equal on all ranks.
struct StepState {
  std::int64_t updates = 0;
  float loss_scale = 1;
  std::int32_t updates_at_scale = 0;
  StepStatus status = StepStatus::applied;
  float unscale = 1;  ///< Undoes the loss scale that this step ran with.
  /// Adam's and Nadam's factors for this step.
  struct Correction {
    float momentum = 1, gradient = 0, velocity = 1;
  } correction;
};

/// The gradient that backward starts from: the loss scale, over the global count of loss terms.
struct LossSeed : RowKernel {
  const StepState* state;
  Values count, seed;

  TRAINER_INLINE void run(int /*row*/) const {
    seed.set(0, count.get(0) > 0 ? state->loss_scale / count.get(0) : 0);
  }
};

struct PostRequests : RowKernel {
  const StepInput* input;
  Values requests;

  TRAINER_INLINE void run(int row) const { requests.set(row, input->requests[row]); }
};

/// Sums each column's squares. A square that overflows would also overflow Adam's second moment.
struct SquareSums : ColumnSums {
  static constexpr bool kOnlyFloats = true;
  TRAINER_DESCRIBE_STORED(x)

  template <int N>
  TRAINER_INLINE Terms<N> terms(Position at) const {
    const auto in = x.load<N>(at.index);
    return {in * in, splat<N>(0)};
  }
};

/// Decides whether the step may change anything. Every rank holds the same all-reduced sums, and
/// so reaches the same status.
struct FiniteCheck {
  /// Keras's: the loss scale doubles after this many updates without an overflow.
  static constexpr int kGrowthInterval = 2000;
  static constexpr float kLargestScale = 16777216;

  struct Checked {
    Values values;
    int count;

    TRAINER_INLINE bool finite() const {
      // Without an early return, a GPU need not wait for each load before the next.
      int others = 0;
      for (int i = 0; i < count; ++i) others += is_finite(values.get(i)) ? 0 : 1;
      return others == 0;
    }
  };
  StepState* state;
  StepStatus* status;
  Checked totals;  ///< The requests, then losses and metrics.
  Checked gradients, statistics;
  bool scales_loss;

  TRAINER_INLINE StepStatus decide() const {
    // The host reads statuses a step late, so the step after a fatal one must not apply either.
    if (state->status > StepStatus::skipped) return state->status;
    if (totals.values.get(request_halt) != 0) return StepStatus::halted;
    if (!totals.finite() || !statistics.finite()) return StepStatus::not_finite;
    if (gradients.finite()) return StepStatus::applied;
    return scales_loss && state->loss_scale > 1 ? StepStatus::skipped : StepStatus::not_finite;
  }

  TRAINER_INLINE void run() const {
    *status = state->status = decide();
    state->unscale = 1 / state->loss_scale;
    if (state->status == StepStatus::skipped) rescale(0.5F);
    if (state->status != StepStatus::applied) return;
    ++state->updates;
    if (scales_loss && ++state->updates_at_scale == kGrowthInterval) rescale(2);
  }

  TRAINER_INLINE void rescale(float factor) const {
    state->loss_scale = clamp(state->loss_scale * factor, 1, kLargestScale);
    state->updates_at_scale = 0;
  }
};

/// Copies x to y if the finite check has let the step through.
struct Commit {
  const StepState* state;
  Values x, y;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    if (state->status == StepStatus::applied) y.store(at.index, x.load<N>(at.index));
  }
};

}  // namespace trainer::kernels
