#include "graph/operations/step/collective.h"

#include "graph/backward.h"

namespace trainer {

void AllReduce::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  backward.give(0, graph.add(*this, {backward.gradient()}, graph.spec(backward.output())));
}

}  // namespace trainer
