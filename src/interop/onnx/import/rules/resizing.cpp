// Pad, Resize, and the Upsample of older opsets.

#include <cmath>

#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

/// Keras's ZeroPadding or Cropping, which leave the last axis alone.
Flow with_border(Call& call, const Flow& x, const Border& border, bool crops) {
  std::vector<Shape> ends;
  Shape shape = x.shape;
  for (std::size_t place = 1; place + 1 < x.rank(); ++place) {
    const std::size_t axis = x.order[place];
    const auto amount = [&](const Shape& side) {
      return std::max<std::int64_t>(crops ? -side[axis] : side[axis], 0);
    };
    ends.push_back({amount(border.before), amount(border.after)});
    shape[axis] += (crops ? -1 : 1) * (ends.back()[0] + ends.back()[1]);
  }
  if (shape == x.shape) return x;
  const Argument amounts(crops ? "cropping" : "padding",
                         ends.size() == 1 ? Argument::spelt(ends[0]) : Argument::spelt(ends));
  return flow_of(call.add(spatial_type(crops ? "Cropping" : "ZeroPadding", x), {amounts}, {x.layer},
                          crops ? "crop" : "pad"),
                 shape, x.order);
}

Flow padded_by_formula(Call& call, const Flow& x, std::size_t axis, std::int64_t before,
                       std::int64_t after, const std::string& mode) {
  constexpr std::int64_t kMostCopies = 64;
  const std::int64_t most = mode == "reflect" ? x.shape[axis] - 1
                            : mode == "wrap"  ? x.shape[axis]
                                              : kMostCopies;
  if (std::min(before, after) < 0 || std::max(before, after) > most) {
    Call::refuse(fmt::format("pads axis {} by {} and {}, and can only by 0 to {}", axis, before,
                             after, most));
  }
  const auto part = [&](const std::string& range) { return subscript(x.place_of(axis), range); };
  const auto side = [&](std::int64_t count, bool is_front) -> Names {
    if (count == 0) return {};
    if (mode == "reflect") {
      return {part(is_front ? fmt::format("{}:0:-1", count) : fmt::format("-2:{}:-1", -2 - count))};
    }
    if (mode == "wrap") return {part(fmt::format(fmt::runtime(is_front ? "-{}:" : ":{}"), count))};
    return Names(count,
                 mode == "edge" ? part(is_front ? ":1" : "-1:") : "zeros_like(" + part(":1") + ")");
  };
  Names parts = side(before, true);
  parts.emplace_back("x");
  std::ranges::copy(side(after, false), std::back_inserter(parts));
  Shape shape = x.shape;
  shape[axis] += before + after;
  return computed(call, fmt::format("concatenate([{}], axis={})", join(parts), x.place_of(axis)),
                  {x}, shape, "pad");
}

Values pad(Call& call) {
  const Integers pads = call.integers("pads", 1).value_or(Integers{});
  const std::size_t rank = call.shape(0).size();
  const Axes axes = call.has(3) ? call.axes(call.tensor(3).integers, rank) : axes_between(0, rank);
  const auto is_fit = [](std::int64_t size) { return size >= -kMaxExtent && size <= kMaxExtent; };
  call.require(pads.size() == 2 * axes.size() && std::ranges::all_of(pads, is_fit),
               "has pads that do not fit its input");
  const std::string mode = call.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const float value = call.number("value", 2, 0);
  if (pads == Integers(pads.size())) return {call.value(0)};
  const Flow& x = call.any_flow(0);
  Border border{Shape(x.rank()), Shape(x.rank())};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] == 0 && pads[axes.size() + i] == 0) continue;
    border.before[own_axis(x, axes[i])] = pads[i];
    border.after[own_axis(x, axes[i])] = pads[axes.size() + i];
  }
  const bool has_value = mode == "constant" && value != 0;
  return {seen_with(has_value ? padded_with(call, x, border, value) : padded(call, x, border, mode),
                    x.merge)};
}

/// Where each output of one axis lies in its input. ONNX Runtime computes that in floats, whose
/// rounding decides which pixel is the nearest. Keras's layers are exact.
template <class Real>
struct Resampling {
  std::string transformation, rounding;
  bool is_linear;  ///< Or cubic.
  std::optional<float> cubic_slope;
  bool excludes_outside = false;

  Real source(Real at, Real input, Real output, Real scale) const {
    constexpr Real kHalf = 0.5;
    if (transformation == "asymmetric") return at / scale;
    if (transformation == "align_corners") return output > 1 ? at * (input - 1) / (output - 1) : 0;
    if (transformation == "tf_half_pixel_for_nn") return (at + kHalf) / scale;
    if (transformation == "pytorch_half_pixel" && output == 1) return 0;
    return (at + kHalf) / scale - kHalf;
  }

  double rounded(double place, Real scale) const {
    constexpr double kSlack = 1e-6;  // What is a whole number or a half, but for rounding.
    if (is_linear) return place;
    if (rounding == "exact") return std::floor(place + kSlack);
    if (rounding == "ceil" || (rounding == "by_scale" && scale < 1)) return std::ceil(place);
    if (rounding == "floor" || rounding == "by_scale") return std::floor(place);
    return std::floor(place + 0.5 + (rounding == "round_prefer_ceil" ? kSlack : -kSlack));
  }

  std::vector<double> sources(std::int64_t input, std::int64_t output, Real scale) const {
    std::vector<double> places(output);
    const auto size = static_cast<Real>(input);
    for (std::int64_t at = 0; at < output; ++at) {
      const auto position = static_cast<Real>(at);
      const Real place = source(position, size, static_cast<Real>(output), scale);
      const double inside = std::clamp<double>(rounded(place, scale), 0, size - 1);
      places[at] = scale == 1 ? position : (cubic_slope ? place : inside);
    }
    return places;
  }
};

bool are_same_places(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(
      a, b, [](double one, double other) { return std::abs(one - other) <= 3e-7 * (1 + one); });
}

/// What each input near that place gives to it.
std::map<std::int64_t, double> taps_at(double place, std::int64_t size,
                                       const Resampling<float>& rule) {
  const auto lower = static_cast<std::int64_t>(std::floor(place));
  std::map<std::int64_t, double> taps;
  double total = 0;
  for (std::int64_t at = lower - 1; at <= lower + 2; ++at) {
    const double d = std::abs(place - static_cast<double>(at)), a = rule.cubic_slope.value_or(0);
    const double cubic =
        d < 1 ? ((a + 2) * d - a - 3) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
    const double weight = rule.cubic_slope ? cubic : std::max(1 - d, 0.0);
    if (rule.excludes_outside && (at < 0 || at >= size)) continue;
    taps[std::clamp<std::int64_t>(at, 0, size - 1)] += weight;
    total += weight;
  }
  for (auto& tap : taps) tap.second /= total;
  return taps;
}

/// What no layer of Keras's does is a product with a fixed matrix.
Flow interpolated(Call& call, const Flow& given, std::size_t axis,
                  const std::vector<double>& sources, const Resampling<float>& rule) {
  const Flow x = arranged(call, given, with_last(given, axis));
  const std::int64_t output = std::ssize(sources);
  call.reserve({x.shape[axis], output});
  Tensor matrix = filled({x.shape[axis], output}, 0);
  for (std::int64_t at = 0; at < output; ++at) {
    for (const auto& [input, weight] : taps_at(sources[at], x.shape[axis], rule)) {
      matrix.floats[input * output + at] = static_cast<float>(weight);
    }
  }
  Shape shape = x.shape;
  shape[axis] = output;
  const std::string layer =
      call.add("Dense", {{"units", output}, {"use_bias", false}, {"constant", true}}, {x.layer});
  call.context().layers.at(layer).weights["kernel"] = weight_of(std::move(matrix));
  return flow_of(layer, shape, x.order);
}

struct Sizing {
  Shape shape;
  Floats scales;
};

Sizing read_sizing(Call& call, const Flow& x) {
  const auto* named = call.find<Integers>("axes");
  const Axes axes = named ? call.axes(*named, x.rank()) : axes_between(0, x.rank());
  const std::size_t input = call.op() == "Upsample" || call.context().opset < 11 ? 1 : 2;
  const Floats scales = call.get("scales", call.has(input) ? call.tensor(input).floats : Floats{});
  Sizing sizing{x.shape, Floats(x.rank(), 1)};
  call.require((scales.empty() ? count_of(call.tensor(3)) : std::ssize(scales)) == std::ssize(axes),
               "has no size or scale for each axis");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto size = static_cast<float>(x.shape[axes[i]]);
    const float wanted =
        scales.empty() ? static_cast<float>(number_at(call.tensor(3), i)) : size * scales.at(i);
    call.require(wanted >= 1 && wanted <= kMaxExtent, "gives an impossible size");
    sizing.shape[axes[i]] = static_cast<std::int64_t>(wanted);
    sizing.scales[axes[i]] = scales.empty() ? wanted / size : scales[i];
  }
  if (sizing.scales[x.batch_axis()] != 1) keep_batch(x, x.batch_axis());
  return sizing;
}

Resampling<float> read_resampling(Call& call) {
  call.pass_over({"extrapolation_value"}, {1});  // They matter only to a crop.
  const std::string mode = call.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const float slope = call.get("cubic_coeff_a", -0.75F);
  const bool excludes_outside = call.integer("exclude_outside", 0) != 0;
  const bool is_linear = mode != "nearest";
  if (is_linear && !is_floating(call.type(0))) {
    Call::refuse("interpolates integers", "Cast them to floats first.");
  }
  if (call.op() == "Upsample" || call.context().opset < 11) {
    return {"asymmetric", "by_scale", is_linear};
  }
  return {
      call.choice("coordinate_transformation_mode", {"half_pixel", "align_corners", "asymmetric",
                                                     "pytorch_half_pixel", "tf_half_pixel_for_nn"}),
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      is_linear, mode == "cubic" ? std::optional(slope) : std::nullopt, excludes_outside};
}

Values resize(Call& call) {
  Flow x = call.flow(0);
  const Resampling<float> rule = read_resampling(call);
  const auto [shape, scales] = read_sizing(call, x);
  if (shape == x.shape) return {x};
  const Resampling<double> of_keras{rule.is_linear ? "half_pixel" : "tf_half_pixel_for_nn", "exact",
                                    rule.is_linear};
  bool is_like_keras =
      !rule.cubic_slope && scales[x.order.back()] == 1 && x.rank() >= 3 && x.rank() <= 5;
  bool is_multiple = true;
  Shape factors;
  for (std::size_t place = 1; place + 1 < x.rank(); ++place) {
    const std::size_t axis = x.order[place];
    const double ratio = static_cast<double>(shape[axis]) / static_cast<double>(x.shape[axis]);
    is_like_keras &= are_same_places(rule.sources(x.shape[axis], shape[axis], scales[axis]),
                                     of_keras.sources(x.shape[axis], shape[axis], ratio));
    is_multiple &= shape[axis] % x.shape[axis] == 0;
    factors.push_back(shape[axis] / x.shape[axis]);
  }
  if (is_like_keras && (x.rank() == 4 || (is_multiple && !rule.is_linear))) {
    x = arranged(call, x);
    Settings settings = is_multiple
                            ? Settings{{"size", factors}}
                            : Settings{{"height", shape[x.order[1]]}, {"width", shape[x.order[2]]}};
    if (x.rank() == 4) {
      settings.emplace_back("interpolation", rule.is_linear ? "bilinear" : "nearest");
    }
    const std::string type = is_multiple ? spatial_type("UpSampling", x) : "Resizing";
    return {flow_of(call.add(type, settings, {x.layer}), shape, x.order)};
  }
  const Axes order = x.order;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    // A scale moves the samples, even where it is too near 1 to change the size.
    if (scales[axis] == 1) continue;
    x = interpolated(call, x, axis, rule.sources(x.shape[axis], shape[axis], scales[axis]), rule);
  }
  return {arranged(call, x, order)};
}

}  // namespace

Flow padded(Call& call, const Flow& x, const Border& border, const std::string& mode) {
  if (border.is_empty()) return x;
  Flow y = arranged(call, x);
  const bool has_layer = mode == "constant" && y.rank() >= 3 && y.rank() <= 5;
  if (has_layer) y = with_border(call, with_border(call, y, border, false), border, true);
  for (std::size_t place = 0; place < y.rank(); ++place) {
    const std::size_t axis = y.order[place];
    if (border.before[axis] == 0 && border.after[axis] == 0) continue;
    keep_batch(y, axis);
    if (has_layer && place + 1 < y.rank()) continue;
    y = padded_by_formula(call, y, axis, border.before[axis], border.after[axis], mode);
  }
  return y;
}

Flow padded_with(Call& call, const Flow& x, const Border& border, float value) {
  const Flow y = arranged(call, padded(call, x, border));
  const Flow ones = computed(call, "ones_like(x)", {arranged(call, x)}, x.shape, "ones");
  return computed(call, fmt::format("where(x2, x1, {})", literal(value)),
                  {y, padded(call, ones, border)}, y.shape);
}

Rules resizing_rules() { return {{"Pad", pad}, {"Resize", resize}, {"Upsample", resize}}; }

}  // namespace trainer::onnx::importing
