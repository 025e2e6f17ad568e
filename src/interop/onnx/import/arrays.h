#pragma once

// Constants that meet the data outside a layer's weights, such as position embeddings.

#include "interop/onnx/import/layout.h"

namespace trainer::onnx::importing {

/// With x's axes in memory, and a batch of one. Exporters repeat a constant for each sample.
Tensor aligned_constant(const Tensor& constant, const Flow& x);

/// The same values in another shape.
Constant reshaped(const Constant& constant, const Shape& shape);

/// `result` with how it is computed, so that the parameters among the operands can train.
Constant derived(Constant result, std::string formula, std::vector<Constant> operands);

/// Where the node reads a constant that it combines with x.
ReadAs reading_beside(Call& call, const Flow& x);
Learning learning_of(const Constant& constant, ReadAs reading);

/// Collects the inputs of an Expression layer. Each array is the one row of an Embedding, since
/// Keras has no other layer for a bare weight.
class FormulaInputs {
 public:
  /// All inputs have their axes in the order of `leader`.
  FormulaInputs(Call& call, Flow leader, ReadAs reading)
      : call_(call), leader_(std::move(leader)), reading_(reading) {}

  // How the formula spells each.
  std::string spell(const Flow& x);
  std::string spell(const Constant& constant) { return spell(constant, false); }

  Flow computed(std::string formula, const Shape& shape) const;
  /// A constant by itself, for each sample.
  Flow only(const Constant& constant);

 private:
  std::string spell(const Constant& constant, bool is_part);
  Shape shape_for(const Constant& constant) const;
  Flow stored(const Constant& constant, bool is_part);

  Call& call_;
  Flow leader_;
  ReadAs reading_;
  std::vector<Flow> flows_;
};

}  // namespace trainer::onnx::importing
