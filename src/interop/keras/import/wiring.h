#pragma once

#include <vector>

#include "interop/keras/import/calls.h"
#include "interop/keras/origin.h"

namespace trainer::keras {

/// The calls of a Functional model, in an order in which they can run.
struct Wiring {
  struct Source {
    std::size_t step;
    std::int64_t output;
  };
  struct Step {
    const Config* layer;  ///< Its entry in the model's `layers`.
    Call call;
    std::vector<Source> sources;  ///< For each of `references_in(call)`.
  };

  std::vector<Step> steps;  ///< The inputs come first, in their order.
  std::vector<Source> outputs;

  /// Where the model `has_masks`, the operations that Keras 3 saves to pass them on are left out.
  static Wiring read(const Config& config, const Version& version, bool has_masks);
};

std::string name_of_layer(const Config& layer);

}  // namespace trainer::keras
