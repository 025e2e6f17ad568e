#include "interop/keras/export/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formula/formula.h"

namespace trainer::keras {
namespace {

/// A function in both versions. Keras 2 names the operands after the first.
struct Operation {
  const char* keras_3;  ///< Under keras.src.ops.
  const char* tensorflow;
  Names keywords{"y"};
};

const Operation& operation_of(const std::string& function, bool is_keras_3) {
  static const std::map<std::string, Operation> kOperations{
      {"abs", {"numpy.Absolute", "math.abs"}},
      {"add", {"numpy.Add", "__operators__.add"}},
      {"argmax", {"numpy.Argmax", "math.argmax"}},
      {"cast", {"core.Cast", "cast"}},
      {"ceil", {"numpy.Ceil", "math.ceil"}},
      {"concatenate", {"numpy.Concatenate", "concat"}},
      {"cos", {"numpy.Cos", "math.cos"}},
      {"cumsum", {"numpy.Cumsum", "math.cumsum"}},
      {"divide", {"numpy.TrueDivide", "math.truediv"}},
      {"divide_no_nan", {"numpy.DivideNoNan", "math.divide_no_nan"}},
      {"einsum", {"numpy.Einsum", nullptr}},
      {"equal", {"numpy.Equal", "math.equal"}},
      {"erf", {"math.Erf", "math.erf"}},
      {"exp", {"numpy.Exp", "math.exp"}},
      {"expand_dims", {"numpy.ExpandDims", "expand_dims"}},
      {"flip", {"numpy.Flip", "reverse"}},
      {"floor", {"numpy.Floor", "math.floor"}},
      {"floor_divide", {"numpy.FloorDivide", "math.floordiv"}},
      {"get_item", {"numpy.GetItem", "__operators__.getitem", {"slice_spec"}}},
      {"greater", {"numpy.Greater", "math.greater"}},
      {"greater_equal", {"numpy.GreaterEqual", "math.greater_equal"}},
      {"isnan", {"numpy.Isnan", "math.is_nan"}},
      {"less", {"numpy.Less", "math.less"}},
      {"less_equal", {"numpy.LessEqual", "math.less_equal"}},
      {"log", {"numpy.Log", "math.log"}},
      {"log1p", {"numpy.Log1p", "math.log1p"}},
      {"log_softmax", {"nn.LogSoftmax", "nn.log_softmax"}},
      {"logsumexp", {"math.Logsumexp", "math.reduce_logsumexp"}},
      {"matmul", {"numpy.Matmul", "linalg.matmul", {"b"}}},
      {"matrix_transpose", {nullptr, "linalg.matrix_transpose"}},
      {"max", {"numpy.Max", "math.reduce_max"}},
      {"maximum", {"numpy.Maximum", "math.maximum"}},
      {"mean", {"numpy.Mean", "math.reduce_mean"}},
      {"min", {"numpy.Min", "math.reduce_min"}},
      {"minimum", {"numpy.Minimum", "math.minimum"}},
      {"mod", {"numpy.Mod", "math.floormod"}},
      {"multiply", {"numpy.Multiply", "math.multiply"}},
      {"negative", {"numpy.Negative", "math.negative"}},
      {"not_equal", {"numpy.NotEqual", "math.not_equal"}},
      {"ones_like", {"numpy.OnesLike", "ones_like"}},
      {"power", {"numpy.Power", "math.pow"}},
      {"reciprocal", {"numpy.Reciprocal", "math.reciprocal"}},
      {"relu", {"nn.Relu", "nn.relu"}},
      {"repeat", {"numpy.Repeat", "repeat"}},
      {"reshape", {"numpy.Reshape", "reshape"}},
      {"round", {"numpy.Round", "math.round"}},
      {"rsqrt", {"math.Rsqrt", "math.rsqrt"}},
      {"sigmoid", {"nn.Sigmoid", "math.sigmoid"}},
      {"sign", {"numpy.Sign", "math.sign"}},
      {"sin", {"numpy.Sin", "math.sin"}},
      {"softmax", {"nn.Softmax", "nn.softmax"}},
      {"softplus", {"nn.Softplus", "math.softplus"}},
      {"sqrt", {"numpy.Sqrt", "math.sqrt"}},
      {"square", {"numpy.Square", "math.square"}},
      {"squeeze", {"numpy.Squeeze", "squeeze"}},
      {"stack", {"numpy.Stack", "stack"}},
      {"std", {"numpy.Std", "math.reduce_std"}},
      {"stop_gradient", {"core.StopGradient", "stop_gradient"}},
      {"subtract", {"numpy.Subtract", "math.subtract"}},
      {"sum", {"numpy.Sum", "math.reduce_sum"}},
      {"tanh", {"numpy.Tanh", "math.tanh"}},
      {"transpose", {"numpy.Transpose", "transpose"}},
      {"var", {"numpy.Var", "math.reduce_variance"}},
      {"where", {"numpy.Where", "where", {"x", "y"}}},
      {"zeros_like", {"numpy.ZerosLike", "zeros_like"}},
  };
  const auto operation = kOperations.find(function);
  if (operation != kOperations.end() && (is_keras_3 || operation->second.tensorflow)) {
    return operation->second;
  }
  throw InputError(fmt::format("a formula uses {}, which Keras cannot save in a model.", function),
                   "Write the formula with other functions.");
}

/// Keras keeps no operation that has only constants, so they are worked out here.
Json folded(const std::string& function, const std::vector<Json>& operands) {
  const auto vector = std::ranges::find_if(operands, &Json::is_array);
  if (vector != operands.end()) {
    Json values = Json::array();
    for (std::size_t i = 0; i < vector->size(); ++i) {
      std::vector<Json> numbers;
      numbers.reserve(operands.size());
      for (const Json& x : operands) numbers.push_back(x.is_array() ? x[i % x.size()] : x);
      values.push_back(folded(function, numbers));
    }
    return values;
  }
  const double a = operands.front();
  const double b = operands.back();
  const std::map<std::string, double> results{
      {"add", a + b},    {"subtract", a - b},    {"multiply", a * b},       {"divide", a / b},
      {"negative", -a},  {"exp", std::exp(a)},   {"power", std::pow(a, b)}, {"log", std::log(a)},
      {"square", a * a}, {"sqrt", std::sqrt(a)}, {"abs", std::abs(a)}};
  if (results.contains(function)) return results.at(function);
  throw InputError(
      fmt::format("a formula takes {} of a constant, which Keras cannot save.", function),
      "Write the result as a number.");
}

/// A constant list with axes of size 1 after its own, as in [r, g, b][:, None, None].
std::optional<Json> with_new_axes(const Term& term, Json values) {
  if (term.name != "get_item" || !values.is_array()) return std::nullopt;
  const Subscript& first = term.subscripts.at(0);
  if (first.kind != Subscript::Kind::range || first.start || first.stop || first.step != 1) {
    return std::nullopt;
  }
  for (std::size_t a = 1; a < term.subscripts.size(); ++a) {
    if (term.subscripts[a].kind != Subscript::Kind::new_axis) return std::nullopt;
    for (Json& value : values) value = Json::array({value});
  }
  return values;
}

class FormulaWriter {
 public:
  FormulaWriter(Network& network, std::string name)
      : network_(network), name_(std::move(name)), is_keras_3_(network.version().major == 3) {}

  Json call(const Term& term, const std::vector<Json>& x) {
    const std::string& function = term.name;
    if (std::ranges::none_of(x, &Json::is_object)) {
      const std::optional<Json> column = with_new_axes(term, x[0]);
      return column ? *column : folded(function, x);
    }
    if (is_among(function,
                 {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})) {
      return as_float(add(function, x));
    }
    if (function == "isnan") return as_float(add(function, x));
    if (function == "einsum" && term.equation == "...ij->...ji" && !is_keras_3_) {
      return add("matrix_transpose", x);
    }
    if (function == "einsum") return add(function, x, {{"subscripts", term.equation}});
    if (function == "repeat") {
      return add(function, x, {{"repeats", term.repeats}, {"axis", term.axes.value().at(0)}});
    }
    if (function == "logical_not") return as_float(add("equal", {x[0], 0.0}));
    if (function == "logical_and" || function == "logical_or") {
      return add(function == "logical_or" ? "maximum" : "multiply", {truth(x[0]), truth(x[1])});
    }
    if (function == "where") return add(function, {add("not_equal", {x[0], 0.0}), x[1], x[2]});
    if (function == "clip") return add("minimum", {add("maximum", {x[0], x[1]}), x[2]});
    if (function == "trunc") {
      return add("multiply", {add("sign", x), add("floor", {add("abs", x)})});
    }
    if (function == "get_item") return add(function, {x[0], subscripts(term)}, {}, false);
    if (function == "batch_flatten") return flattened(x[0]);
    if (function.ends_with("normalize") || function == "norm") return with_norm(term, x);
    return call_with_axes(term, x);
  }

 private:
  Json call_with_axes(const Term& term, const std::vector<Json>& x) {
    const std::string& function = term.name;
    const Json axes = term.axes ? Json(*term.axes) : Json();
    const Json axis = axes.size() == 1 ? axes[0] : axes;
    if (is_among(function, {"sum", "mean", "max", "min", "var", "std", "logsumexp"})) {
      return add(function, x, {{"axis", axis}, {"keepdims", term.keepdims}});
    }
    if (function == "argmax") {
      const Json place = as_float(add(function, x, {{"axis", axis}}));
      return term.keepdims ? add("expand_dims", {place}, {{"axis", axis}}) : place;
    }
    if (function == "reshape") {
      return add(function, x, {{is_keras_3_ ? "newshape" : "shape", axes}});
    }
    if (function == "transpose") return add(function, x, {{is_keras_3_ ? "axes" : "perm", axes}});
    if (function == "flip") return add(function, x, {{"axis", axes}});
    if (function == "concatenate" || function == "stack") {
      return add(function, {Json(x)}, {{"axis", axis}}, false);
    }
    return add(function, x, term.axes ? Json{{"axis", axis}} : Json());
  }

  Json with_norm(const Term& term, const std::vector<Json>& x) {
    const bool is_norm = term.name == "norm";
    const Json squares =
        call_with_axes({.name = "sum", .axes = term.axes, .keepdims = term.keepdims || !is_norm},
                       {add("square", {x[0]})});
    if (is_norm) return add("sqrt", {squares});
    constexpr double kSquaredEpsilon = 1e-14;
    const Json least = x.size() > 1 ? x[1] : Json(kSquaredEpsilon);
    return add("multiply", {x[0], add("rsqrt", {add("maximum", {squares, least})})});
  }

  Json subscripts(const Term& term) const {
    const auto bound = [](const std::optional<std::int64_t>& at) {
      return at ? Json(*at) : Json();
    };
    Json key = Json::array();
    for (const Subscript& subscript : term.subscripts) {
      const Json range{{"start", bound(subscript.start)},
                       {"stop", bound(subscript.stop)},
                       {"step", subscript.step}};
      switch (subscript.kind) {
        case Subscript::Kind::index: key.push_back(bound(subscript.start)); break;
        case Subscript::Kind::new_axis: key.push_back(nullptr); break;
        case Subscript::Kind::ellipsis:
          key.push_back({{"class_name", "__ellipsis__"}, {"config", Json::object()}});
          break;
        case Subscript::Kind::range:
          key.push_back(is_keras_3_ ? Json{{"class_name", "__slice__"}, {"config", range}} : range);
      }
    }
    return key;
  }

  Json flattened(const Json& x) {
    const Json layer = saved_object(network_.version(), "keras.layers", "Flatten", Json::object());
    return network_.call(network_.add_layer(next_name(), layer, Outline{"", "Flatten"}),
                         Json::array({x}));
  }

  Json as_float(const Json& x) { return add("cast", {x}, {{"dtype", "float32"}}); }
  Json truth(const Json& x) { return as_float(add("not_equal", {x, 0.0})); }
  std::string next_name() { return count_++ == 0 ? name_ : fmt::format("{}_{}", name_, count_); }

  Json add(const std::string& function, std::vector<Json> operands, Json settings = {},
           bool lists_are_vectors = true) {
    const Operation& operation = operation_of(function, is_keras_3_);
    if (settings.is_null()) settings = Json::object();
    const Version& version = network_.version();
    if (!is_keras_3_) {
      for (std::size_t i = 1; i < operands.size(); ++i) {
        settings[operation.keywords[i - 1]] = operands[i];
      }
      const Json saved =
          saved_object(version, "", function == "get_item" ? "SlicingOpLambda" : "TFOpLambda",
                       {{"function", operation.tensorflow}});
      return network_.call(network_.add_layer(next_name(), saved, {}), Json::array({operands[0]}),
                           settings);
    }
    for (Json& operand : operands) {
      if (!operand.is_array() || !lists_are_vectors) continue;
      operand = {{"class_name", "__numpy__"},
                 {"config", {{"value", operand}, {"dtype", "float32"}}}};
    }
    const Names place = split(operation.keras_3, '.');
    const Json saved = saved_object(version, "keras.src.ops." + place[0], place[1], settings);
    return network_.call(network_.add_layer(next_name(), saved, {}), operands);
  }

  Network& network_;
  std::string name_;
  bool is_keras_3_;
  int count_ = 0;
};

}  // namespace

Json add_formula(Network& network, const std::string& name, const std::string& formula,
                 const std::vector<Json>& inputs) {
  std::map<std::string, Json> tensors{{"x", inputs.at(0)}};
  for (std::size_t i = 0; i < inputs.size(); ++i) tensors[fmt::format("x{}", i + 1)] = inputs[i];
  Names variables;
  for (const auto& [variable, tensor] : tensors) variables.push_back(variable);

  FormulaWriter writer(network, name);
  std::vector<Json> values;
  for (const Term& term : Formula::parse(formula, variables).terms) {
    std::vector<Json> operands;
    for (const std::size_t operand : term.operands) operands.push_back(values[operand]);
    switch (term.kind) {
      case Term::Kind::number: values.emplace_back(term.numbers[0]); break;
      case Term::Kind::vector: values.emplace_back(term.numbers); break;
      case Term::Kind::variable: values.push_back(tensors.at(term.name)); break;
      default: values.push_back(writer.call(term, operands));
    }
  }
  return values.back();
}

}  // namespace trainer::keras
