#include "interop/onnx/export/translation.h"

#include "interop/onnx/import/tensors.h"

namespace trainer::to_onnx {

Axes channels_first(std::size_t rank) {
  Axes order = plain_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

std::int64_t place_of(std::size_t axis, const Axes& order) {
  return std::ranges::find(order, axis) - order.begin();
}

void Translation::define(TensorId tensor, const std::string& value, const Axes& order) {
  values_[tensor] = {{value, order}};
  free_sizes_.learn(value, in_order(sizes(tensor), order));
}

void Translation::define_as(TensorId tensor, TensorId other) {
  if (array(other)) return define_array(tensor, array(other));
  values_[tensor] = values_.at(other);
}

bool Translation::is_defined(TensorId tensor) const {
  return values_.contains(tensor) || arrays_.contains(tensor);
}

SharedArray Translation::array(TensorId tensor) const {
  const auto entry = arrays_.find(tensor);
  return entry == arrays_.end() ? nullptr : entry->second;
}

Axes Translation::order_of(TensorId tensor) const {
  return array(tensor) ? plain_order(rank(tensor)) : values_.at(tensor).front().order;
}

Axes Translation::order_for(const Node& node) const {
  const TensorId result = node.outputs[0];
  const auto weight = [&](TensorId input) {
    return array(input) || rank(input) != rank(result) ? 0 : graph().spec(input).count();
  };
  const TensorId largest = *std::ranges::max_element(node.inputs, {}, weight);
  return weight(largest) > 0 ? order_of(largest) : plain_order(rank(result));
}

std::string Translation::store(const SharedArray& array, const Shape& shape, const Axes& order) {
  std::string& name = stored_[{array, shape, order}];
  if (!name.empty()) return name;
  Shape padded = shape;
  padded.insert(padded.begin(), order.size() - shape.size(), 1);
  Shape stored = in_order(padded, order);
  while (stored.size() > shape.size() && stored[0] == 1) stored.erase(stored.begin());
  const onnx::Tensor tensor{.shape = padded, .floats = array->values};
  return name = initializer(array->name, stored, onnx::importing::transposed(tensor, order).floats);
}

std::string Translation::read(TensorId tensor, const Axes& order) {
  const std::size_t lacking = order.size() - rank(tensor);
  if (lacking > 0 && std::ranges::is_sorted(order)) return read(tensor);
  if (array(tensor)) return store(array(tensor), graph().shape(tensor), order);

  std::vector<Placed>& forms = values_.at(tensor);
  const auto found = std::ranges::find(forms, order, &Placed::order);
  if (found != forms.end()) return found->value;
  Placed from = forms.front();
  if (lacking > 0) {
    const Axes added = plain_order(lacking);
    from = {add("Unsqueeze", {read(tensor), integers({added.begin(), added.end()})}),
            plain_order(order.size())};
  }
  Integers permutation;
  for (const std::size_t axis : order) permutation.push_back(place_of(axis, from.order));
  forms.push_back({add("Transpose", {from.value}, {{"perm", permutation}}), order});
  return forms.back().value;
}

std::string Translation::list(const Sizes& sizes, const Node& user) {
  const std::optional<std::string> name = free_sizes_.list(sizes);
  if (!name) refuse_free_size(user);
  return *name;
}

std::string Translation::scalar(const Size& size, const Node& user) {
  return size.is_fixed() ? integer(size.value()) : add("Squeeze", {list({size}, user)});
}

}  // namespace trainer::to_onnx
