#pragma once

// A graph has fixed shapes, and an ONNX file has free ones. So the model is lowered several times,
// for other batches and other free sizes, and the file says what holds in all of those graphs.

#include <algorithm>
#include <deque>

#include "interop/onnx/export/size.h"
#include "model/model.h"

namespace trainer::to_onnx {

/// For a node that does something else at each size of the model's inputs.
[[noreturn]] void refuse_free_size(const Node& node);

class Traces {
 public:
  explicit Traces(const Model& model);

  // The first trace stands for all.
  const Graph& graph() const { return traces_.front().graph; }
  const Lowered& lowered() const { return traces_.front().lowered; }

  const Sizes& sizes(TensorId tensor) const { return sizes_.at(tensor.index); }
  /// The one node that reads a tensor. Null if several do, or it is an output of the model.
  const Node* sole_reader(TensorId tensor) const { return sole_readers_.at(tensor.index); }

  /// The node in each trace.
  std::vector<const Node*> twins(const Node& node) const;

  /// A whole number that `read` finds in the node.
  template <class Read>
  Size size(const Node& node, Read read) const {
    Shape values;
    for (const Node* twin : twins(node)) values.push_back(read(*twin));
    return Size::traced(std::move(values));
  }

  /// A setting that must be the same in all traces.
  template <class Read>
  auto setting(const Node& node, Read read) const {
    auto first = read(node);
    const auto agrees = [&](const Node* twin) { return read(*twin) == first; };
    if (!std::ranges::all_of(twins(node), agrees)) refuse_free_size(node);
    return first;
  }

  struct Trace {
    Graph graph;
    Lowered lowered;
    std::vector<Shape> input_shapes;
    TensorIds tensors;  ///< For each tensor of the first trace, its twin here.
  };

 private:
  void find_sizes();
  void find_sole_readers();

  std::deque<Trace> traces_;
  std::vector<Sizes> sizes_;
  std::vector<const Node*> sole_readers_;
};

}  // namespace trainer::to_onnx
