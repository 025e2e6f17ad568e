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
  Constants arrays;  ///< The initializers, and the other names that they go by.
  torch::StateDict state_dict;
};

/// A file, and what is known of it before its nodes are read.
struct Source {
  const Model& model;
  const Provenances& provenances;
  Constants initializers;
  std::vector<InputPort> inputs;
  std::set<std::string> tied;
};

/// Applies each node's rule, with all sizes known. It refuses all that it can find at once. It adds
/// to the source's tied arrays, and starts again when it does.
Draft walk(Source& source, Probe probe);

}  // namespace trainer::onnx::importing
