#pragma once

// What the recurrent layers share, and the two ways to compute them.

#include <optional>
#include <string>

#include "graph/operations/neural/recurrent.h"
#include "graph/window.h"
#include "model/layers/common.h"

namespace trainer {

/// The tensors that one recurrence works on. It takes the steps in their order.
struct Recurrence {
  TensorId x;
  TensorId mask;  ///< May be null.
  RecurrentWeights weights;
  TensorIds states;
};

struct RecurrenceResults {
  TensorId output;  ///< Of all steps or of the last.
  TensorIds states;
};

struct RecurrentLayer {
  enum class Kind { simple, lstm, gru };

  /// A ConvLSTM's, whose products are convolutions.
  struct Convolution {
    Shape size, strides, dilation;
    Padding padding;
  };

  /// Refuses any layer that is not recurrent. A cell counts as its layer.
  explicit RecurrentLayer(Arguments& arguments);

  std::int64_t gates() const;
  std::size_t state_count() const { return kind == Kind::lstm ? 2 : 1; }

  /// Where x is (batch, steps, space..., features), the window over one step.
  Window window_over(const Shape& x) const;
  /// (batch, space..., units)
  Shape state_shape(const Shape& x) const;

  /// `states` may be empty. The results have no mask yet.
  RecurrenceResults lower(Lowering& lowering, TensorId x, const TensorIds& states) const;

  Kind kind;
  std::optional<Convolution> convolution;
  std::int64_t units;
  WeightArguments kernel, recurrent_kernel, bias;
  NamedActivation activation, recurrent_activation;
  float dropout, recurrent_dropout;
  bool use_bias, return_sequences, return_state, go_backwards, zero_output_for_mask;
  bool reset_after;
  float bias_rate_factor = 1;
  Cell cell = Cell::tanh;  ///< The libraries' cell, unless there is an obstacle.
  std::string obstacle;    ///< An argument that the libraries lack.
};

/// Zero or 1 / (1 - rate) for (batch, steps, ...), the same in all of a sample's steps.
TensorId dropout_factors(Lowering& lowering, Shape shape, float rate);

/// As one operation, which cuDNN or oneDNN serves.
RecurrenceResults run_in_library(Lowering& lowering, const RecurrentLayer& layer,
                                 const Recurrence& recurrence);

/// As general operations for each step, in fp32. It draws the dropout that differs between gates.
RecurrenceResults run_unrolled(Lowering& lowering, const RecurrentLayer& layer,
                               const Recurrence& recurrence);
inline constexpr std::int64_t kMaxUnrolledSteps = 2000;

}  // namespace trainer
