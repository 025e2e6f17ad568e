// Flatten       (batch, ...) to (batch, features). With channels_first, the channels go last first.
// Reshape       to `target_shape`, in which one size may be -1.
// Permute       a sample's axes in the order of `dims`, which count from 1.
// RepeatVector  (batch, features) to (batch, n, features).
// Identity      y = x

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

Layer flatten_layer(Arguments& arguments) {
  const DataFormat format(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    const bool moves = format.channels_first() && input.size() > 2;
    return reshape(graph, moves ? move_axis(graph, inputs[0], 1, input.size() - 1) : inputs[0],
                   {input[0], element_count(without_batch(input))});
  };
}

Layer reshape_layer(Arguments& arguments) {
  const Config& given = arguments.require("target_shape");
  Shape target;
  for (const Config& size : given.elements()) target.push_back(size.integer(-1));
  if (std::ranges::count(target, 0) > 0 || std::ranges::count(target, -1) > 1) {
    given.refuse("a list of sizes, of which one may be -1");
  }
  return [=](Lowering& lowering, const TensorIds& inputs) {
    const Shape& input = lowering.graph().shape(inputs[0]);
    const std::int64_t count = element_count(without_batch(input));
    Shape known = target;
    std::erase(known, -1);
    Shape shape = target;
    std::ranges::replace(shape, -1, count / element_count(known));
    if (element_count(shape) != count) {
      throw InputError(
          fmt::format("cannot make {} of {}.", to_string(target), to_string(without_batch(input))),
          "Give a target_shape with as many elements, or -1 for one of its sizes.");
    }
    return reshape(lowering.graph(), inputs[0], with_batch(input[0], shape));
  };
}

Layer permute_layer(Arguments& arguments) {
  const Config& given = arguments.require("dims");
  Axes order{0};
  for (const Config& axis : given.elements()) order.push_back(axis.integer(1));
  if (!std::ranges::is_permutation(order, axes_between(0, order.size()))) {
    given.refuse("the numbers from 1 up, in some order");
  }
  return [=](Lowering& lowering, const TensorIds& inputs) {
    const Shape& input = lowering.graph().shape(inputs[0]);
    if (input.size() != order.size()) {
      throw InputError(fmt::format("has {} dims, but its samples have the shape {}.",
                                   order.size() - 1, to_string(without_batch(input))),
                       "Name each axis once.");
    }
    return transpose(lowering.graph(), inputs[0], order);
  };
}

Layer repeat_vector_layer(Arguments& arguments) {
  const std::int64_t repeats = arguments.require("n").integer(1);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const Shape& input = graph.shape(inputs[0]);
    if (input.size() != 2) {
      throw InputError(
          "needs one vector a sample, but gets " + to_string(without_batch(input)) + ".",
          "Flatten it first, or leave return_sequences out of the layer before it.");
    }
    return broadcast(graph, reshape(graph, inputs[0], {input[0], 1, input[1]}),
                     {input[0], repeats, input[1]});
  };
}

Layer identity_layer(Arguments& /*arguments*/) {
  return [](Lowering& /*lowering*/, const TensorIds& inputs) { return inputs[0]; };
}

const LayerRegistration kFlattenLayer({"Flatten"}, flatten_layer);
const LayerRegistration kReshapeLayer({"Reshape"}, reshape_layer, {.reshapes = true});
const LayerRegistration kPermuteLayer({"Permute"}, permute_layer);
const LayerRegistration kRepeatVectorLayer({"RepeatVector"}, repeat_vector_layer);
const LayerRegistration kIdentityLayer({"Identity"}, identity_layer, kKeepsMask);

}  // namespace
}  // namespace trainer
