#pragma once

#include "graph/abilities.h"
#include "graph/graph.h"

namespace trainer {

/// The cells that every device has a routine for. The gated ones use tanh and sigmoid, and the GRU
/// resets after its product.
enum class Cell { tanh, relu, lstm, gru };

/// A cell run over whole sequences, from the first step to the last. Weights are fp32, in Keras's
/// layout and gate order.
///
///   x                 (batch, steps, features)
///   kernel            (features, gates * units)
///   recurrent_kernel  (units, gates * units)
///   bias              (gates * units), and twice that for a GRU
///   h, c              (batch, units); only an LSTM has c
///   y                 (batch, steps, units)
///
/// Forward gives y, the last states and, in training, the library's reserve. Backward takes all
/// that forward took and gave, then the gradients of y and the last states. It gives a gradient
/// for each of forward's inputs, and spoils the reserve.
struct Recurrent {
  static constexpr Traits kTraits{.name = "recurrent", .gradient_outputs = 3};
  enum class Pass { inference, training, backward };

  Cell cell = Cell::tanh;
  Pass pass = Pass::training;
  DataType type = DataType::f32;
  std::int64_t batch = 0;
  std::int64_t steps = 0;
  std::int64_t features = 0;
  std::int64_t units = 0;
  std::int64_t kept = 0;  ///< As Abilities::recurrent_reserve gives it.

  std::int64_t gates() const;
  std::size_t states() const { return cell == Cell::lstm ? 2 : 1; }
  /// An upper bound, so that memory can be planned without asking a library.
  TensorSpec reserve() const;
  bool operator==(const Recurrent&) const = default;

  void differentiate(Backward& backward) const;
};

struct RecurrentOptions {
  Cell cell;
  bool training;  ///< A backward pass may follow.
  Abilities abilities;
};

struct RecurrentWeights {
  TensorId kernel, recurrent_kernel;
  TensorId bias;  ///< May be null.
};

struct RecurrentResults {
  TensorId y;
  TensorIds states;
};

/// The results are fp16 if x is, and else fp32: most processors have no bf16 cells, and a
/// state in bf16 would be rounded to 8 bits in every step.
RecurrentResults recur(Graph& graph, const RecurrentOptions& options, TensorId x,
                       const RecurrentWeights& weights, const TensorIds& states);

/// The memory of a recurrent node by role, in any pass. What the pass lacks is null.
struct RecurrentOperands {
  RecurrentOperands(const Recurrent& problem, const Operands& io);

  struct Arrays {
    void *x, *kernel, *recurrent_kernel, *bias, *first_h, *first_c;
    void *y, *last_h, *last_c;
  };
  Arrays values{};
  Arrays gradients{};
  void* reserve = nullptr;
};

}  // namespace trainer
