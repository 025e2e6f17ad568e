// Convolutions and pools. Where Keras's `same` does not pad as ONNX asks, a layer before them does.

#include "graph/window.h"

#include <cmath>

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

struct Sliding {
  Sliding(Call& call, const Flow& x, Shape window)
      : size(std::move(window)),
        strides(call.extents("strides", x.rank() - 2, 1)),
        dilations(call.extents("dilations", x.rank() - 2, 1)),
        auto_pad(call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        border{Shape(x.rank()), Shape(x.rank())} {
    const std::size_t rank = x.rank() - 2;
    call.require(size.size() == rank, "has a window of another rank than its input");
    call.require(call.get("kernel_shape", size) == size, "has a kernel_shape unlike its kernel's");
    const Shape pads = call.extents("pads", 2 * rank, 0);
    call.require(auto_pad != "VALID" || pads == Shape(2 * rank), "has both pads and auto_pad");
    std::copy_n(pads.begin(), rank, border.before.begin() + 2);
    std::copy_n(pads.begin() + rank, rank, border.after.begin() + 2);
  }

  std::int64_t reach(std::size_t a) const { return (size[a] - 1) * dilations[a] + 1; }
  void split_padding(std::size_t a, std::int64_t total, bool more_after) {
    border.before[a + 2] = more_after ? total / 2 : total - total / 2;
    border.after[a + 2] = total - border.before[a + 2];
  }

  /// Works out an `auto_pad`, and returns whether Keras's `same` pads alike at any size.
  bool settle(const Flow& x) {
    const Window same = slide(permuted(x.shape, x.order), size, strides, dilations, Padding::same);
    bool is_same = true;
    for (std::size_t a = 0; a < size.size(); ++a) {
      if (auto_pad.starts_with("SAME")) {
        split_padding(a, same[a].pad_before + same[a].pad_after, auto_pad == "SAME_UPPER");
      }
      is_same &= strides[a] == 1 && border.before[a + 2] == same[a].pad_before &&
                 border.after[a + 2] == same[a].pad_after;
    }
    return auto_pad == "SAME_UPPER" || (is_same && !border.is_empty());
  }

  Shape output(const Flow& x, std::int64_t channels) const {
    Shape shape{x.batch(), channels};
    for (std::size_t a = 0; a < size.size(); ++a) {
      const std::int64_t room =
          x.shape[a + 2] + border.before[a + 2] + border.after[a + 2] - reach(a);
      shape.push_back(room < 0 ? 0 : room / strides[a] + 1);
    }
    return shape;
  }

  Shape size, strides, dilations;
  std::string auto_pad;
  Border border;
};

Shape taps_of(Call& call, const Flow& x) {
  const Shape kernel = call.shape(1);
  call.require(kernel.size() == x.rank(), "has a kernel of another rank than its input");
  return {kernel.begin() + 2, kernel.end()};
}

/// Completes a convolution of any kind. ONNX's kernels have their channels first, and swapped.
Flow add_convolution(Call& call, const std::string& type, const Flow& x, const Sliding& sliding,
                     Settings settings, const Shape& shape, const Shape& kernel_shape = {}) {
  Axes order = axes_between(2, x.rank());
  order.insert(order.end(), {1, 0});
  const Shape ones(sliding.size.size(), 1);
  settings.emplace_back("kernel_size", sliding.size);
  if (sliding.strides != ones) settings.emplace_back("strides", sliding.strides);
  if (sliding.dilations != ones) settings.emplace_back("dilation_rate", sliding.dilations);
  settings.emplace_back("use_bias", false);
  const std::string origin = call.is_constant(1) ? call.constant(1).origin.name : "";
  const Flow y = flow_of(
      call.add_weighted(type, settings, {x.layer},
                        {{"kernel", weight_of(call, call.value(1), order, kernel_shape)}}, origin),
      shape, x.order);
  return call.has(2) ? shifted(call, y, by_channel(call, 2, y)) : y;
}

Values convolution(Call& call) {
  Flow x = arranged_as_image(call, call.flow(0));
  Sliding sliding(call, x, taps_of(call, x));
  const Shape kernel = call.shape(1);
  const std::int64_t channels = x.shape[1];
  const std::int64_t groups = call.integer("group", 1);
  call.require(groups > 0 && channels % groups == 0 && kernel[1] == channels / groups,
               fmt::format("has a kernel of shape {}, but gets {}", to_string(kernel),
                           counted(channels, "channel")));
  const bool is_same = sliding.settle(x);
  const Shape shape = sliding.output(x, kernel[0]);
  if (!is_same) x = padded(call, x, sliding.border);
  Settings settings{{"padding", is_same ? "same" : "valid"}};
  const bool is_depthwise = groups > 1 && groups == channels;
  Shape kernel_shape;
  if (is_depthwise) {
    settings.emplace_back("depth_multiplier", kernel[0] / groups);
    kernel_shape = sliding.size;
    kernel_shape.insert(kernel_shape.end(), {groups, kernel[0] / groups});
  } else {
    settings.emplace_back("filters", kernel[0]);
    if (groups > 1) settings.emplace_back("groups", groups);
  }
  const std::string type = spatial_type(is_depthwise ? "DepthwiseConv" : "Conv", x);
  return {add_convolution(call, type, x, sliding, settings, shape, kernel_shape)};
}

/// The whole of it, from which ONNX's padding is then cropped.
Values transposed_convolution(Call& call) {
  const Flow x = arranged_as_image(call, call.flow(0));
  Sliding sliding(call, x, taps_of(call, x));
  const std::int64_t groups = call.integer("group", 1);
  const Shape kernel = call.shape(1);
  call.require(kernel[0] == x.shape[1] && groups > 0 && kernel[0] % groups == 0,
               "has a kernel for other channels than it gets");
  const std::size_t rank = sliding.size.size();
  Shape extra = call.extents("output_padding", rank, 0);
  const bool is_sized = call.find<Integers>("output_shape") != nullptr;
  const Shape sizes = call.extents("output_shape", rank, 1);
  Shape shape{x.batch(), kernel[1] * groups};
  Border crop{Shape(x.rank()), Shape(x.rank())};
  for (std::size_t a = 0; a < rank; ++a) {
    const std::int64_t plain = (x.shape[a + 2] - 1) * sliding.strides[a] + sliding.reach(a);
    if (is_sized || sliding.auto_pad.starts_with("SAME")) {
      const std::int64_t wanted = is_sized ? sizes[a] : x.shape[a + 2] * sliding.strides[a];
      // ONNX Runtime falls short of `wanted` where the window is narrower than its stride.
      if (is_sized) extra[a] = std::max(extra[a], wanted - plain);
      sliding.split_padding(a, std::max<std::int64_t>(plain + extra[a] - wanted, 0),
                            sliding.auto_pad == "SAME_UPPER");
    }
    shape.push_back(plain + extra[a]);
    crop.before[a + 2] = -sliding.border.before[a + 2];
    crop.after[a + 2] = -sliding.border.after[a + 2];
  }
  Settings settings{{"filters", shape[1]}, {"output_padding", extra}};
  if (groups > 1) settings.emplace_back("groups", groups);
  const Flow y =
      add_convolution(call, spatial_type("Conv", x) + "Transpose", x, sliding, settings, shape);
  return {padded(call, y, crop)};
}

/// What ceil_mode adds after each axis: enough for one more window, if that starts in the input.
Shape overhang(const Flow& x, const Sliding& sliding) {
  Shape extra(x.rank());
  for (std::size_t a = 0; a < sliding.size.size(); ++a) {
    const std::int64_t spare = sliding.reach(a) - sliding.border.after[a + 2] - 1;
    extra[a + 2] = std::clamp<std::int64_t>(spare, 0, sliding.strides[a] - 1);
  }
  return extra;
}

bool is_rectified(Call& call, const Flow& x) {
  const DraftLayer& layer = call.context().layers.at(x.layer);
  return layer.type == "ReLU" ||
         (layer.type == "Activation" && layer.arguments.at("activation").text == "relu");
}

/// Keras has no dilated pool. Axis by axis, it is the maximum or the mean of a slice for each tap.
Flow pooled_by_formula(Call& call, Flow x, const Sliding& sliding, const Shape& result,
                       bool is_max) {
  constexpr std::int64_t kMostTaps = 32;
  for (std::size_t a = 0; a < sliding.size.size(); ++a) {
    if (sliding.size[a] > kMostTaps) {
      Call::refuse(fmt::format("has more than {} dilated taps", kMostTaps));
    }
    std::string formula;
    for (std::int64_t tap = 0; tap < sliding.size[a]; ++tap) {
      const std::int64_t first = tap * sliding.dilations[a], stride = sliding.strides[a];
      const std::string part = subscript(
          a + 1, fmt::format("{}:{}:{}", first, first + (result[a + 2] - 1) * stride + 1, stride));
      formula = tap == 0 ? part
                         : fmt::format(fmt::runtime(is_max ? "maximum({}, {})" : "{} + {}"),
                                       formula, part);
    }
    Shape shape = x.shape;
    shape[a + 2] = result[a + 2];
    x = computed(call, is_max ? formula : fmt::format("({}) / {}", formula, sliding.size[a]), {x},
                 shape);
  }
  return x;
}

Values pool(Call& call) {
  Flow x = arranged_as_image(call, call.flow(0));
  Sliding sliding(call, x, call.extents("kernel_shape", x.rank() - 2, 1));
  const bool is_dilated = sliding.dilations != Shape(x.rank() - 2, 1);
  if (call.is_read(1)) Call::refuse("gives the places of its maxima, which is not supported");
  call.pass_over({"storage_order"});  // Of those places.
  const bool is_max = call.op() == "MaxPool";
  bool is_same = sliding.settle(x);
  const bool rounds_up = call.integer("ceil_mode", 0) != 0 && !is_same;
  is_same &= !is_dilated;
  const Shape extra = rounds_up ? overhang(x, sliding) : Shape(x.rank());
  Border& border = sliding.border;
  if (call.integer("count_include_pad", 0) != 0) {
    x = padded(call, x, std::exchange(border, {Shape(x.rank()), Shape(x.rank())}));
    is_same = false;
  }
  std::ranges::transform(border.after, extra, border.after.begin(), std::plus());

  const Shape shape = sliding.output(x, x.shape[1]);
  const auto pooled = [&](const Flow& input) {
    if (is_dilated) return pooled_by_formula(call, input, sliding, shape, is_max);
    const Settings settings{{"pool_size", sliding.size},
                            {"strides", sliding.strides},
                            {"padding", is_same ? "same" : "valid"}};
    const std::string type = spatial_type(is_max ? "MaxPooling" : "AveragePooling", x);
    return flow_of(call.add(type, settings, {input.layer}), shape, x.order);
  };
  if (is_same || border.is_empty()) return {pooled(x)};
  // Padding takes no part in a pool. Nor does a copy of the edge in a maximum.
  if (is_max && is_dilated) return {pooled(padded_with(call, x, border, -INFINITY))};
  if (is_max) return {pooled(padded(call, x, border, is_rectified(call, x) ? "constant" : "edge"))};
  const Flow sums = pooled(padded(call, x, border));
  const Flow ones = computed(call, "ones_like(x)", {x}, x.shape, "ones");
  return {computed(call, "x1 / x2", {sums, pooled(padded(call, ones, border))}, shape, "mean")};
}

}  // namespace

Rules window_rules() {
  return {{"AveragePool", pool},
          {"Conv", convolution},
          {"ConvTranspose", transposed_convolution},
          {"MaxPool", pool}};
}

}  // namespace trainer::onnx::importing
