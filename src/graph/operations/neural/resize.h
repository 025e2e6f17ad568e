#pragma once

#include "graph/graph.h"

namespace trainer {

enum class Interpolation { nearest, linear };

/// Gives one axis another size, as TensorFlow 2 does without antialiasing.
TensorId resize(Graph& graph, TensorId x, std::size_t axis, std::int64_t size, Interpolation rule);

}  // namespace trainer
