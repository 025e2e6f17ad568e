#pragma once

namespace trainer {

/// What an operation does to its first result before it stores it, in this order. Fusion gives a
/// node one only where the device can apply it. The tensors are the node's last inputs.
struct Epilogue {
  bool has_addend = false;  ///< Of the result's shape and type.
  bool has_bias = false;    ///< One fp32 value for each channel.
  bool has_relu = false;
  bool has_mask = false;  ///< A ReLU's output. A gradient passes only where that is positive.
  /// Only of a convolution's weight gradient: a second result, the sum of dy for each channel.
  bool has_bias_gradient = false;

  bool is_empty() const { return *this == Epilogue{}; }
  bool operator==(const Epilogue&) const = default;
};

}  // namespace trainer
