#pragma once

// Operations are channels-last. A channels-first layer transposes its input and its output, and
// the transposes between two such layers cancel.

#include <functional>

#include "base/arguments.h"
#include "graph/graph.h"

namespace trainer {

/// A layer's `data_format`.
class DataFormat {
 public:
  explicit DataFormat(Arguments& arguments)
      : channels_first_(arguments.choice("data_format", {"channels_last", "channels_first"}) == 1) {
  }

  bool channels_first() const { return channels_first_; }
  /// x with its channels last. Refuses anything but `rank` spatial axes.
  TensorId enter(Graph& graph, TensorId x, std::size_t rank) const;
  TensorId leave(Graph& graph, TensorId y) const;

 private:
  bool channels_first_;
};

/// The order that all of the tensors were transposed by, if there is one. They become their
/// sources then. Otherwise it is the identity, and they stay.
Axes undo_transposes(const Graph& graph, TensorIds& tensors);

/// An element-wise function of x, computed before x's transpose so that a later one can cancel it.
TensorId before_transpose(Graph& graph, TensorId x, const std::function<TensorId(TensorId)>& apply);

}  // namespace trainer
