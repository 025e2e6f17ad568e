// Normalisations and PRelu.

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Weights = std::map<std::string, Weight>;

Weight vector_of(Call& call, const Value& value) {
  const Shape shape = shape_of(value);
  return weight_of(call, value, axes_between(0, shape.size()), {element_count(shape)});
}

/// What an exporter writes for a scale or a bias that the layer does not have.
bool is_neutral(const Value& value, double neutral) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant && constant->origin.evidence == Evidence::constant &&
         is_filled_with(*constant->tensor, neutral);
}

/// A norm's scale and bias, in shapes that broadcast. Either may be left out.
struct Affine {
  Value scale, bias;
};

/// The layer takes those of the two that are plain parameters of its `sizes`. Others follow it.
Flow normalized(Call& call, const std::string& type, const Flow& x, Settings settings,
                const Affine& affine, const Shape& sizes, Weights weights = {}) {
  const auto is_there = [](const Value& value, double neutral) {
    return value.index() > 0 && !is_neutral(value, neutral);
  };
  const auto take = [&](const char* name, const Value& value) {
    const auto* constant = std::get_if<Constant>(&value);
    if (!constant || !is_variable(call, *constant) ||
        count_of(*constant->tensor) != element_count(sizes) ||
        !trains(learning_of(*constant, ReadAs::weight))) {
      return false;
    }
    weights[name] = vector_of(call, value);
    weights[name].shape = sizes;
    return true;
  };
  const bool has_scale = take("gamma", affine.scale);
  const bool scales_after = !has_scale && is_there(affine.scale, 1);
  const bool has_bias = !scales_after && take("beta", affine.bias);
  if (type != "BatchNormalization" || !has_scale || !has_bias) {
    settings.emplace_back("scale", has_scale);
    settings.emplace_back("center", has_bias);
  }
  if (type != "BatchNormalization") settings.emplace_back("epsilon", call.get("epsilon", 1e-5F));
  const std::string origin = call.is_constant(1) ? call.constant(1).origin.name : "";
  Flow y = like(x, call.add_weighted(type, settings, {x.layer}, weights, origin));
  if (scales_after) y = std::get<Flow>(applied(call, "Mul", {y, affine.scale}));
  return !has_bias && is_there(affine.bias, 0) ? shifted(call, y, affine.bias) : y;
}

Affine channel_affine(Call& call, const Flow& x) {
  return {by_channel(call, 1, x), by_channel(call, 2, x)};
}

Values batch_normalization(Call& call) {
  // The run decides which statistics it takes, unless it standardises a kernel.
  const bool is_in_training =
      call.integer("training_mode", 0) != 0 || call.node().outputs.size() > 1;
  const Flow& given = call.any_flow(0);
  if (is_in_training && call.is_shared(given)) {
    call.pass_over({"momentum"}, {3, 4});
    const Flow x = arranged_as_image(call, call.flow(0));
    return {normalized(call, "GroupNormalization", x, {{"groups", x.shape[1]}},
                       channel_affine(call, x), {x.shape[1]})};
  }
  const Flow x =
      arranged(call, given,
               given.merge ? with_last(given, own_axis(given, 1)) : channels_last(given.rank()));
  const auto statistic = [&](std::size_t input) {
    Constant values = call.constant(input);
    values.origin.evidence = Evidence::constant;
    by_channel(call, input, x);
    return vector_of(call, values);
  };
  Weights weights{{"moving_mean", statistic(3)}, {"moving_variance", statistic(4)}};
  Settings settings{{"epsilon", call.get("epsilon", 1e-5F)},
                    {"momentum", call.get("momentum", 0.9F)}};
  // PyTorch's running variance is the unbiased one.
  if (call.context().is_from_pytorch) settings.emplace_back("fused", true);
  const Value scale = by_channel(call, 1, x);
  const Value bias = by_channel(call, 2, x);
  // A frozen batch norm has a scale and a bias, but as buffers.
  const auto is_buffer = [](const Value& value) {
    const auto* constant = std::get_if<Constant>(&value);
    return constant && !trains(learning_of(*constant, ReadAs::weight));
  };
  if (is_buffer(scale) && is_buffer(bias) && !(is_neutral(scale, 1) && is_neutral(bias, 0))) {
    weights.insert({{"gamma", vector_of(call, scale)}, {"beta", vector_of(call, bias)}});
    return {like(x, call.add_weighted("BatchNormalization", settings, {x.layer}, weights,
                                      call.constant(1).origin.name))};
  }
  return {normalized(call, "BatchNormalization", x, settings, {scale, bias}, {x.stored.back()},
                     weights)};
}

Values layer_normalization(Call& call) {
  const Flow& given = call.any_flow(0);
  const std::size_t first = call.axis(call.integer("axis", -1), call.shape(0).size());
  const Axes axes = axes_between(own_axis(given, first), given.rank());
  Flow wanted = given;
  for (const std::size_t axis : axes) wanted.order = with_last(wanted, axis);
  const Flow x = arranged(call, given, wanted.order);
  const Shape sizes = permuted(given.shape, axes);
  const Affine affine{call.value(1), call.has(2) ? call.value(2) : Value{}};
  // They may vary along other axes than those that are normalised.
  const auto fits = [&](std::size_t input) {
    return !call.has(input) || raised(call.shape(input), x.rank()) == raised(sizes, x.rank());
  };
  if (fits(1) && fits(2)) {
    return {normalized(call, "LayerNormalization", x, {{"axis", axes}}, affine, sizes)};
  }
  const Flow plain = normalized(call, "LayerNormalization", x, {{"axis", axes}}, {}, sizes);
  const Flow y = std::get<Flow>(applied(call, "Mul", {plain, affine.scale}));
  return {call.has(2) ? shifted(call, y, affine.bias) : y};
}

Values group_normalization(Call& call) {
  const Flow x = arranged_as_image(call, call.flow(0));
  const std::int64_t groups = call.integer("num_groups", 1);
  if (call.shape(1) == Shape{groups} && groups != x.shape[1]) {
    Call::refuse("has a scale for each group, not for each channel", "Export it with opset 21.");
  }
  return {normalized(call, "GroupNormalization", x, {{"groups", groups}}, channel_affine(call, x),
                     {x.shape[1]})};
}

Values instance_normalization(Call& call) {
  const Flow& given = call.flow(0);
  const Settings groups{{"groups", given.shape.at(1)}};
  const bool is_plain = is_filled_with(call.tensor(1), 1) && is_filled_with(call.tensor(2), 0) &&
                        call.constant(1).origin.evidence != Evidence::parameter;
  // PyTorch writes a group norm as one of these, between two reshapes.
  const Flow* image = given.before_reshape.get();
  if (is_plain && image && image->rank() >= 3 && image->rank() <= 5 && !image->merge &&
      image->batch_axis() == 0 && given.batch_axis() == 0 &&
      image->shape[1] % given.shape[1] == 0) {
    const Flow x = arranged_as_image(call, *image);
    return {
        reshaped(call, normalized(call, "GroupNormalization", x, groups, {}, {}), given.shape, 0)};
  }
  const Flow x = arranged_as_image(call, given);
  return {normalized(call, "GroupNormalization", x, groups,
                     is_plain ? Affine{} : channel_affine(call, x), {x.shape[1]})};
}

Values prelu(Call& call) {
  const Flow x = arranged(call, call.flow(0));
  const Constant slopes = reshaped(call.constant(1), raised(call.shape(1), x.rank()));
  call.require(
      common_shape(slopes.shape(), x.shape) == x.shape && slopes.shape()[x.batch_axis()] == 1,
      "has slopes that do not fit its input");
  const Shape shape = permuted(slopes.shape(), x.order);
  Axes shared = axes_between(1, x.rank());
  std::erase_if(shared, [&](std::size_t place) { return shape[place] != 1; });
  const Weight alpha = weight_of(call, slopes, x.order, without_batch(shape));
  return {like(x, call.add_weighted("PReLU", {{"shared_axes", shared}}, {x.layer},
                                    {{"alpha", alpha}}, slopes.origin.name))};
}

/// Gives the layer a weight that it was made without, where that comes last in its formula.
bool complete(DraftLayer& layer, const Weight& weight, bool is_scale) {
  const auto lacks = [&](const char* flag) {
    const Config* value = layer.arguments.find(flag);
    return value && value->text == "false";
  };
  const auto give = [&](const char* flag, const char* name) {
    layer.arguments.set(flag, Config::scalar("true"));
    layer.weights[name] = weight;
    layer.follows_weights |= trains(weight.learning);
    return true;
  };
  // The job must be able to overrule each guess by itself.
  const bool is_alike = is_guess(layer.learning)
                            ? weight.learning == layer.learning
                            : weight.learning == Learning::trained && !lacks("trainable");
  if (!is_alike || layer.weights.contains("recurrent_kernel")) return false;
  if (!is_scale && lacks("use_bias")) return give("use_bias", "bias");
  const Config* axes = layer.arguments.find("axis");
  if (axes && axes->items.size() > 1) return false;
  if (layer.type == "RMSNormalization") return is_scale && lacks("scale") && give("scale", "scale");
  if (!lacks("center")) return false;
  return is_scale ? lacks("scale") && give("scale", "gamma") : give("center", "beta");
}

}  // namespace

Value by_channel(Call& call, std::size_t input, const Flow& x) {
  const Shape seen = x.seen_shape();
  Shape shape(seen.size() - 1, 1);
  shape.at(0) = seen[1];
  call.require(element_count(call.shape(input)) == seen[1],
               "has weights for other channels than it gets");
  return reshaped(call, call.value(input), shape);
}

Flow shifted(Call& call, const Flow& x, const Value& bias) {
  return is_neutral(bias, 0) ? x : std::get<Flow>(applied(call, "Add", {x, bias}));
}

std::optional<Flow> scale_or_shift(Call& call, const Flow& x, const Constant& constant,
                                   bool is_scale) {
  const std::int64_t size = count_of(*constant.tensor);
  Shape sizes = permuted(raised(constant.tensor->shape, x.rank()), x.order);
  Shape held = permuted(x.shape, x.order);
  while (held.size() > 2 && held.back() == 1) {
    held.pop_back();
    sizes.pop_back();
  }
  if (!is_variable(call, constant) || constant.shape().empty() || !x.is_sole || x.stored.empty() ||
      size != x.stored.back() || (size != 1 && (size != sizes.back() || size != held.back()))) {
    return std::nullopt;
  }
  if (!complete(call.context().layers.at(x.layer), vector_of(call, constant), is_scale)) {
    return std::nullopt;
  }
  return like(x, x.layer);
}

Rules weighted_rules() {
  return {{"BatchNormalization", batch_normalization},
          {"GroupNormalization", group_normalization},
          {"InstanceNormalization", instance_normalization},
          {"LayerNormalization", layer_normalization},
          {"PRelu", prelu}};
}

}  // namespace trainer::onnx::importing
