#pragma once

#include "interop/onnx/import/inputs.h"
#include "interop/onnx/import/layers.h"

namespace trainer::onnx::importing {

using Constants = std::map<std::string, Constant>;

/// What stands in for the sizes that a file leaves free.
struct Probe {
  std::int64_t batch, size;
};

struct Draft {
  std::vector<DraftLayer> layers;
  Names outputs;
  Names channels_first;  ///< Inputs and outputs.
  Names notes, training_notes;
};

/// Refuses, in one list, all operators that have no rule.
void require_known_operators(const Graph& graph);

/// Applies each node's rule, with all sizes known.
Draft walk(const Model& model, const Provenances& provenances, const Constants& initializers,
           const std::vector<InputPort>& inputs, Probe probe);

}  // namespace trainer::onnx::importing
