#include "graph/operations/step/repack.h"

#include <algorithm>

namespace trainer {

Node narrowed_to(const Node& node, TensorId output) {
  const auto* repack = node.operation.as<Repack>();
  if (!repack || repack->unpacks) return node;
  const auto position = std::ranges::find(node.outputs, output) - node.outputs.begin();
  return {Operation(Repack{.moves = {{repack->moves[position].packing}}}),
          {node.inputs[position]},
          {output},
          node.layer,
          node.is_backward};
}

}  // namespace trainer
