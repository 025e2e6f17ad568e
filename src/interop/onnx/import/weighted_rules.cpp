// Matrix products, normalisations and PRelu.

#include "interop/onnx/import/names.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Weights = std::map<std::string, Weight>;

Weight vector_of(const Constant& constant) {
  return weight_of(reshaped(constant, {count_of(*constant.tensor)}), {0});
}

/// What an exporter writes for a scale or a bias that the layer does not have.
bool is_neutral(const Value& value, double neutral) {
  const auto* constant = std::get_if<Constant>(&value);
  return constant && constant->origin.evidence == Evidence::constant &&
         is_filled_with(*constant->tensor, neutral);
}

Value times(Call& call, const Value& x, float factor) {
  if (factor == 1) return x;
  return applied(call, "Mul", {x, Constant{std::make_shared<const Tensor>(filled({}, factor))}});
}

/// x's last axis times a matrix, whose axes go in that `order`.
Flow dense(Call& call, const Flow& given, const Axes& order) {
  const Flow x = arranged(call, given, with_last(given, given.rank() - 1));
  const Weights weights{{"kernel", weight_of(call.constant(1), order)}};
  const Shape kernel = weights.at("kernel").shape;
  call.require(kernel[0] == x.shape.back(),
               fmt::format("takes {}, but gets {}", counted(kernel[0], "feature"),
                           with_commas(x.shape.back())));
  Flow y = like(x, call.add_weighted("Dense", {{"units", kernel[1]}, {"use_bias", false}},
                                     {x.layer}, weights, call.constant(1).origin.name));
  y.shape.back() = y.stored.back() = kernel[1];
  return y;
}

Values gemm(Call& call) {
  const Flow x = call.integer("transA", 0) == 0 ? call.rows(0) : transposed(call.flow(0), {1, 0});
  const Axes order = call.integer("transB", 0) == 0 ? Axes{0, 1} : Axes{1, 0};
  const Flow y = std::get<Flow>(times(call, dense(call, x, order), call.get("alpha", 1.0F)));
  const float beta = call.get("beta", 1.0F);
  if (beta == 0) call.pass_over({}, {2});
  if (!call.has(2) || beta == 0) return {y};
  const bool is_row = call.is_constant(2) && call.shape(2).size() == 2 && call.shape(2)[0] == 1;
  const Value bias = is_row ? reshaped(call.constant(2), {call.shape(2)[1]}) : call.value(2);
  return {shifted(call, y, times(call, bias, beta))};
}

Values matmul(Call& call) {
  if (call.is_constant(1)) return {dense(call, call.rows(0), {0, 1})};
  const Flow& first = call.flow(0);
  const std::size_t rank = first.rank();
  if (rank < 3 || call.flow(1).rank() != rank || first.batch_axis() != 0) {
    Call::refuse("multiplies two tensors that are not matrices for each sample");
  }
  const Flow a = arranged(call, first, axes_between(0, rank));
  const Flow b = arranged(call, call.flow(1), a.order);
  Shape shape =
      common_shape({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape[rank - 2], b.shape.back()});
  return {computed(call, "sum(x1[..., None] * x2[..., None, :, :], axis=-2)", {a, b}, shape)};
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
    if (!constant || constant->derivation || count_of(*constant->tensor) != element_count(sizes) ||
        !trains(learning_of(*constant, ReadAs::weight))) {
      return false;
    }
    weights[name] = vector_of(*constant);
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
  call.pass_over({"training_mode"});  // The run decides which statistics it takes.
  const Flow& given = call.flow(0);
  const Flow x = arranged(call, given, channels_last(given.rank()));
  Weights weights{{"moving_mean", vector_of(by_channel(call, 3, x))},
                  {"moving_variance", vector_of(by_channel(call, 4, x))}};
  Settings settings{{"epsilon", call.get("epsilon", 1e-5F)},
                    {"momentum", call.get("momentum", 0.9F)}};
  // PyTorch's running variance is the unbiased one.
  if (call.context().is_from_pytorch) settings.emplace_back("fused", true);
  const Constant scale = by_channel(call, 1, x);
  const Constant bias = by_channel(call, 2, x);
  // A frozen batch norm has a scale and a bias, but as buffers.
  const auto is_buffer = [](const Constant& constant) {
    return !trains(learning_of(constant, ReadAs::weight));
  };
  if (is_buffer(scale) && is_buffer(bias) && !(is_neutral(scale, 1) && is_neutral(bias, 0))) {
    weights.insert({{"gamma", vector_of(scale)}, {"beta", vector_of(bias)}});
    return {like(x, call.add_weighted("BatchNormalization", settings, {x.layer}, weights,
                                      scale.origin.name))};
  }
  return {
      normalized(call, "BatchNormalization", x, settings, {scale, bias}, {x.shape[1]}, weights)};
}

Values layer_normalization(Call& call) {
  const Flow& given = call.flow(0);
  const Axes axes = axes_between(call.axis(call.integer("axis", -1), given.rank()), given.rank());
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
  if (is_plain && image && image->rank() >= 3 && image->rank() <= 5 && !image->is_folded &&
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
  Tensor slopes = call.tensor(1);
  slopes.shape = raised(slopes.shape, x.rank());
  call.require(common_shape(slopes.shape, x.shape) == x.shape && slopes.shape[x.batch_axis()] == 1,
               "has slopes that do not fit its input");
  slopes = transposed(slopes, x.order);
  Axes shared = axes_between(1, x.rank());
  std::erase_if(shared, [&](std::size_t place) { return slopes.shape[place] != 1; });
  slopes.shape = without_batch(slopes.shape);
  const Provenance& origin = call.constant(1).origin;
  return {like(x, call.add_weighted("PReLU", {{"shared_axes", shared}}, {x.layer},
                                    {{"alpha", weight_of(slopes, origin)}}, origin.name))};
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
  if (!lacks("center") || layer.type == "LayerNormalization") return false;
  return is_scale ? lacks("scale") && give("scale", "gamma") : give("center", "beta");
}

}  // namespace

Constant by_channel(Call& call, std::size_t input, const Flow& x) {
  Shape shape(x.rank() - 1, 1);
  shape.at(0) = x.shape[1];
  call.require(count_of(call.tensor(input)) == x.shape[1],
               "has weights for other channels than it gets");
  return reshaped(call.constant(input), shape);
}

Flow shifted(Call& call, const Flow& x, const Value& bias) {
  return is_neutral(bias, 0) ? x : std::get<Flow>(applied(call, "Add", {x, bias}));
}

std::optional<Flow> scale_or_shift(Call& call, const Flow& x, const Constant& constant,
                                   bool is_scale) {
  Layers& layers = call.context().layers;
  const std::int64_t size = count_of(*constant.tensor);
  Shape sizes = permuted(raised(constant.tensor->shape, x.rank()), x.order);
  Shape held = permuted(x.shape, x.order);
  while (held.size() > 2 && held.back() == 1) {
    held.pop_back();
    sizes.pop_back();
  }
  if (constant.derivation || x.stored.empty() || size != x.stored.back() ||
      (size != 1 && (size != sizes.back() || size != held.back()))) {
    return std::nullopt;
  }
  Weight weight = vector_of(constant);
  const bool is_number = constant.tensor->shape.empty();
  if (!is_number && x.is_sole && complete(layers.at(x.layer), weight, is_scale)) {
    return like(x, x.layer);
  }
  weight.learning = learning_of(constant, reading_beside(call, x));
  if (size == 1 || weight.learning == Learning::fixed) return std::nullopt;
  // A batch norm that never leaves its statistics of 0 and 1 is Keras's only such layer.
  const Settings settings{
      {"scale", is_scale}, {"center", !is_scale}, {"epsilon", 0}, {"training", false}};
  const Weights weights{{is_scale ? "gamma" : "beta", weight},
                        {"moving_mean", weight_of(filled({size}, 0))},
                        {"moving_variance", weight_of(filled({size}, 1))}};
  std::string name = weighted_name(call.node(), constant.origin.name);
  // A node outside all modules has no name to speak of.
  if ((name == lower_case(call.op()) || name.starts_with('_')) &&
      constant.origin.evidence != Evidence::unnamed) {
    name = array_name(call.node(), constant.origin.name, false);
  }
  return like(
      x,
      layers.add({"BatchNormalization", map_of(settings), {x.layer}, weights, name, call.site()}));
}

Rules weighted_rules() {
  return {{"BatchNormalization", batch_normalization},
          {"Gemm", gemm},
          {"GroupNormalization", group_normalization},
          {"InstanceNormalization", instance_normalization},
          {"LayerNormalization", layer_normalization},
          {"MatMul", matmul},
          {"PRelu", prelu}};
}

}  // namespace trainer::onnx::importing
