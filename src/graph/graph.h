#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "graph/epilogue.h"
#include "graph/operation.h"
#include "graph/tensor.h"

namespace trainer {

/// What a kernels::Epilogue reads. Each may be null.
struct EpilogueInputs {
  TensorId addend, bias, mask;
  bool has_relu = false;
};

struct Node {
  Operation operation;
  TensorIds inputs;
  TensorIds outputs;
  std::string layer;         ///< Where it came from, for messages and profiles.
  bool is_backward = false;  ///< Or later still, as the update is.

  Epilogue epilogue;

  std::size_t own_input_count() const;
  EpilogueInputs epilogue_inputs() const;
  void set_epilogue(const EpilogueInputs& tensors);
};

/// Operations in the order in which they run, and the tensors between them. References to its
/// nodes and tensors stay valid while it grows.
class Graph {
 public:
  /// A tensor that no node writes. It must be given a location before the graph is planned.
  TensorId source(TensorSpec spec, std::optional<Location> location = std::nullopt);

  /// Optional inputs come last, and are dropped where they are null.
  TensorIds add_node(Operation operation, TensorIds inputs, const std::vector<TensorSpec>& outputs);

  template <class Descriptor>
  TensorId add(Descriptor descriptor, TensorIds inputs, TensorSpec output) {
    return add_node(Operation(std::move(descriptor)), std::move(inputs), {std::move(output)})[0];
  }

  /// Fixes where a tensor lives. The planner puts all others into the arena.
  void place(TensorId tensor, Location location);

  /// Removes the nodes that have no effect and lead to no placed tensor.
  void prune();

  /// The nodes from here on belong to the backward pass.
  void begin_backward() { is_backward_ = true; }

  // For rewriting: the same tensors, and then the nodes one by one.
  Graph without_nodes() const;
  void append(Node node);

  /// Names the layer that the next nodes belong to.
  void set_layer(std::string layer) { layer_ = std::move(layer); }

  const std::deque<Node>& nodes() const { return nodes_; }
  int tensor_count() const { return static_cast<int>(tensors_.size()); }
  const TensorSpec& spec(TensorId tensor) const { return entry(tensor).spec; }
  const Shape& shape(TensorId tensor) const { return spec(tensor).shape; }
  const std::optional<Location>& location(TensorId tensor) const { return entry(tensor).location; }
  /// Null for a source.
  const Node* producer(TensorId tensor) const;
  /// The tensor whose memory a view shows; else the tensor itself.
  TensorId owner(TensorId tensor) const;

 private:
  struct Entry {
    TensorSpec spec;
    std::optional<Location> location;
    int producer = -1;  ///< A node.
  };
  const Entry& entry(TensorId tensor) const { return tensors_.at(tensor.index); }

  std::deque<Entry> tensors_;
  std::deque<Node> nodes_;
  std::string layer_;
  bool is_backward_ = false;
};

}  // namespace trainer
