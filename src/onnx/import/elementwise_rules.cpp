// Activations, and arithmetic that broadcasts.

#include <fmt/ranges.h>

#include <cfloat>
#include <cmath>

#include "onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Table = std::map<std::string, std::string>;

const Table kActivations{{"HardSwish", "hard_swish"}, {"Mish", "mish"},         {"Relu", "relu"},
                         {"Sigmoid", "sigmoid"},      {"Softplus", "softplus"}, {"Tanh", "tanh"},
                         {"Softsign", "softsign"}};

const Table kMerges{{"Add", "Add"},      {"Sum", "Add"},     {"Sub", "Subtract"},
                    {"Mul", "Multiply"}, {"Max", "Maximum"}, {"Min", "Minimum"},
                    {"Mean", "Average"}};

const Table kFormulas{
    {"Abs", "abs({})"},         {"Add", "{} + {}"},
    {"And", "{} & {}"},         {"Ceil", "ceil({})"},
    {"Cos", "cos({})"},         {"Div", "{} / {}"},
    {"Equal", "{} == {}"},      {"Erf", "erf({})"},
    {"Exp", "exp({})"},         {"Floor", "floor({})"},
    {"Greater", "{} > {}"},     {"GreaterOrEqual", "{} >= {}"},
    {"Less", "{} < {}"},        {"LessOrEqual", "{} <= {}"},
    {"Log", "log({})"},         {"Max", "maximum({}, {})"},
    {"Min", "minimum({}, {})"}, {"Mod", "{} % {}"},
    {"Mul", "{} * {}"},         {"Neg", "-{}"},
    {"Not", "1 - {}"},          {"Or", "{} | {}"},
    {"Pow", "{} ** {}"},        {"Reciprocal", "1 / {}"},
    {"Round", "round({})"},     {"Sign", "sign({})"},
    {"Sin", "sin({})"},         {"Sqrt", "sqrt({})"},
    {"Sub", "{} - {}"},         {"Where", "where({}, {}, {})"},
};

Values apply(Call& call, const std::string& type, const Settings& settings) {
  return {like(call.rows(0), call.add(type, settings, {call.rows(0).layer}))};
}

Values named(Call& call, const std::string& name) {
  return apply(call, "Activation", {{"activation", name}});
}

Values formula(Call& call, const std::string& text) {
  return apply(call, "Expression", {{"formula", text}});
}

Values activation(Call& call) {
  if (call.is_constant(0)) return {fold_elementwise(call)};
  return named(call, kActivations.at(call.op()));
}

Values leaky_relu(Call& call) {
  return apply(call, "LeakyReLU", {{"negative_slope", call.get("alpha", 0.01F)}});
}

Values elu(Call& call) { return apply(call, "ELU", {{"alpha", call.get("alpha", 1.0F)}}); }

Values selu(Call& call) {
  const float alpha = call.get("alpha", 1.67326324F);
  const float gamma = call.get("gamma", 1.05070098F);
  if (std::abs(alpha - 1.67326324F) + std::abs(gamma - 1.05070098F) < 1e-6) {
    return named(call, "selu");
  }
  return formula(call, fmt::format("{} * (relu(x) + {} * (exp(minimum(x, 0)) - 1))", literal(gamma),
                                   literal(alpha)));
}

Values gelu(Call& call) {
  return named(call, call.text("approximate", "none") == "tanh" ? "gelu_approximate" : "gelu");
}

Values hard_sigmoid(Call& call) {
  const float alpha = call.get("alpha", 0.2F);
  const float beta = call.get("beta", 0.5F);
  if (beta == 0.5F && std::abs(alpha - 1.0F / 6) < 1e-7) return named(call, "hard_sigmoid");
  return formula(call, fmt::format("clip({} * x + {}, 0, 1)", literal(alpha), literal(beta)));
}

Values clip(Call& call) {
  const float low = call.number("min", 1, -FLT_MAX);
  const float high = call.number("max", 2, FLT_MAX);
  if (low == 0 && high >= FLT_MAX) return named(call, "relu");
  if (low == 0 && high > 0) return apply(call, "ReLU", {{"max_value", high}});
  return formula(call, fmt::format("clip(x, {}, {})", literal(low), literal(high)));
}

Values dropout(Call& call) {
  const float rate = call.number("ratio", 1, 0.5F);
  return rate == 0 ? Values{call.value(0)} : apply(call, "Dropout", {{"rate", rate}});
}

Values cast(Call& call) {
  const Type type = call.op() == "Cast" ? static_cast<Type>(call.integer("to", 1)) : call.type(1);
  if (type == call.type(0)) return {call.value(0)};
  if (call.is_constant(0)) {
    call.reserve(call.shape(0));
    return {call.folded(converted(call.tensor(0), type))};
  }
  Flow y = call.rows(0);
  if (type == Type::boolean || (is_floating(y.type) && !is_floating(type))) {
    y = std::get<Flow>(formula(call, type == Type::boolean ? "x != 0" : "trunc(x)")[0]);
  }
  y.type = type;
  y.before_reshape = nullptr;
  return {y};
}

/// The inputs that are flows, with the rank of `shape` and in the order of the largest.
std::vector<Flow> aligned_flows(Call& call, const Shape& shape) {
  std::vector<Flow> flows;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (call.is_constant(i)) continue;
    const Flow& x = call.flow(i);
    flows.push_back(
        reshaped(call, x, raised(x.shape, shape.size()), x.batch_axis() + shape.size() - x.rank()));
  }
  const Flow leader =
      *std::ranges::max_element(flows, {}, [](const Flow& x) { return element_count(x.shape); });
  if (shape[leader.batch_axis()] != leader.batch()) keep_batch(leader, leader.batch_axis());
  for (Flow& x : flows) x = arranged(call, x, leader.order);
  return flows;
}

/// With x's axes in memory. Exporters repeat a constant for each sample of the batch.
Tensor aligned_constant(const Tensor& constant, const Flow& x) {
  Tensor whole = constant;
  whole.shape = raised(whole.shape, x.rank());
  whole = transposed(whole, x.order);
  Tensor first = picked_along(whole, 0, {0});
  if (floats_of(stretched(first, whole.shape)) != floats_of(whole)) keep_batch(x, x.batch_axis());
  return first;
}

std::string operand_of(const Tensor& constant, const Flow& x) {
  constexpr std::int64_t kLongest = 200;  // Of what fits into a formula.
  const Tensor aligned = aligned_constant(constant, x);
  if (count_of(aligned) == 1) return literal(number_at(aligned, 0));
  if (count_of(aligned) > kLongest) {
    Call::refuse(fmt::format("has a constant of shape {}, and takes at most {} numbers",
                             to_string(constant.shape), kLongest));
  }
  const Floats numbers = floats_of(aligned);
  return fmt::format("reshape([{}], [{}])", fmt::join(numbers, ", "),
                     fmt::join(aligned.shape, ", "));
}

/// x plus, minus, times or over a constant, where a layer other than a formula can do it.
std::optional<Flow> affine(Call& call, const Flow& given, const Constant& constant) {
  constexpr std::int64_t kLongestList = 4096;
  const bool is_scale = call.op() == "Mul" || call.op() == "Div";
  if (call.op() == "Mul" || call.op() == "Add") {
    if (auto y = scale_or_shift(call, given, constant, is_scale)) return y;
  }
  const Flow x = count_of(*constant.tensor) == 1 ? given : arranged(call, given);
  Tensor aligned = converted(aligned_constant(*constant.tensor, x), Type::float32);
  for (float& value : aligned.floats) {
    value = call.op() == "Div" ? 1 / value : call.op() == "Sub" ? -value : value;
    if (!std::isfinite(value)) return std::nullopt;
  }
  if (count_of(aligned) == aligned.shape.back() && count_of(aligned) <= kLongestList) {
    const Config numbers = count_of(aligned) == 1 ? Argument::spelt(aligned.floats[0])
                                                  : Argument::spelt(aligned.floats);
    const Settings settings =
        is_scale ? Settings{{"scale", numbers}} : Settings{{"scale", 1}, {"offset", numbers}};
    return like(x, call.add("Rescaling", settings, {x.layer}));
  }
  if (is_scale) return std::nullopt;
  // Such as the positions of a sequence. As a weight, it can have any size.
  Axes axes = axes_between(0, x.rank());
  std::erase_if(axes, [&](std::size_t axis) { return aligned.shape[axis] == 1; });
  aligned.shape = permuted(aligned.shape, axes);
  for (float& value : aligned.floats) value = -value;
  const std::string layer = call.add_weighted(
      "Normalization", {{"axis", axes}}, {x.layer},
      {{"mean", weight_of(aligned)}, {"variance", weight_of(filled(aligned.shape, 1))}}, "");
  call.context().notes.push_back(
      fmt::format("the layer {} adds a constant of shape {}, which does not train.",
                  in_quotes(layer), to_string(aligned.shape)));
  return like(x, layer);
}

std::optional<Flow> with_one_constant(Call& call, const Shape& shape) {
  const bool commutes = call.op() == "Add" || call.op() == "Mul";
  if (call.input_count() != 2 || call.is_constant(0) == call.is_constant(1)) return std::nullopt;
  if (!commutes && !(call.is_constant(1) && (call.op() == "Sub" || call.op() == "Div"))) {
    return std::nullopt;
  }
  const std::size_t data = call.is_constant(0) ? 1 : 0;
  if (call.shape(data) != shape || !is_floating(call.type(data))) return std::nullopt;
  const bool is_by_row = call.shape(1 - data).size() <= 1;
  return affine(call, is_by_row ? call.rows(data) : call.flow(data), call.constant(1 - data));
}

Values arithmetic(Call& call) {
  call.require(call.integer("fmod", 0) == 0, "has fmod, which is not supported");
  Shape shape = call.shape(0);
  std::size_t constants = 0;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    shape = common_shape(shape, call.shape(i));
    constants += call.is_constant(i) ? 1 : 0;
  }
  if (constants == call.input_count()) return {fold_elementwise(call)};
  if (call.input_count() == 1 && kMerges.contains(call.op())) return {call.value(0)};
  if (const std::optional<Flow> y = with_one_constant(call, shape)) return {*y};

  const std::vector<Flow> flows = aligned_flows(call, shape);
  Names operands;
  Names layers;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (!call.is_constant(i)) layers.push_back(flows[layers.size()].layer);
    operands.push_back(call.is_constant(i) ? operand_of(call.tensor(i), flows[0])
                       : flows.size() == 1 ? "x"
                                           : fmt::format("x{}", layers.size()));
  }
  if (constants == 0 && kMerges.contains(call.op())) {
    Flow y = flow_of(call.add(kMerges.at(call.op()), {}, layers), shape, flows[0].order);
    y.type = flows[0].type;
    return {y};
  }
  if (!kFormulas.contains(call.op()) || operands.size() > (call.op() == "Where" ? 3 : 2)) {
    Call::refuse("mixes constants into more than a pair of inputs");
  }
  operands.resize(3, "?");
  std::string text =
      fmt::format(fmt::runtime(kFormulas.at(call.op())), operands[0], operands[1], operands[2]);
  if (text == "x ** 2") text = "square(x)";
  if (call.op() == "Div" && !is_floating(call.type(0))) text = "trunc(" + text + ")";
  Flow y = computed(call, text, flows, shape);
  if (call.op() == "Where") y.type = call.type(1);
  return {y};
}

}  // namespace

std::string literal(double number) {
  const auto finite = static_cast<float>(std::clamp(number, -3.4e38, 3.4e38));
  return finite < 0 ? fmt::format("({})", finite) : fmt::format("{}", finite);
}

Rules elementwise_rules() {
  Rules rules{{"Cast", cast},
              {"CastLike", cast},
              {"Clip", clip},
              {"Dropout", dropout},
              {"Elu", elu},
              {"Gelu", gelu},
              {"Selu", selu},
              {"HardSigmoid", hard_sigmoid},
              {"LeakyRelu", leaky_relu}};
  for (const auto& entry : kActivations) rules[entry.first] = activation;
  for (const auto& entry : kMerges) rules[entry.first] = arithmetic;
  for (const auto& entry : kFormulas) rules[entry.first] = arithmetic;
  return rules;
}

}  // namespace trainer::onnx::importing
