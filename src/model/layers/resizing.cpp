// UpSampling makes each spatial axis `size` times as long, by repeating or, for images, by bilinear
// or bicubic interpolation. Resizing gives an image a fixed `height` and `width`, and so does
// RandomCrop outside training, in the way that `inference` names.

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/operations/arithmetic.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/resize.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/selection.h"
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

/// As in TensorFlow 2: Keys's kernel with a = -0.5, at 1024 places between two pixels. Taps beyond
/// the edge are left out, and the others weigh more.
TensorId resize_cubic(Graph& graph, TensorId x, std::size_t axis, std::int64_t size) {
  const std::int64_t length = graph.shape(x)[axis];
  if (size == length) return x;
  if (size > static_cast<std::int64_t>(kMaxConstants)) {
    throw InputError("resizes to more than " + std::to_string(kMaxConstants) +
                         " pixels a side, which is the limit for bicubic.",
                     "Use bilinear.");
  }
  const auto keys = [](float t) {
    return t <= 1 ? (1.5F * t - 2.5F) * t * t + 1 : ((2.5F - 0.5F * t) * t - 4) * t + 2;
  };
  std::array<std::vector<float>, 4> places, weights;
  for (std::int64_t out = 0; out < size; ++out) {
    const float centre =
        (static_cast<float>(out) + 0.5F) * (static_cast<float>(length) / static_cast<float>(size)) -
        0.5F;
    const float lower = std::floor(centre), fraction = std::rint((centre - lower) * 1024) / 1024;
    float total = 0;
    for (std::size_t tap = 0; tap < places.size(); ++tap) {
      const float offset = static_cast<float>(tap) - 1;
      places[tap].push_back(std::clamp(lower + offset, 0.0F, static_cast<float>(length - 1)));
      total += weights[tap].emplace_back(
          places[tap].back() == lower + offset ? keys(std::abs(offset - fraction)) : 0);
    }
    for (std::vector<float>& of_tap : weights) of_tap.back() /= total;
  }
  Shape along(graph.shape(x).size(), 1);
  along[axis] = size;
  TensorId y;
  for (std::size_t tap = 0; tap < places.size(); ++tap) {
    const TensorId pixels = take_along_axis(graph, x, constant(graph, along, places[tap]), axis);
    const TensorId part = multiply(graph, pixels, constant(graph, along, weights[tap]));
    y = y ? add(graph, y, part) : part;
  }
  return y;
}

/// By Keras's name for the method.
TensorId resize_image(Graph& graph, TensorId x, const Shape& size, const std::string& method) {
  if (method == "bicubic") {
    return resize_cubic(graph, resize_cubic(graph, x, 2, size[1]), 1, size[0]);
  }
  return resize_image(graph, x, size,
                      method == "nearest" ? Interpolation::nearest : Interpolation::linear);
}

std::string read_method(Arguments& arguments, const Names& methods) {
  return methods[arguments.choice("interpolation", methods)];
}

/// As in TensorFlow 1: output i lies at input i / factor, and the last ones repeat the last input.
TensorId interpolate_from_corner(Graph& graph, TensorId x, std::size_t axis, std::int64_t factor) {
  Shape result = graph.shape(x);
  const std::int64_t last = result[axis] - 1;
  const TensorId next =
      last == 0
          ? x
          : concatenate(graph, {slice(graph, x, axis, 1, last), slice(graph, x, axis, last, 1)},
                        axis);
  Shape column = result;
  column.insert(column.begin() + static_cast<std::ptrdiff_t>(axis) + 1, 1);
  TensorIds phases{reshape(graph, x, column)};
  for (std::int64_t phase = 1; phase < factor; ++phase) {
    const float weight = static_cast<float>(phase) / static_cast<float>(factor);
    phases.push_back(reshape(graph, add(graph, x, next, 1 - weight, weight), column));
  }
  result[axis] *= factor;
  return factor == 1 ? x : reshape(graph, concatenate(graph, phases, axis + 1), result);
}

/// A window of `size`, which starts where a centred one of the size `centred` does.
TensorId window_of(Graph& graph, TensorId x, const Shape& centred, const Shape& size) {
  const Shape image = graph.shape(x);
  const Shape begin{0, (image[1] - centred[0]) / 2, (image[2] - centred[1]) / 2, 0};
  return slice(graph, x, begin,
               {image[0], std::min(size[0], image[1] - begin[1]),
                std::min(size[1], image[2] - begin[2]), image[3]});
}

/// The largest part of the image that has the aspect ratio of `size`.
Shape largest_like(const Shape& image, const Shape& size) {
  return {std::clamp<std::int64_t>(image[2] * size[0] / size[1], 1, image[1]),
          std::clamp<std::int64_t>(image[1] * size[1] / size[0], 1, image[2])};
}

TensorId crop_to_aspect_ratio(Graph& graph, TensorId x, const Shape& size) {
  const Shape part = largest_like(graph.shape(x), size);
  return window_of(graph, x, part, part);
}

enum class CropAtInference { center, whole, resize, resize_then_crop, corner };

TensorId fitted_image(Graph& graph, TensorId x, const Shape& size, CropAtInference way) {
  const Shape image = graph.shape(x);
  if (way == CropAtInference::resize_then_crop) {
    const Shape cover{std::max(size[0], size[1] * image[1] / image[2]),
                      std::max(size[1], size[0] * image[2] / image[1])};
    return window_of(graph, resize_image(graph, x, cover, Interpolation::linear), size, size);
  }
  const TensorId part = way == CropAtInference::corner
                            ? window_of(graph, x, largest_like(image, size), size)
                            : crop_to_aspect_ratio(graph, x, size);
  return resize_image(graph, part, size, Interpolation::linear);
}

Shape read_image_size(Arguments& arguments) {
  return {arguments.require("height").integer(1), arguments.require("width").integer(1)};
}

Layer up_sampling_layer(Arguments& arguments, std::size_t rank) {
  const Shape factors = read_sizes(arguments, "size", Shape(rank, 2));
  const std::string method =
      rank == 2 ? read_method(arguments, {"nearest", "bilinear", "bicubic"}) : "nearest";
  const bool is_centred = rank != 2 || arguments.boolean("half_pixel_centers", true);
  const DataFormat format(arguments);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], rank);
    const Shape& input = graph.shape(x);
    if (method == "nearest") return format.leave(graph, repeat_elements(graph, x, factors));
    if (method == "bilinear" && !is_centred) {
      const TensorId wide = interpolate_from_corner(graph, x, 2, factors[1]);
      return format.leave(graph, interpolate_from_corner(graph, wide, 1, factors[0]));
    }
    const Shape size{input[1] * factors[0], input[2] * factors[1]};
    return format.leave(graph, resize_image(graph, x, size, method));
  };
}

Layer resizing_layer(Arguments& arguments) {
  const Shape size = read_image_size(arguments);
  const std::string method = read_method(arguments, {"bilinear", "nearest", "bicubic"});
  const DataFormat format(arguments);
  const bool crops = arguments.boolean("crop_to_aspect_ratio", false);
  for (const char* key : {"pad_to_aspect_ratio", "antialias"}) {
    if (arguments.boolean(key, false)) arguments.require(key).refuse("false");
  }
  arguments.find("fill_mode");  // These two only serve the padding.
  arguments.find("fill_value");

  return [=](Lowering& lowering, const TensorIds& inputs) {
    Graph& graph = lowering.graph();
    TensorId x = format.enter(graph, inputs[0], 2);
    if (crops) x = crop_to_aspect_ratio(graph, x, size);
    const TensorId y = format.leave(graph, resize_image(graph, x, size, method));
    lowering.follow_resized(inputs[0], y);
    return y;
  };
}

}  // namespace

Layer random_crop_layer(Arguments& arguments) {
  const Layer centre = center_crop_layer(arguments);
  const Shape size = read_image_size(arguments);
  const DataFormat format(arguments);
  const auto way = static_cast<CropAtInference>(
      arguments.choice("inference", {"center", "whole", "resize", "resize_then_crop", "corner"}));

  return [=](Lowering& lowering, const TensorIds& inputs) -> LayerOutputs {
    // In training, the loader has moved a random part to the centre.
    if (way == CropAtInference::center || lowering.training()) return centre(lowering, inputs);
    if (way == CropAtInference::whole) return inputs[0];
    Graph& graph = lowering.graph();
    const TensorId x = format.enter(graph, inputs[0], 2);
    const TensorId y = format.leave(graph, fitted_image(graph, x, size, way));
    lowering.follow_resized(inputs[0], y);
    return y;
  };
}

const LayerRegistration kUpSamplingLayer("UpSampling{}D", up_sampling_layer);
const LayerRegistration kResizingLayer({"Resizing"}, resizing_layer);

}  // namespace trainer
