#pragma once

#include <vector>

#include "graph/graph.h"
#include "kernels/packing.h"

namespace trainer {

/// Converts many arrays at once to or from the layout and type that a device's libraries take.
/// Packing makes one output of each input. Unpacking adds up the inputs that name the same output.
struct Repack {
  static constexpr Traits kTraits{.name = "repack"};

  struct Move {
    kernels::Packing packing;
    std::size_t output = 0;
    /// Round 0 writes all of an output, and each later one adds to it.
    int round = 0;
  };

  bool unpacks = false;
  std::vector<Move> moves;  ///< One for each input.
};

/// The least of a node that still makes `output`. For all but a packing, that is the whole node.
Node narrowed_to(const Node& node, TensorId output);

}  // namespace trainer
