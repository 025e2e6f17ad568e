// Activations, and arithmetic that broadcasts.

#include <cfloat>
#include <cmath>

#include "interop/onnx/import/rules.h"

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
    {"IsNaN", "isnan({})"},     {"Xor", "{} != {}"},
    {"Sub", "{} - {}"},         {"Where", "where({}, {}, {})"},
};

Values apply(Call& call, const std::string& type, const Settings& settings) {
  return {like(call.any_flow(0), call.add(type, settings, {call.any_flow(0).layer}))};
}

Values named(Call& call, const std::string& name) {
  return apply(call, "Activation", {{"activation", name}});
}

Values formula(Call& call, const std::string& text) {
  return apply(call, "Expression", {{"formula", text}});
}

Values activation(Call& call) {
  if (const auto y = call.is_constant(0) ? fold_elementwise(call) : std::nullopt) return {*y};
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
  return named(
      call, call.choice("approximate", {"none", "tanh"}) == "tanh" ? "gelu_approximate" : "gelu");
}

Values hard_sigmoid(Call& call) {
  const float alpha = call.get("alpha", 0.2F);
  const float beta = call.get("beta", 0.5F);
  if (beta == 0.5F && std::abs(alpha - 1.0F / 6) < 1e-7) return named(call, "hard_sigmoid");
  return formula(call, fmt::format("clip({} * x + {}, 0, 1)", literal(alpha), literal(beta)));
}

Values clip(Call& call) {
  const auto is_number = [&](std::size_t input) {
    return !call.has(input) ||
           (call.is_constant(input) &&
            learning_of(call.constant(input), ReadAs::operand) == Learning::fixed);
  };
  if (call.context().opset >= 11 && (call.is_constant(0) || !is_number(1) || !is_number(2))) {
    const Value y =
        call.has(1) ? applied(call, "Max", {call.value(0), call.value(1)}) : call.value(0);
    return {call.has(2) ? applied(call, "Min", {y, call.value(2)}) : y};
  }
  const float high = call.number("max", 2, FLT_MAX);
  // Where the bounds cross, the upper one wins.
  const float low = std::min(call.number("min", 1, -FLT_MAX), high);
  if (low == 0 && high >= FLT_MAX) return named(call, "relu");
  if (low == 0 && high > 0) return apply(call, "ReLU", {{"max_value", high}});
  return formula(call, fmt::format("clip(x, {}, {})", literal(low), literal(high)));
}

Values dropout(Call& call) {
  // The run decides what is drawn, and when.
  call.pass_over({"seed"}, {2});
  const float rate = call.number("ratio", 1, 0.5F);
  return rate == 0 ? Values{call.value(0)} : apply(call, "Dropout", {{"rate", rate}});
}

/// How many values a type has, if arithmetic in floats would not wrap round as it does.
std::int64_t span_of(Type type) {
  if (type == Type::int8 || type == Type::uint8) return 1 << 8;
  return type == Type::int16 || type == Type::uint16 ? 1 << 16 : 0;
}

/// Empty where the values stay as they are.
std::string conversion(Type from, Type to) {
  if (to == Type::boolean) return "x != 0";
  if (is_floating(to)) return "";
  if (is_floating(from)) return "trunc(x)";
  const std::int64_t span = span_of(to);
  if (span == 0 || from == Type::boolean) return "";
  const std::int64_t half = to == Type::int8 || to == Type::int16 ? span / 2 : 0;
  return fmt::format("(x + {0}) % {1} - {0}", half, span);
}

Values cast(Call& call) {
  const Type type = call.op() == "Cast" ? static_cast<Type>(call.integer("to", 1)) : call.type(1);
  if (type == call.type(0)) return {call.value(0)};
  if (type != Type::bfloat16 &&
      (type < Type::float32 || type > Type::uint64 || type == Type::string)) {
    Call::refuse("converts to text, to complex numbers, or to a type of fewer than 16 bits");
  }
  if (call.is_constant(0)) {
    call.reserve(call.shape(0));
    Constant result =
        is_floating(type) && is_floating(call.type(0)) ? call.constant(0) : Constant{};
    result.tensor = std::make_shared<const Tensor>(converted(call.tensor(0), type));
    return {result};
  }
  Flow y = call.any_flow(0);
  const std::string text = conversion(y.type, type);
  if (!text.empty()) y = std::get<Flow>(formula(call, text)[0]);
  y.type = type;
  y.before_reshape = nullptr;
  return {y};
}

/// With a {} for each input.
std::string formula_of(Call& call) {
  if (call.op() == "Mod" && call.integer("fmod", 0) != 0) {
    return "sign({0}) * (abs({0}) % abs({1}))";
  }
  const std::string& formula = kFormulas.at(call.op());
  call.require(std::ranges::count(formula, '{') == std::ssize(call.node().inputs),
               "has a wrong number of inputs");
  if (is_floating(call.type(0))) return formula;
  // A power of floats may fall just short of a whole number.
  if (call.op() == "Pow") return "p = {} ** {}; trunc(p + 1e-6 * p)";
  return call.op() == "Div" ? "trunc({} / {})" : formula;
}

/// x plus, minus, times or over a constant, where a layer other than a formula can do it.
std::optional<Flow> affine(Call& call, const Flow& given, const Constant& constant) {
  constexpr std::int64_t kLongestList = 4096;
  const bool is_scale = call.op() == "Mul" || call.op() == "Div";
  if (call.op() == "Mul" || call.op() == "Add") {
    if (auto y = scale_or_shift(call, given, constant, is_scale)) return y;
  }
  if (learning_of(constant, reading_beside(call, given)) != Learning::fixed) return std::nullopt;
  const Flow x = count_of(*constant.tensor) == 1 ? given : arranged(call, given);
  Tensor aligned = converted(aligned_constant(*constant.tensor, x), Type::float32);
  for (float& value : aligned.floats) {
    value = call.op() == "Div" ? 1 / value : call.op() == "Sub" ? -value : value;
    if (!std::isfinite(value)) return std::nullopt;
  }
  if (count_of(aligned) != aligned.shape.back() || count_of(aligned) > kLongestList) {
    return std::nullopt;
  }
  const Config numbers =
      count_of(aligned) == 1 ? Argument::spelt(aligned.floats[0]) : Argument::spelt(aligned.floats);
  const Settings settings =
      is_scale ? Settings{{"scale", numbers}} : Settings{{"scale", 1}, {"offset", numbers}};
  return like(x, call.add("Rescaling", settings, {x.layer}));
}

std::optional<Flow> with_one_constant(Call& call, const Values& operands, const Shape& shape) {
  if (operands.size() != 2) return std::nullopt;
  const bool commutes = call.op() == "Add" || call.op() == "Mul";
  const std::size_t data = commutes && std::holds_alternative<Constant>(operands[0]) ? 1 : 0;
  const auto* x = std::get_if<Flow>(&operands[data]);
  const auto* constant = std::get_if<Constant>(&operands[1 - data]);
  if (!x || !constant || x->shape != shape || !is_floating(x->type) ||
      !(commutes || call.op() == "Sub" || call.op() == "Div")) {
    return std::nullopt;
  }
  return affine(call, *x, *constant);
}

/// Sum, Mean, Min and Max take any number of inputs.
Value in_pairs(Call& call) {
  const bool adds = call.op() == "Sum" || call.op() == "Mean";
  Value result = call.value(0);
  for (std::size_t i = 1; i < call.input_count(); ++i) {
    result = applied(call, adds ? "Add" : call.op(), {result, call.value(i)});
  }
  if (call.op() != "Mean") return result;
  const Tensor count = filled({}, static_cast<float>(call.input_count()));
  return applied(call, "Div", {result, Constant{std::make_shared<const Tensor>(count)}});
}

/// The operands are lined up with x, and the result has x's order.
Flow combined(Call& call, const Values& operands, const Flow& x, const Shape& shape) {
  std::vector<Flow> flows;
  Names layers, words;
  for (const Value& operand : operands) {
    const auto* constant = std::get_if<Constant>(&operand);
    if (constant && learning_of(*constant, reading_beside(call, x)) == Learning::fixed) {
      const Tensor aligned = aligned_constant(*constant->tensor, x);
      if (count_of(aligned) == 1) {
        words.push_back(literal(number_at(aligned, 0)));
        continue;
      }
    }
    flows.push_back(constant ? beside(call, *constant, x)
                             : arranged(call, std::get<Flow>(operand), x.order));
    layers.push_back(flows.back().layer);
    words.push_back(fmt::format("x{}", flows.size()));
  }
  if (kMerges.contains(call.op()) && flows.size() == operands.size()) {
    return flow_of(call.add(kMerges.at(call.op()), {}, layers), shape, x.order);
  }
  if (flows.size() == 1) {
    std::replace(words.begin(), words.end(), std::string("x1"), std::string("x"));
  }
  words.resize(3);
  const std::string formula =
      fmt::format(fmt::runtime(formula_of(call)), words[0], words[1], words[2]);
  return computed(call, formula == "x ** 2" ? "square(x)" : formula, flows, shape);
}

Values arithmetic(Call& call) {
  Shape shape = call.shape(0);
  std::size_t constants = 0;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    shape = common_shape(shape, call.shape(i));
    constants += call.is_constant(i) ? 1 : 0;
  }
  const bool may_overflow = std::set<std::string>{"Add", "Mul", "Neg", "Sub"}.contains(call.op());
  if (may_overflow && span_of(call.type(0)) > 0) {
    Call::refuse("computes in integers of 8 or 16 bits", "Cast them to floats first.");
  }
  const bool is_merge = kMerges.contains(call.op());
  if (call.input_count() == 1 && is_merge) return {call.value(0)};
  if (is_merge && constants > 0 && (call.input_count() > 2 || !kFormulas.contains(call.op()))) {
    return {in_pairs(call)};
  }
  if (constants == call.input_count()) {
    if (const std::optional<Constant> y = fold_elementwise(call)) return {*y};
    call.any_flow(0);
  }
  const Flow frame = frame_of(call, call.values());
  const Flow x = unmerged(frame);
  Values operands;
  shape = x.shape;
  for (const Value& input : call.values()) {
    shape = common_shape(shape, shape_of(operands.emplace_back(lined_up(call, input, frame))));
  }
  if (shape[x.batch_axis()] != x.batch()) keep_batch(x, x.batch_axis());
  const std::optional<Flow> y = with_one_constant(call, operands, shape);
  return {seen_with(y ? *y : combined(call, operands, x, shape), frame.merge)};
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
