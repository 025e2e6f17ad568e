// Convolutions in one to three dimensions: y = activation(correlate(x, kernel) + bias)
//
//   x                 (batch, space..., channels)
//   y                 (batch, space..., filters)
//   Conv's kernel     (kernel_size..., channels / groups, filters)
//   ConvTranspose's   (kernel_size..., filters / groups, channels)
//   DepthwiseConv's   (kernel_size..., channels, depth_multiplier)
//   SeparableConv's   a depthwise one, then (1..., channels * depth_multiplier, filters)

#include "graph/operations/neural/convolution.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "model/layers/common.h"
#include "model/layers/windowed.h"

namespace trainer {
namespace {

/// How a layer's kernel moves over its input.
struct Sliding {
  Sliding(Arguments& arguments, std::size_t rank, bool may_be_causal)
      : size(read_sizes(arguments.require("kernel_size"), rank)),
        strides(read_sizes(arguments, "strides", Shape(rank, 1))),
        dilation(read_sizes(arguments, "dilation_rate", Shape(rank, 1))),
        format(arguments) {
    Names names{"valid", "same"};
    if (may_be_causal && rank == 1) names.emplace_back("causal");
    const std::size_t choice = arguments.choice("padding", names);
    padding = choice == 1 ? Padding::same : Padding::valid;
    is_causal = choice == 2;
  }

  TensorId enter(Lowering& lowering, TensorId x) const {
    x = lowering.in_compute_type(format.enter(lowering.graph(), x, size.size()));
    if (!is_causal) return x;
    return pad(lowering.graph(), x, {0, (size[0] - 1) * dilation[0], 0}, {0, 0, 0});
  }
  Window over(const Shape& input) const { return slide(input, size, strides, dilation, padding); }
  /// Both of the above, for all but a transposed convolution.
  Windowed enter_window(Lowering& lowering, TensorId input) const {
    const TensorId x =
        is_causal ? enter(lowering, input) : format.enter(lowering.graph(), input, size.size());
    const Windowed plain{x, over(lowering.graph().shape(x))};
    const Windowed best = absorb_padding(lowering.graph(), plain);
    lowering.report_strides(best.x, strides);
    return {lowering.in_compute_type(best.x), best.window};
  }
  Shape kernel(std::int64_t from, std::int64_t to) const {
    Shape shape = size;
    shape.insert(shape.end(), {from, to});
    return shape;
  }

  Shape size, strides, dilation;
  DataFormat format;
  Padding padding = Padding::valid;
  bool is_causal = false;
};

/// A convolution of two tensors side by side is the sum of two convolutions. So a U-Net's
/// concatenations need never be copied, kept, or cut up again in backward.
TensorId convolve_parts(Graph& graph, TensorId x, TensorId w, const Window& window) {
  constexpr std::int64_t kEnoughChannels = 16;  // Fewer would leave vector units idle.
  const TensorIds parts = channel_parts(graph, x);
  const auto is_suitable = [&](TensorId part) {
    return graph.spec(part).channels() >= kEnoughChannels &&
           graph.spec(part).type == graph.spec(x).type;
  };
  // The kernel is cut up instead, which must be the smaller job.
  const bool pays = graph.spec(w).count() <= element_count(without_batch(graph.shape(x)));
  if (parts.size() != 2 || !std::ranges::all_of(parts, is_suitable) || !pays) {
    return convolve(graph, x, w, window);
  }
  const auto from = [&](TensorId part, std::int64_t first) {
    return convolve(graph, part, slice(graph, w, window.size(), first, graph.spec(part).channels()),
                    window);
  };
  const TensorId first = from(parts[0], 0);
  return add(graph, first, from(parts[1], graph.spec(parts[0]).channels()));
}

TensorId convolve_depthwise(Lowering& lowering, TensorId input, const Sliding& sliding,
                            const WeightArguments& kernel, std::int64_t multiplier) {
  Graph& graph = lowering.graph();
  const auto [x, window] = sliding.enter_window(lowering, input);
  const std::int64_t channels = graph.spec(x).channels();
  const TensorId w = kernel.declare(lowering, sliding.kernel(channels, multiplier));
  return convolve(graph, x, reshape(graph, w, sliding.kernel(1, channels * multiplier)), window,
                  channels);
}

/// Keras's size for each spatial axis of a transposed convolution's output.
Shape transposed_shape(Shape shape, const Sliding& sliding, const Shape& output_padding) {
  for (std::size_t a = 0; a < sliding.size.size(); ++a) {
    const std::int64_t reach = (sliding.size[a] - 1) * sliding.dilation[a] + 1;
    const std::int64_t stride = sliding.strides[a];
    const bool is_same = sliding.padding == Padding::same;
    const std::int64_t last = output_padding.empty()
                                  ? (is_same ? stride : std::max(reach, stride))
                                  : (is_same ? reach % 2 : reach) + output_padding[a];
    shape[a + 1] = (shape[a + 1] - 1) * stride + last;
  }
  return shape;
}

void require_groups(std::int64_t groups, std::int64_t channels, std::int64_t filters) {
  if (channels % groups == 0 && filters % groups == 0) return;
  throw InputError(fmt::format("has {} groups, {} and {}.", groups,
                               counted(channels, "input channel"), counted(filters, "filter")),
                   "Choose a number of groups that divides both.");
}

Layer convolution_layer(Arguments& arguments, std::size_t rank) {
  const std::int64_t filters = arguments.require("filters").integer(1);
  const Sliding sliding(arguments, rank, true);
  const std::int64_t groups = arguments.integer("groups", 1, 1);
  const WeightArguments kernel = main_weight(arguments, "kernel", Initializer::glorot_uniform());
  const BiasAndActivation epilogue(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const auto [x, window] = sliding.enter_window(lowering, inputs[0]);
    const std::int64_t channels = graph.spec(x).channels();
    require_groups(groups, channels, filters);
    const TensorId w = kernel.declare(lowering, sliding.kernel(channels / groups, filters));
    const TensorId y =
        groups == 1 ? convolve_parts(graph, x, w, window) : convolve(graph, x, w, window, groups);
    return epilogue.apply(lowering, y, sliding.format);
  };
}

Layer transposed_layer(Arguments& arguments, std::size_t rank) {
  const std::int64_t filters = arguments.require("filters").integer(1);
  const Sliding sliding(arguments, rank, false);
  const Config* extra = arguments.find("output_padding");
  const Shape output_padding = extra ? read_sizes(*extra, rank, 0) : Shape{};
  const WeightArguments kernel = main_weight(arguments, "kernel", Initializer::glorot_uniform());
  const BiasAndActivation epilogue(arguments);
  const std::int64_t groups = arguments.integer("groups", 1, 1);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = sliding.enter(lowering, inputs[0]);
    const Shape& input = graph.shape(x);
    const Shape output = transposed_shape(input, sliding, output_padding);
    const Window window =
        std::ranges::count(without_batch(output), 0) > 0 ? Window{} : sliding.over(output);
    if (output_shape(window, input[0], input.back()) != input) {
      throw InputError("has an output_padding that its strides and padding cannot give.",
                       "Keep it below the stride, and above 0 for an even kernel with 'same'.");
    }
    require_groups(groups, input.back(), filters);
    const TensorId w = kernel.declare(lowering, sliding.kernel(filters / groups, input.back()));
    return epilogue.apply(lowering, convolve_transposed(graph, x, w, window, groups),
                          sliding.format);
  };
}

Layer depthwise_layer(Arguments& arguments, std::size_t rank) {
  const Sliding sliding(arguments, rank, false);
  const std::int64_t multiplier = arguments.integer("depth_multiplier", 1, 1);
  WeightArguments kernel = main_weight(arguments, "depthwise", Initializer::glorot_uniform());
  kernel.name = "kernel";
  const BiasAndActivation epilogue(arguments);
  arguments.choice("groups", {"1"});

  return [=](Lowering& lowering, const TensorIds& inputs) {
    const TensorId y = convolve_depthwise(lowering, inputs[0], sliding, kernel, multiplier);
    return epilogue.apply(lowering, y, sliding.format);
  };
}

Layer separable_layer(Arguments& arguments, std::size_t rank) {
  const std::int64_t filters = arguments.require("filters").integer(1);
  const Sliding sliding(arguments, rank, true);
  const std::int64_t multiplier = arguments.integer("depth_multiplier", 1, 1);
  WeightArguments depthwise(arguments, "depthwise", Initializer::glorot_uniform());
  WeightArguments pointwise(arguments, "pointwise", Initializer::glorot_uniform());
  depthwise.name += "_kernel";
  pointwise.name += "_kernel";
  const BiasAndActivation epilogue(arguments);
  arguments.choice("groups", {"1"});

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = convolve_depthwise(lowering, inputs[0], sliding, depthwise, multiplier);
    const Shape ones(rank, 1);
    Shape kernel = ones;
    kernel.insert(kernel.end(), {graph.spec(x).channels(), filters});
    const TensorId y = convolve(graph, x, pointwise.declare(lowering, kernel),
                                slide(graph.shape(x), ones, ones, ones, Padding::valid));
    return epilogue.apply(lowering, y, sliding.format);
  };
}

const LayerRegistration kConvLayer("Conv{}D", convolution_layer);
const LayerRegistration kConvTransposeLayer("Conv{}DTranspose", transposed_layer);
const LayerRegistration kDepthwiseConvLayer("DepthwiseConv{}D", depthwise_layer);
const LayerRegistration kSeparableConvLayer("SeparableConv{}D", separable_layer);

}  // namespace
}  // namespace trainer
