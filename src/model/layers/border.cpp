// ZeroPadding and Cropping add or remove elements at both ends of each spatial axis. CenterCrop
// keeps the middle `height` by `width` of an image.

#include <fmt/format.h>

#include "graph/operations/rearrange.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// With entries for the batch and the channels, which are zero.
struct Border {
  Shape before{0}, after{0};
};

/// One number, one for each axis, or a pair for each axis. In one dimension, also a bare pair.
Border read_border(const Config* given, std::size_t rank, std::int64_t fallback) {
  std::vector<Config> axes(rank, given ? *given : Config::scalar(std::to_string(fallback)));
  if (given && given->is_list() && (rank > 1 || given->items.size() == 1)) {
    if (given->items.size() != rank) {
      given->refuse(fmt::format("one number, or a list of {} numbers or pairs", rank));
    }
    axes = given->items;
  }
  Border border;
  for (const Config& axis : axes) {
    const Shape ends = read_sizes(axis, 2, 0);
    border.before.push_back(ends[0]);
    border.after.push_back(ends[1]);
  }
  border.before.push_back(0);
  border.after.push_back(0);
  return border;
}

TensorId crop(Graph& graph, TensorId x, const Border& border) {
  Shape sizes = graph.shape(x);
  for (std::size_t a = 1; a < sizes.size(); ++a) {
    sizes[a] -= border.before[a] + border.after[a];
    if (sizes[a] >= 1 && border.after[a] >= 0) continue;
    throw InputError(
        "crops more than its input " + to_string(without_batch(graph.shape(x))) + " has.",
        "Crop less, or give it a larger input.");
  }
  return slice(graph, x, border.before, sizes);
}

Layer zero_padding_layer(Arguments& arguments, std::size_t rank) {
  const Border border = read_border(arguments.find("padding"), rank, 1);
  const DataFormat format(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    return format.leave(graph, pad(graph, x, border.before, border.after));
  };
}

Layer cropping_layer(Arguments& arguments, std::size_t rank) {
  const Border border = read_border(arguments.find("cropping"), rank, rank == 2 ? 0 : 1);
  const DataFormat format(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    return format.leave(graph, crop(graph, format.enter(graph, inputs[0], rank), border));
  };
}

}  // namespace

Layer center_crop_layer(Arguments& arguments) {
  const Shape size{arguments.require("height").integer(1), arguments.require("width").integer(1)};
  const DataFormat format(arguments);
  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], 2);
    Border border{Shape(4), Shape(4)};
    for (std::size_t a = 1; a <= 2; ++a) {
      const std::int64_t excess = graph.shape(x)[a] - size[a - 1];
      border.before[a] = excess / 2;
      border.after[a] = excess - excess / 2;
    }
    const TensorId y = format.leave(graph, crop(graph, x, border));
    lowering.follow_resized(inputs[0], y);
    return y;
  };
}

const LayerRegistration kZeroPaddingLayer("ZeroPadding{}D", zero_padding_layer);
const LayerRegistration kCroppingLayer("Cropping{}D", cropping_layer);
const LayerRegistration kCenterCropLayer({"CenterCrop"}, center_crop_layer);

}  // namespace trainer
