#pragma once

#include <span>
#include <vector>

#include "base/config.h"

namespace trainer {

/// What training has learnt from its data, and every later use of the model must repeat.
struct Preprocessing {
  struct Facts {
    std::vector<float> mean, deviation;  ///< Along the last axis, after --rescale. Or empty.
    Names classes;
    Names class_ids;        ///< What the data calls its classes beside their names, if anything.
    Names columns;          ///< Of a table.
    bool is_white = false;  ///< Its masks were 0 and 255.

    bool is_standardized() const { return !mean.empty(); }
    void standardize(std::span<float> values) const;
    /// Back to the units of the data.
    void restore(std::span<float> values) const;
  };
  std::vector<Facts> inputs;
  std::vector<Facts> targets;  ///< For each of the model's outputs.

  Config to_config() const;
  /// Null, as from an older checkpoint, gives empty lists.
  static Preprocessing from_config(const Config* saved);
};

}  // namespace trainer
