#include "graph/graph.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace trainer {

std::size_t Node::own_input_count() const {
  return inputs.size() -
         std::ranges::count(std::array{epilogue.has_addend, epilogue.has_bias, epilogue.has_mask},
                            true);
}

EpilogueInputs Node::epilogue_inputs() const {
  std::size_t next = own_input_count();
  const auto take = [&](bool is_there) { return is_there ? inputs[next++] : TensorId{}; };
  return {take(epilogue.has_addend), take(epilogue.has_bias), take(epilogue.has_mask),
          epilogue.has_relu};
}

void Node::set_epilogue(const EpilogueInputs& tensors) {
  inputs.resize(own_input_count());
  const auto put = [&](TensorId tensor) {
    if (tensor) inputs.push_back(tensor);
    return static_cast<bool>(tensor);
  };
  epilogue = {put(tensors.addend), put(tensors.bias), tensors.has_relu, put(tensors.mask)};
}

TensorId Graph::source(TensorSpec spec, std::optional<Location> location) {
  if (spec.count() > kMaxElements) {
    throw InputError("needs a tensor of shape " + to_string(spec.shape) + ", but the limit is " +
                         counted(kMaxElements, "element") + ".",
                     "Lower --batch-size, use more ranks, or make the layer smaller.");
  }
  tensors_.push_back({std::move(spec), location});
  return {tensor_count() - 1};
}

TensorIds Graph::add_node(Operation operation, TensorIds inputs,
                          const std::vector<TensorSpec>& outputs) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  TensorIds results;
  for (const TensorSpec& spec : outputs) results.push_back(source(spec));
  append({std::move(operation), std::move(inputs), results, layer_, is_backward_});
  return results;
}

void Graph::append(Node node) {
  for (const TensorId output : node.outputs) {
    tensors_[output.index].producer = static_cast<int>(nodes_.size());
  }
  nodes_.push_back(std::move(node));
}

Graph Graph::without_nodes() const {
  Graph copy;
  copy.tensors_ = tensors_;
  for (Entry& tensor : copy.tensors_) tensor.producer = -1;
  return copy;
}

void Graph::place(TensorId tensor, Location location) {
  ensure(!entry(tensor).location, "a tensor was placed twice");
  tensors_[tensor.index].location = location;
}

void Graph::prune() {
  std::vector<bool> read(tensors_.size());
  const auto matters = [&](TensorId tensor) { return read[tensor.index] || location(tensor); };
  std::deque<Node> kept;
  for (; !nodes_.empty(); nodes_.pop_back()) {
    Node& node = nodes_.back();
    if (!node.operation.traits().has_effect && std::ranges::none_of(node.outputs, matters)) {
      continue;
    }
    for (const TensorId input : node.inputs) read[input.index] = true;
    kept.push_front(std::move(node));
  }
  for (Entry& tensor : tensors_) tensor.producer = -1;
  for (Node& node : kept) append(std::move(node));
}

const Node* Graph::producer(TensorId tensor) const {
  const int node = entry(tensor).producer;
  return node < 0 ? nullptr : &nodes_[node];
}

TensorId Graph::owner(TensorId tensor) const {
  const Node* node = producer(tensor);
  return node && node->operation.traits().is_view ? owner(node->inputs[0]) : tensor;
}

}  // namespace trainer
