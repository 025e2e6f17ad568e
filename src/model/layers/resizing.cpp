// UpSampling makes each spatial axis `size` times as long, by repeating or, for images, by bilinear
// interpolation. Resizing gives an image a fixed `height` and `width`.

#include "graph/operations/rearrange.h"
#include "graph/operations/resize.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

TensorId repeat_elements(Graph& graph, TensorId x, const Shape& factors) {
  Shape result = graph.shape(x);
  Shape single{result[0]};
  Shape repeated = single;
  for (std::size_t a = 0; a < factors.size(); ++a) {
    single.insert(single.end(), {result[a + 1], 1});
    repeated.insert(repeated.end(), {result[a + 1], factors[a]});
    result[a + 1] *= factors[a];
  }
  single.push_back(result.back());
  repeated.push_back(result.back());
  return reshape(graph, broadcast(graph, reshape(graph, x, single), repeated), result);
}

TensorId resize_image(Graph& graph, TensorId x, const Shape& size, Interpolation rule) {
  return resize(graph, resize(graph, x, 2, size[1], rule), 1, size[0], rule);
}

}  // namespace

Layer up_sampling_layer(Arguments& arguments, std::size_t rank) {
  const Shape factors = read_sizes(arguments, "size", Shape(rank, 2));
  const bool is_linear =
      rank == 2 && arguments.choice("interpolation", {"nearest", "bilinear"}) == 1;
  const DataFormat format(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    const Shape& input = graph.shape(x);
    if (!is_linear) return format.leave(graph, repeat_elements(graph, x, factors));
    const Shape size{input[1] * factors[0], input[2] * factors[1]};
    return format.leave(graph, resize_image(graph, x, size, Interpolation::linear));
  };
}

Layer resizing_layer(Arguments& arguments) {
  const Shape size{arguments.require("height").integer(1), arguments.require("width").integer(1)};
  const Interpolation rule = arguments.choice("interpolation", {"bilinear", "nearest"}) == 0
                                 ? Interpolation::linear
                                 : Interpolation::nearest;
  const DataFormat format(arguments);
  for (const char* key : {"crop_to_aspect_ratio", "pad_to_aspect_ratio", "antialias"}) {
    if (arguments.boolean(key, false)) arguments.require(key).refuse("false");
  }
  arguments.find("fill_mode");  // These two only serve the padding.
  arguments.find("fill_value");

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId y =
        format.leave(graph, resize_image(graph, format.enter(graph, inputs[0], 2), size, rule));
    lowering.follow_resized(inputs[0], y);
    return y;
  };
}

}  // namespace trainer
