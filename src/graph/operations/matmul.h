#pragma once

#include "graph/graph.h"

namespace trainer {

/// c (m, n) = a (m, k) * b (k, n), row-major and of one type. At most one operand is transposed,
/// and then stored as (k, m) or (n, k).
struct Matmul {
  static constexpr Traits kTraits{.name = "matmul", .takes_epilogue = true};

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DataType type = DataType::f32;
  bool transpose_a = false;
  bool transpose_b = false;
  /// Each of the three tensors holds so many matrices, one after another.
  std::int64_t batches = 1;

  void differentiate(Backward& backward) const;
  bool operator==(const Matmul&) const = default;
};

/// Which operands of a product are given with their last two axes exchanged.
struct Transposes {
  bool a = false, b = false;
};

/// a (..., m, k) times b (..., k, n), in a's type, with NumPy's broadcasting of the leading axes.
/// Where b is one matrix, a may be a vector. An operand that is the transpose of a matrix is read
/// from that matrix.
TensorId matmul(Graph& graph, TensorId a, TensorId b, Transposes transposes = {});

}  // namespace trainer
