#pragma once

#include "graph/graph.h"
#include "graph/operations/rearrange.h"
#include "graph/window.h"

namespace trainer {

struct Windowed {
  TensorId x;
  Window window;
};

/// Where x has just been padded, the window can pad instead, and nothing is copied. It takes only
/// what the libraries do: no more zeros before than after, and no window of zeros alone.
inline Windowed absorb_padding(const Graph& graph, const Windowed& given) {
  const std::optional<Padded> padded = as_padded(graph, given.x);
  if (!padded || graph.spec(padded->source).channels() != graph.spec(given.x).channels() ||
      graph.shape(padded->source)[0] != graph.shape(given.x)[0]) {
    return given;
  }
  Windowed absorbed{padded->source, given.window};
  for (std::size_t a = 0; a < absorbed.window.size(); ++a) {
    WindowAxis& axis = absorbed.window[a];
    axis.input = graph.shape(absorbed.x)[a + 1];
    axis.pad_before += padded->before[a + 1];
    axis.pad_after += padded->after[a + 1];
    if (axis.pad_before > axis.pad_after || axis.pad_after >= axis.reach()) return given;
  }
  return absorbed;
}

}  // namespace trainer
