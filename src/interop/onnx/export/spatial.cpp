// Convolutions, pools, batch norm and resizing, which ONNX has channels-first.

#include "graph/inspection.h"
#include "graph/operations/neural/convolution.h"
#include "interop/onnx/export/rules.h"

namespace trainer::to_onnx {
namespace {

/// A WindowAxis in all traces.
struct Sliding {
  Size input, size, stride, dilation, before, after;

  Size reach() const { return (size - 1) * dilation + 1; }
  /// What the last window leaves of the padded input.
  Size unused() const {
    const Size room = input + before + after - reach();
    return room - room / stride * stride;
  }
  bool covers_all() const { return size == input && before == 0 && after == 0; }
  /// ONNX Runtime's "same" knows no dilation, nor a window below its stride.
  bool is_same() const {
    const Size total = at_least((input - 1) / stride * stride + size - input, 0);
    return dilation == 1 && size.value() >= stride.value() && before == total / 2 &&
           after == total - before;
  }
};

std::vector<Sliding> sliding_of(const Translation& to, const Node& node,
                                Window (*window_of)(const Node&)) {
  std::vector<Sliding> axes;
  for (std::size_t a = 0; a < window_of(node).size(); ++a) {
    const auto traced = [&](std::int64_t WindowAxis::*field) {
      return to.traces().size(node, [&](const Node& twin) { return window_of(twin)[a].*field; });
    };
    axes.push_back({traced(&WindowAxis::input), traced(&WindowAxis::size),
                    traced(&WindowAxis::stride), traced(&WindowAxis::dilation),
                    traced(&WindowAxis::pad_before), traced(&WindowAxis::pad_after)});
  }
  return axes;
}

template <class Field>
Integers fixed(const std::vector<Sliding>& axes, Field field, const Node& node) {
  Integers values;
  for (const Sliding& axis : axes) {
    const Size size = std::invoke(field, axis);
    if (!size.is_fixed()) refuse_free_size(node);
    values.push_back(size.value());
  }
  return values;
}

Attributes window_attributes(const std::vector<Sliding>& axes, const Node& node) {
  Attributes attributes{{"kernel_shape", fixed(axes, &Sliding::size, node)},
                        {"strides", fixed(axes, &Sliding::stride, node)}};
  const auto has_fixed_pads = [](const Sliding& axis) {
    return axis.before.is_fixed() && axis.after.is_fixed();
  };
  if (!std::ranges::all_of(axes, has_fixed_pads) && std::ranges::all_of(axes, &Sliding::is_same)) {
    attributes["auto_pad"] = "SAME_UPPER";
    return attributes;
  }
  Integers pads = fixed(axes, &Sliding::before, node);
  for (const std::int64_t after : fixed(axes, &Sliding::after, node)) pads.push_back(after);
  attributes["pads"] = pads;
  return attributes;
}

void write_convolution(Translation& to, const Node& node) {
  const auto& convolution = descriptor<Convolution>(node);
  const std::vector<Sliding> axes =
      sliding_of(to, node, [](const Node& twin) { return descriptor<Convolution>(twin).window; });
  const bool is_transposed = convolution.pass == Convolution::Pass::input_gradient;
  Attributes attributes = window_attributes(axes, node);
  attributes["dilations"] = fixed(axes, &Sliding::dilation, node);
  attributes["group"] = convolution.groups;
  if (is_transposed) attributes["output_padding"] = fixed(axes, &Sliding::unused, node);

  const Axes order = channels_first(axes.size() + 2);
  Axes kernel_order = plain_order(axes.size());
  kernel_order.insert(kernel_order.begin(), {axes.size() + 1, axes.size()});
  const TensorId y = node.outputs[0];
  const Names inputs{to.read(node.inputs[0], order), to.read(node.inputs[1], kernel_order),
                     bias_after(to, y)};
  define_biased(to, y, to.add(is_transposed ? "ConvTranspose" : "Conv", inputs, attributes), order);
}

void write_pool(Translation& to, const Node& node, const std::string& type) {
  const std::vector<Sliding> axes = sliding_of(to, node, pool_window_of);
  const Axes order = channels_first(axes.size() + 2);
  const std::string x = to.read(node.inputs[0], order);
  const bool is_global = std::ranges::all_of(axes, &Sliding::covers_all);
  to.define(
      node.outputs[0],
      is_global ? to.add("Global" + type, {x}) : to.add(type, {x}, window_attributes(axes, node)),
      order);
}

void write_normalize(Translation& to, const Node& node) {
  const TensorId x = node.inputs[0], mean = node.inputs[1], inverse = node.inputs[2];
  const TensorId gamma = node.inputs[3], beta = node.inputs[4];
  if (!to.array(mean)) {
    const Axes order = to.order_of(x);
    std::string y = to.add("Sub", {to.read(x, order), to.read(mean, order)});
    y = to.add("Mul", {to.add("Mul", {y, to.read(inverse, order)}), to.read(gamma, order)});
    return to.define(node.outputs[0], to.add("Add", {y, to.read(beta, order)}), order);
  }
  const Node& with_epsilon = *to.graph().producer(to.graph().producer(inverse)->inputs[0]);
  const float epsilon = std::get<float>(arguments_of(with_epsilon)[2]);
  const Axes order = channels_first(to.rank(x));
  const Names inputs{to.read(x, order), to.read(gamma), to.read(beta), to.read(mean),
                     to.read(with_epsilon.inputs[0])};
  to.define(node.outputs[0], to.add("BatchNormalization", inputs, {{"epsilon", epsilon}}), order);
}

/// Resize would round another way where a pixel's centre falls on a border.
void write_nearest(Translation& to, const Node& node) {
  const TensorId x = node.inputs[0];
  const std::size_t axis = changed_axis(to, node);
  const std::string length = to.cast(to.scalar(to.sizes(node.outputs[0])[axis], node));
  const std::string scale = to.add("Div", {to.cast(to.scalar(to.sizes(x)[axis], node)), length});
  const std::string centres = to.add("Range", {to.number(0.5F), length, to.number(1)});
  const std::string sources = to.cast(to.add("Mul", {centres, scale}), onnx::Type::int64);
  const Axes order = to.order_of(x);
  to.define(node.outputs[0],
            to.add("Gather", {to.read(x, order), sources}, {{"axis", place_of(axis, order)}}),
            order);
}

/// Nothing, unless each size becomes a fixed multiple of itself.
std::optional<Floats> whole_scales(const Sizes& from, const Sizes& to) {
  Floats scales;
  for (std::size_t a = 0; a < from.size(); ++a) {
    const std::int64_t scale = to[a].value() / from[a].value();
    if (from[a] * scale != to[a]) return std::nullopt;
    scales.push_back(static_cast<float>(scale));
  }
  return scales;
}

/// Takes along the resizing of another axis.
void write_resize(Translation& to, const Node& node) {
  const TensorId x = node.inputs[0];
  const Interpolation rule = interpolation_of(node);
  const Node* next = to.followed_by<ops::Resize>(node.outputs[0]);
  const bool is_pair =
      next && interpolation_of(*next) == rule && changed_axis(to, *next) != changed_axis(to, node);
  const TensorId y = (is_pair ? *next : node).outputs[0];
  const Axes order = channels_first(to.rank(x));
  const Sizes sizes = in_order(to.sizes(y), order);
  const std::optional<Floats> scales = whole_scales(in_order(to.sizes(x), order), sizes);
  if (rule == Interpolation::nearest) {
    return scales ? define_repeated(to, x, *scales, y) : write_nearest(to, node);
  }
  const Names inputs{to.read(x, order), "",
                     scales ? to.initializer("", {std::ssize(*scales)}, *scales) : "",
                     scales ? "" : to.list(sizes, node)};
  to.define(y, to.add("Resize", inputs, {{"mode", "linear"}}), order);
}

}  // namespace

void define_repeated(Translation& to, TensorId x, const Floats& scales, TensorId y) {
  const Axes order = channels_first(to.rank(x));
  const Names inputs{to.read(x, order), "", to.initializer("", {std::ssize(scales)}, scales)};
  const Attributes attributes{{"mode", "nearest"},
                              {"coordinate_transformation_mode", "asymmetric"},
                              {"nearest_mode", "floor"}};
  to.define(y, to.add("Resize", inputs, attributes), order);
}

Rules spatial_rules() {
  return {{operation_type<Convolution>(), write_convolution},
          {operation_type<ops::MaxPool>(),
           [](Translation& to, const Node& node) { write_pool(to, node, "MaxPool"); }},
          {operation_type<ops::AveragePool>(),
           [](Translation& to, const Node& node) { write_pool(to, node, "AveragePool"); }},
          {operation_type<ops::Normalize>(), write_normalize},
          {operation_type<ops::Resize>(), write_resize}};
}

}  // namespace trainer::to_onnx
