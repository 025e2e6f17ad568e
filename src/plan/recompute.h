#pragma once

// Drops kept activations, and makes them again where backward first needs them. The nodes that do
// so are copies of forward's, with the same inputs, so they give the same bits and the same random
// draws. Batch statistics and sums over ranks are never made again, but kept.

#include <vector>

#include "plan/cost.h"
#include "plan/kept.h"

namespace trainer {

/// A tensor that could be dropped.
struct Droppable {
  TensorId tensor;
  std::size_t bytes = 0;
  double seconds = 0;     ///< To make it again from the kept tensors before it.
  bool is_cheap = false;  ///< No convolution or product takes part.
};

class RecomputeChoices {
 public:
  RecomputeChoices(const Graph& graph, const Speeds& speeds);

  std::size_t droppable_bytes() const;

  /// Those that free the most for their time come first. Dropped tensors that follow from each
  /// other come back together, so it leaves out what would make such a stretch exceed the limit.
  std::vector<Droppable> order(std::size_t stretch_limit) const;

 private:
  std::vector<Droppable> all_;
  std::vector<std::vector<std::size_t>> neighbours_;
};

Graph recompute(const Graph& graph, const TensorIds& dropped);

}  // namespace trainer
