#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace trainer {

/// An equation of NumPy's einsum, such as "...ij,jk->...ik", with a label for every axis.
struct Equation {
  /// Refuses a mistake, a diagonal such as "ii", and shapes that do not fit.
  Equation(std::string_view text, const std::vector<Shape>& shapes);

  /// The axes of an ellipsis have digits as their labels.
  std::vector<std::string> inputs;
  std::string output;
  Shape output_shape;
};

/// That of NumPy's matmul, in which a vector has no axis for its rows or columns.
std::string matmul_equation(std::size_t first_rank, std::size_t second_rank);

/// In the first operand's type. The operands are multiplied from left to right.
TensorId einsum(Graph& graph, std::string_view equation, const TensorIds& operands);

}  // namespace trainer
