#pragma once

// Where the arrays of a PyTorch module lie in the variables of the model that was imported from it.
// The model's description carries this, and so does each of its checkpoints.

#include <optional>
#include <span>

#include "base/config.h"
#include "base/files.h"
#include "graph/tensor.h"

namespace trainer::torch {

inline constexpr const char* kUnfoldedExport =
    "To keep them, export the model with torch.onnx.export(..., optimize=False), or with "
    "torch.onnx.export(..., dynamo=False, do_constant_folding=False).";

struct StateArray {
  std::string key;
  std::string variable;
  Shape shape;  ///< In PyTorch.
  Axes order;   ///< The variable holds its values with the axes in this order.
  Shape gates;  ///< For each block of the variable's last axis, the array's. Empty for the same.
  /// Which of a recurrent layer's two biases it is. The variable has a row for each, or their sum.
  std::optional<std::int64_t> half;
  std::string difference;  ///< With that sum: the variable that holds the first less the second.
  bool is_integer = false;
  bool has_infinities = false;  ///< The variable has the largest float in their place.
  /// Of a buffer whose values the import has built into other layers.
  std::string checksum;
};

std::string checksum_of(std::span<const float> values);

struct StateDict {
  enum class Status {
    whole,
    folded,   ///< The exporter has changed the parameters.
    foreign,  ///< The model has not come from PyTorch.
  };

  static StateDict from_config(const Config& config);
  Config to_config() const;

  Status status = Status::whole;
  std::vector<StateArray> arrays;
  Names unused;  ///< The keys that the ONNX file names, and has no values for.
  Path file;     ///< It has values for all variables, also for those that are no array's.
};

}  // namespace trainer::torch
