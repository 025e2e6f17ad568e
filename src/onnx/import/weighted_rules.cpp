// Matrix products, normalisations and PRelu.

#include <array>

#include "onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Weights = std::map<std::string, Weight>;

/// Any constant with `size` numbers, or one.
Weight vector_of(const Constant& constant, std::int64_t size, float factor = 1) {
  Tensor values = converted(*constant.tensor, Type::float32);
  values.shape = {count_of(values)};
  values = stretched(values, {size});
  for (float& value : values.floats) value *= factor;
  return weight_of(std::move(values), constant.origin);
}

/// x's last axis times a matrix, whose axes go in that `order`.
Flow dense(Call& call, const Flow& given, const Axes& order, std::optional<Weight> bias = {}) {
  const Flow x = arranged(call, given, with_last(given, given.rank() - 1));
  Weights weights{{"kernel", weight_of(call.constant(1), order)}};
  const Shape kernel = weights["kernel"].shape;
  call.require(kernel[0] == x.shape.back(),
               fmt::format("takes {}, but gets {}", counted(kernel[0], "feature"),
                           with_commas(x.shape.back())));
  if (bias) weights["bias"] = *bias;
  Flow y =
      like(x, call.add_weighted("Dense", {{"units", kernel[1]}, {"use_bias", bias.has_value()}},
                                {x.layer}, weights, call.constant(1).origin));
  y.shape.back() = y.stored.back() = kernel[1];
  return y;
}

Values gemm(Call& call) {
  const Flow x = call.integer("transA", 0) == 0 ? call.rows(0) : transposed(call.flow(0), {1, 0});
  const Axes order = call.integer("transB", 0) == 0 ? Axes{0, 1} : Axes{1, 0};
  if (call.get("alpha", 1.0F) != 1) Call::refuse("has an alpha other than 1");
  const float beta = call.get("beta", 1.0F);
  if (!call.has(2) || beta == 0) return {dense(call, x, order)};
  return {dense(call, x, order, vector_of(call.constant(2), call.shape(1).at(order[1]), beta))};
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

Values batch_normalization(Call& call) {
  if (call.integer("spatial", 1) != 1) Call::refuse("has statistics for each position");
  const Flow& given = call.flow(0);
  const Flow x = arranged(call, given, channels_last(given.rank()));
  Weights weights;
  std::size_t input = 1;
  for (const char* name : {"gamma", "beta", "moving_mean", "moving_variance"}) {
    weights[name] = vector_of(call.constant(input++), x.shape.at(1));
  }
  Settings settings{{"epsilon", call.get("epsilon", 1e-5F)},
                    {"momentum", call.get("momentum", 0.9F)}};
  // PyTorch's running variance is the unbiased one.
  if (call.context().is_from_pytorch) settings.emplace_back("fused", true);
  return {like(x, call.add_weighted("BatchNormalization", settings, {x.layer}, weights,
                                    call.constant(1).origin))};
}

/// A normalisation within each sample, with the node's scale and bias where `sizes` are given.
Flow normalized(Call& call, const std::string& type, const Flow& x, Settings settings,
                const std::optional<Shape>& sizes) {
  Weights weights;
  const auto take = [&](const char* name, std::size_t input) {
    if (!sizes || !call.has(input)) return false;
    weights[name] = vector_of(call.constant(input), element_count(*sizes));
    weights[name].shape = *sizes;
    return true;
  };
  settings.emplace_back("scale", take("gamma", 1));
  settings.emplace_back("center", take("beta", 2));
  settings.emplace_back("epsilon", call.get("epsilon", 1e-5F));
  return like(x, call.add_weighted(type, settings, {x.layer}, weights, call.constant(1).origin));
}

Values layer_normalization(Call& call) {
  const Flow& given = call.flow(0);
  const Axes axes = axes_between(call.axis(call.integer("axis", -1), given.rank()), given.rank());
  Flow wanted = given;
  for (const std::size_t axis : axes) wanted.order = with_last(wanted, axis);
  return {normalized(call, "LayerNormalization", arranged(call, given, wanted.order),
                     {{"axis", axes}}, permuted(given.shape, axes))};
}

Values group_normalization(Call& call) {
  const Flow x = arranged_as_image(call, call.flow(0));
  return {normalized(call, "GroupNormalization", x, {{"groups", call.integer("num_groups", 1)}},
                     Shape{x.shape[1]})};
}

Values instance_normalization(Call& call) {
  const Flow& given = call.flow(0);
  const Settings groups{{"groups", given.shape.at(1)}};
  const bool is_plain = is_filled_with(call.tensor(1), 1) && is_filled_with(call.tensor(2), 0);
  // PyTorch writes a group norm as one of these, between two reshapes.
  const Flow* image = given.before_reshape.get();
  if (is_plain && image && image->rank() >= 3 && image->rank() <= 5 && !image->is_folded &&
      image->batch_axis() == 0 && image->shape[1] % given.shape[1] == 0) {
    const Flow x = arranged_as_image(call, *image);
    return {reshaped(call, normalized(call, "GroupNormalization", x, groups, {}), given.shape, 0)};
  }
  const bool has_weights = !is_plain || call.constant(1).origin.ends_with("weight");
  return {normalized(call, "GroupNormalization", arranged_as_image(call, given), groups,
                     has_weights ? std::optional(Shape{given.shape[1]}) : std::nullopt)};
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
  const std::string& origin = call.constant(1).origin;
  return {like(x, call.add_weighted("PReLU", {{"shared_axes", shared}}, {x.layer},
                                    {{"alpha", weight_of(slopes, origin)}}, origin))};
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
    return true;
  };
  if (lacks("trainable") || layer.weights.contains("recurrent_kernel")) return false;
  if (!is_scale && lacks("use_bias")) return give("use_bias", "bias");
  if (!lacks("center") || layer.type == "LayerNormalization") return false;
  return is_scale ? lacks("scale") && give("scale", "gamma") : give("center", "beta");
}

/// PyTorch's exporters also keep plain numbers as initializers, under names that they make up.
void note_fixed_number(Context& context, const std::string& name) {
  constexpr std::array kMadeUp{"val_", "scalar_", "const", "convert_", "clone", "onnx::", "_", "/"};
  const auto starts = [&](const char* start) { return name.starts_with(start); };
  if (!context.is_from_pytorch || std::ranges::any_of(kMadeUp, starts)) return;
  context.notes.push_back(
      fmt::format("{} is a single number, and does not train.", in_quotes(name)));
}

}  // namespace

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
  // What comes before all weights prepares the data, and must stay as it is.
  if (constant.origin.empty() || !layers.at(x.layer).follows_weights) return std::nullopt;
  if (x.stored.empty() || size != x.stored.back() ||
      (size != 1 && (size != sizes.back() || size != held.back()))) {
    if (size == 1) note_fixed_number(call.context(), constant.origin);
    return std::nullopt;
  }
  const Weight weight = vector_of(constant, size);
  const bool is_number = constant.tensor->shape.empty();
  if (!is_number && x.is_sole && complete(layers.at(x.layer), weight, is_scale)) {
    return like(x, x.layer);
  }
  if (size == 1) {
    note_fixed_number(call.context(), constant.origin);
    return std::nullopt;
  }
  // A batch norm that never leaves its statistics of 0 and 1 is Keras's only such layer.
  const Settings settings{
      {"scale", is_scale}, {"center", !is_scale}, {"epsilon", 0}, {"training", false}};
  const Weights weights{{is_scale ? "gamma" : "beta", weight},
                        {"moving_mean", weight_of(filled({size}, 0))},
                        {"moving_variance", weight_of(filled({size}, 1))}};
  return like(
      x, call.add_weighted("BatchNormalization", settings, {x.layer}, weights, constant.origin));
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
