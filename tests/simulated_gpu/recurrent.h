#pragma once

// A recurrent layer's arithmetic, by the equations in cuDNN's manual. Sequences are batch-major.

#include <cudnn.h>

#include <vector>

namespace simulated_gpu {

using Numbers = std::vector<double>;

struct Recurrent {
  /// cuDNN's "linear layers": one for each gate that takes x, then one for each that takes h.
  struct Linear {
    Numbers matrix;  ///< (units, width_of(id))
    Numbers bias;
  };
  using Weights = std::vector<Linear>;

  struct States {
    Numbers h, c;
  };

  int gates() const;
  int width_of(int id) const { return id < gates() ? features : units; }
  /// For each step and unit: the result of each linear layer, then c before the step.
  int kept_per_unit() const { return 2 * gates() + 1; }

  /// Returns y, and moves the states from the first step to the last.
  Numbers forward(const Weights& weights, const Numbers& x, States& states, Numbers& kept) const;

  /// Returns dx, moves the states' gradients from the last step to the first, and replaces the
  /// linear layers' results in `kept` with their gradients.
  Numbers backward_data(const Weights& weights, const States& first, const Numbers& y,
                        const Numbers& dy, States& gradients, Numbers& kept) const;

  void add_weight_gradients(const Numbers& x, const Numbers& first_h, const Numbers& y,
                            const Numbers& kept, Weights& gradients) const;

  cudnnRNNMode_t mode = CUDNN_LSTM;
  int batch = 0;
  int steps = 0;
  int features = 0;
  int units = 0;
};

}  // namespace simulated_gpu
