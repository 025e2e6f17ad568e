#pragma once

#include "interop/keras/saved_weights.h"

namespace trainer::keras {

/// What a Keras optimizer has gathered in training.
struct OptimizerState {
  struct Slot {
    std::string name;  ///< Keras 3's, such as "velocity".
    std::size_t variable;
    SavedArray array;
  };
  std::int64_t iterations = 0;
  bool is_counted = true;  ///< Otherwise the file only tells that there has been a step.
  std::vector<Slot> slots;

  /// Zero iterations where the file has none. Nothing where it has another optimizer's, or that of
  /// other variables. `trained` are the trainable variables in Keras's order.
  static std::optional<OptimizerState> read(const KerasFile& file, const Hdf5Tree& tree,
                                            const Names& slot_names, const Variables& variables,
                                            const std::vector<std::size_t>& trained);
};

}  // namespace trainer::keras
