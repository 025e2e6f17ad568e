// MaxPooling and AveragePooling: the maximum or mean of each window, for each channel. Padding
// takes no part in either. The global forms have one window, over all of space, and
// GlobalAveragePooling1D leaves masked steps out.
//
//   x  (batch, space..., channels)
//   y  (batch, space..., channels); for the global forms (batch, channels)

#include "graph/operations/neural/pooling.h"

#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"
#include "model/layers/windowed.h"

namespace trainer {
namespace {

enum class Pool { max, average };

TensorId apply(Graph& graph, Pool pool, TensorId x, const Window& window) {
  return pool == Pool::max ? max_pool(graph, x, window) : average_pool(graph, x, window);
}

bool is_rectified(const Graph& graph, TensorId x) {
  return applies(graph.producer(x), ScalarOp::relu);
}

TensorId pool_all_of_space(Graph& graph, Pool pool, TensorId x) {
  const Shape& input = graph.shape(x);
  // Many threads can share a reduction, where a pool has one for each window.
  if (pool == Pool::max) {
    const TensorId peaks = reduce(graph, Reduction::maximum, x, axes_between(1, input.size() - 1));
    return cast(graph, peaks, graph.spec(x).type);
  }
  const Shape space(input.begin() + 1, input.end() - 1);
  return average_pool(graph, x, slide(input, space, space, Shape(space.size(), 1), Padding::valid));
}

/// Zero for a sample that has no step left.
TensorId mean_of_kept_steps(Graph& graph, TensorId x, TensorId mask) {
  const TensorId kept = mask_column(graph, mask);
  const TensorId count = reduce(graph, Reduction::sum, kept, {1});
  return binary(graph, ScalarOp::divide,
                reduce(graph, Reduction::sum, multiply(graph, x, kept), {1}),
                binary(graph, ScalarOp::maximum, count, 1.0F));
}

template <Pool kPool>
Layer pooling_layer(Arguments& arguments, std::size_t rank) {
  const Shape size = read_sizes(arguments, "pool_size", Shape(rank, 2));
  const Shape strides = read_sizes(arguments, "strides", size);
  const Padding padding =
      arguments.choice("padding", {"valid", "same"}) == 0 ? Padding::valid : Padding::same;
  const DataFormat format(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    const Window window = slide(graph.shape(x), size, strides, Shape(rank, 1), padding);
    lowering.report_strides(x, strides);
    // A pool's own padding takes no part. Nor do zeros, in the maximum of a ReLU's outputs.
    const Windowed absorbed = absorb_padding(graph, {x, window});
    if (kPool == Pool::max && is_rectified(graph, absorbed.x)) {
      return format.leave(graph, max_pool(graph, absorbed.x, absorbed.window));
    }
    return format.leave(graph, apply(graph, kPool, x, window));
  };
}

template <Pool kPool>
Layer global_pooling_layer(Arguments& arguments, std::size_t rank) {
  const bool keep_dimensions = arguments.boolean("keepdims", false);
  const DataFormat format(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    const Shape& input = graph.shape(x);
    const TensorId mask = rank == 1 && kPool == Pool::average ? lowering.mask_of(x) : TensorId{};
    const TensorId y =
        mask ? mean_of_kept_steps(graph, x, mask) : pool_all_of_space(graph, kPool, x);
    return keep_dimensions ? format.leave(graph, y)
                           : reshape(graph, y, {input.front(), input.back()});
  };
}

const LayerRegistration kMaxPoolLayer("MaxPooling{}D", pooling_layer<Pool::max>);
const LayerRegistration kAveragePoolLayer("AveragePooling{}D", pooling_layer<Pool::average>);
const LayerRegistration kGlobalMaxPoolLayer("GlobalMaxPooling{}D", global_pooling_layer<Pool::max>);
const LayerRegistration kGlobalAveragePoolLayer("GlobalAveragePooling{}D",
                                                global_pooling_layer<Pool::average>);

}  // namespace
}  // namespace trainer
