#pragma once

#include <span>

#include "kernels/launcher.h"

namespace trainer {

/// A tensor in memory, seen as a matrix whose columns are its channels.
struct Operand {
  kernels::Values values;
  kernels::Extent matrix{};

  operator kernels::Values() const { return values; }  // NOLINT(google-explicit-constructor)
  kernels::Extent flat() const { return {1, count()}; }
  /// The extent of a row kernel.
  kernels::Extent rows() const { return {matrix.rows, 1}; }
  int count() const { return matrix.rows * matrix.columns; }

  template <class Struct>
  Struct* as() const {
    return static_cast<Struct*>(values.data);
  }
};

/// A node's tensors. An optional one that was left out is null.
class Operands {
 public:
  Operands(std::span<const Operand> inputs, std::span<const Operand> outputs,
           const kernels::Epilogue& epilogue)
      : inputs_(inputs), outputs_(outputs), epilogue_(epilogue) {}

  std::span<const Operand> inputs() const { return inputs_; }
  Operand in(std::size_t index) const {
    return index < inputs_.size() ? inputs_[index] : Operand{};
  }
  Operand out(std::size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : Operand{};
  }
  const kernels::Epilogue& epilogue() const { return epilogue_; }

 private:
  std::span<const Operand> inputs_;
  std::span<const Operand> outputs_;
  kernels::Epilogue epilogue_;
};

}  // namespace trainer
