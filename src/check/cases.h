#pragma once

// The one table of small problems that covers every operation. Finite differences, the comparison
// of a GPU with the CPU, and `trainer doctor` all run it.

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace trainer {

struct CaseInput {
  enum class Role {
    activation,  ///< Converted to the precision's type, and differentiated.
    weight,      ///< fp32, and differentiated.
    fixed,
  };
  Role role;
  TensorSpec spec;
  /// Other values for each variant. A struct's bytes are carried as floats.
  std::function<std::vector<float>(int variant)> values;
};

struct Case {
  std::string name;
  std::vector<CaseInput> inputs;
  /// Returns the tensors to compare. Gradients are those of the first.
  std::function<TensorIds(Graph&, const TensorIds& inputs, DataType activations)> build;
  /// For finite differences. Large, smooth cases need a larger one to rise above their rounding.
  float step = 1.0F / 512;

  bool has_gradients() const;
};

std::vector<Case> operation_cases();

/// Multiples of 1/64 between -2 and 2, never zero, and different within any 251 in a row. They are
/// exact in 16 bits, and a small step crosses no kink of ReLU or of a maximum.
std::vector<float> spread_values(std::int64_t count, int variant);

}  // namespace trainer
