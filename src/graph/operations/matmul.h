#pragma once

#include "graph/graph.h"

namespace trainer {

/// c (m, n) = a (m, k) * b (k, n), row-major and of one type. A transposed operand is stored as
/// (k, m) or (n, k).
struct Matmul {
  static constexpr Traits kTraits{.name = "matmul", .takes_epilogue = true};

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DataType type = DataType::f32;
  bool transpose_a = false;
  bool transpose_b = false;

  void differentiate(Backward& backward) const;
  bool operator==(const Matmul&) const = default;
};

/// x (..., k) times w (k, n), which is first converted to x's type.
TensorId matmul(Graph& graph, TensorId x, TensorId w);

}  // namespace trainer
