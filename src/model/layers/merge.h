#pragma once

#include "model/layers/registry.h"

namespace trainer {

/// Where a merging layer's inputs have different masks, Keras 3 keeps a step that any of them
/// keeps, and Keras 2 one that all of them keep.
inline bool needs_all_masks(Arguments& arguments) {
  return arguments.choice("masks", {"any", "all"}) == 1;
}

/// Null where nothing is masked.
TensorId merge_masks(Lowering& lowering, const TensorIds& inputs, bool needs_all);

}  // namespace trainer
