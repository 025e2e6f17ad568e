#pragma once

#include "graph/graph.h"

namespace trainer {

/// The rows of table (rows, width) that indices (...) name, as (..., width).
TensorId gather_rows(Graph& graph, TensorId table, TensorId indices, DataType type);

/// How a gather sees its table: as rows of this width, which all samples share or each has anew.
struct GatheredTable {
  int rows, width;
  bool is_by_sample;

  /// (table, indices) -> y
  void launch(const Operands& io, kernels::Launcher& launcher) const;
  void differentiate(Backward& backward) const;
};

}  // namespace trainer
