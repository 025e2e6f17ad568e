// The operators that only make constants, and arithmetic on constants.

#include <cmath>

#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

Values constant(Call& call) {
  Tensor tensor;
  if (const auto* whole = call.find<Tensor>("value")) {
    tensor = *whole;
  } else if (const auto* integers = call.find<Integers>("value_ints")) {
    tensor = integer_list(*integers);
  } else if (const auto* floats = call.find<Floats>("value_floats")) {
    tensor = {.shape = {std::ssize(*floats)}, .floats = *floats};
  } else if (const auto* integer = call.find<std::int64_t>("value_int")) {
    tensor = {.type = Type::int64, .integers = {*integer}};
  } else {
    tensor = filled({}, call.get("value_float", 0.0F));
  }
  const Provenance origin = call.context().provenances.of_literal(call.site(), tensor);
  const Constant value = fixed(std::move(tensor));
  return {origin.name.empty() ? value : file_array(call.site(), value.tensor, origin)};
}

Values shape(Call& call) {
  const Shape sizes = call.shape(0);
  const std::int64_t rank = std::ssize(sizes);
  const auto bound = [&](const char* name, std::int64_t fallback) {
    const std::int64_t given = call.integer(name, fallback);
    return std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const std::int64_t start = bound("start", 0);
  const std::int64_t end = std::max(start, bound("end", rank));
  return {Constant{
      std::make_shared<const Tensor>(integer_list({sizes.begin() + start, sizes.begin() + end}))}};
}

Values size(Call& call) {
  return {Constant{std::make_shared<const Tensor>(
      Tensor{.type = Type::int64, .integers = {element_count(call.shape(0))}})}};
}

Values constant_of_shape(Call& call) {
  const Shape sizes = call.tensor(0).integers;
  Tensor value = call.get("value", filled({}, 0));
  call.require(value.floats.size() + value.integers.size() == 1, "has no single value");
  value.shape = {};
  call.reserve(sizes);
  return {call.folded(stretched(value, sizes))};
}

Values range(Call& call) {
  const double start = number_at(call.tensor(0), 0);
  const double step = number_at(call.tensor(2), 0);
  const double count = std::max(std::ceil((number_at(call.tensor(1), 0) - start) / step), 0.0);
  call.require(count <= kMaxElements, "has no end");
  Tensor result{.shape = {static_cast<std::int64_t>(count)}};
  call.reserve(result.shape);
  result.floats.resize(result.shape[0]);
  for (std::int64_t i = 0; i < result.shape[0]; ++i) {
    result.floats[i] = static_cast<float>(start + static_cast<double>(i) * step);
  }
  return {call.folded(converted(result, call.type(0)))};
}

using Function = double (*)(double, double, double);

const std::map<std::string, Function>& functions() {
  using D = double;
  static const std::map<std::string, Function> kFunctions{
      {"Abs", [](D a, D, D) { return std::abs(a); }},
      {"Add", [](D a, D b, D) { return a + b; }},
      {"And", [](D a, D b, D) { return a * b; }},
      {"Ceil", [](D a, D, D) { return std::ceil(a); }},
      {"Cos", [](D a, D, D) { return std::cos(a); }},
      {"Div", [](D a, D b, D) { return a / b; }},
      {"Equal", [](D a, D b, D) -> D { return a == b; }},
      {"Erf", [](D a, D, D) { return std::erf(a); }},
      {"Exp", [](D a, D, D) { return std::exp(a); }},
      {"Floor", [](D a, D, D) { return std::floor(a); }},
      {"Fmod", [](D a, D b, D) { return std::fmod(a, b); }},
      {"Greater", [](D a, D b, D) -> D { return a > b; }},
      {"GreaterOrEqual", [](D a, D b, D) -> D { return a >= b; }},
      {"IsNaN", [](D a, D, D) -> D { return std::isnan(a); }},
      {"Less", [](D a, D b, D) -> D { return a < b; }},
      {"LessOrEqual", [](D a, D b, D) -> D { return a <= b; }},
      {"Log", [](D a, D, D) { return std::log(a); }},
      {"Max", [](D a, D b, D) { return std::max(a, b); }},
      {"Min", [](D a, D b, D) { return std::min(a, b); }},
      {"Mod", [](D a, D b, D) { return a - std::floor(a / b) * b; }},
      {"Mul", [](D a, D b, D) { return a * b; }},
      {"Neg", [](D a, D, D) { return -a; }},
      {"Not", [](D a, D, D) { return 1 - a; }},
      {"Or", [](D a, D b, D) { return std::max(a, b); }},
      {"Pow", [](D a, D b, D) { return std::pow(a, b); }},
      {"Reciprocal", [](D a, D, D) { return 1 / a; }},
      {"Relu", [](D a, D, D) { return std::max(a, 0.0); }},
      {"Round", [](D a, D, D) { return std::nearbyint(a); }},
      {"Sigmoid", [](D a, D, D) { return 1 / (1 + std::exp(-a)); }},
      {"Sin", [](D a, D, D) { return std::sin(a); }},
      {"Softplus", [](D a, D, D) { return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a))); }},
      {"Sqrt", [](D a, D, D) { return std::sqrt(a); }},
      {"Sub", [](D a, D b, D) { return a - b; }},
      {"Tanh", [](D a, D, D) { return std::tanh(a); }},
      {"Where", [](D a, D b, D c) { return a != 0 ? b : c; }},
      {"Xor", [](D a, D b, D) -> D { return a != b; }},
  };
  return kFunctions;
}

}  // namespace

std::optional<Constant> fold_elementwise(Call& call) {
  constexpr double kLargest = 9e18;  // Such sizes only ever mean "to the end".
  const auto function = functions().find(call.integer("fmod", 0) == 0 ? call.op() : "Fmod");
  if (function == functions().end() || call.input_count() > (call.op() == "Where" ? 3 : 2)) {
    return std::nullopt;
  }
  Tensor result{.type = result_type(call)};
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    result.shape = common_shape(result.shape, call.shape(i));
  }
  call.reserve(result.shape);
  std::vector<Tensor> in(call.input_count());
  for (std::size_t i = 0; i < in.size(); ++i) in[i] = stretched(call.tensor(i), result.shape);
  for (std::int64_t at = 0, count = count_of(result); at < count; ++at) {
    const auto operand = [&](std::size_t i) { return i < in.size() ? number_at(in[i], at) : 0; };
    const double value = function->second(operand(0), operand(1), operand(2));
    if (is_floating(result.type)) {
      result.floats.push_back(static_cast<float>(value));
    } else {
      call.require(std::isfinite(value), "divides by zero");
      result.integers.push_back(static_cast<std::int64_t>(std::clamp(value, -kLargest, kLargest)));
    }
  }
  Constant y = call.folded(std::move(result));
  y.origin.is_entangled = true;
  return derived(y, call.node(), call.values(), 0, true);
}

Rules constant_rules() {
  return {{"Constant", constant},
          {"ConstantOfShape", constant_of_shape},
          {"Range", range},
          {"Shape", shape},
          {"Size", size}};
}

}  // namespace trainer::onnx::importing
