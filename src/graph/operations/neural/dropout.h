#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace trainer {

/// `step_input` holds a kernels::StepInput; `stream` tells this operation's draws from others'.
TensorId dropout(Graph& graph, TensorId x, TensorId step_input, float rate, std::uint32_t stream);

enum class NoiseKind { standard_normal, unit_uniform };

TensorId noise(Graph& graph, const TensorSpec& spec, TensorId step_input, std::uint32_t stream,
               NoiseKind distribution = NoiseKind::standard_normal);

}  // namespace trainer
