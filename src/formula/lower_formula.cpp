#include "formula/lower_formula.h"

#include <algorithm>
#include <array>

#include "formula/rearranging.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

template <class Meaning>
struct Named {
  std::string_view name;
  Meaning meaning;
};

template <class Meaning, std::size_t kCount>
std::optional<Meaning> look_up(const std::array<Named<Meaning>, kCount>& table,
                               std::string_view name) {
  const auto* entry = std::ranges::find(table, name, &Named<Meaning>::name);
  return entry == table.end() ? std::nullopt : std::optional(entry->meaning);
}

constexpr auto kUnaries = std::to_array<Named<ScalarOp>>({
    {"abs", ScalarOp::abs},
    {"cos", ScalarOp::cos},
    {"erf", ScalarOp::erf},
    {"exp", ScalarOp::exp},
    {"floor", ScalarOp::floor},
    {"log", ScalarOp::log},
    {"log1p", ScalarOp::log1p},
    {"relu", ScalarOp::relu},
    {"round", ScalarOp::round},
    {"sigmoid", ScalarOp::sigmoid},
    {"sign", ScalarOp::sign},
    {"sin", ScalarOp::sin},
    {"softplus", ScalarOp::softplus},
    {"sqrt", ScalarOp::sqrt},
    {"square", ScalarOp::square},
    {"tanh", ScalarOp::tanh},
});

constexpr auto kBinaries = std::to_array<Named<ScalarOp>>({
    {"add", ScalarOp::add},
    {"subtract", ScalarOp::subtract},
    {"multiply", ScalarOp::multiply},
    {"divide", ScalarOp::divide},
    {"power", ScalarOp::power},
    {"maximum", ScalarOp::maximum},
    {"minimum", ScalarOp::minimum},
    {"equal", ScalarOp::equal},
    {"not_equal", ScalarOp::not_equal},
    {"less", ScalarOp::less},
    {"less_equal", ScalarOp::less_equal},
    {"greater", ScalarOp::greater},
    {"greater_equal", ScalarOp::greater_equal},
});

constexpr auto kReductions = std::to_array<Named<Reduction>>({
    {"sum", Reduction::sum},
    {"max", Reduction::maximum},
    {"min", Reduction::minimum},
});

/// Functions that are formulas themselves, of the operands a, b and c. Their reductions take the
/// axes of the call.
constexpr auto kDerived = std::to_array<Named<const char*>>({
    {"negative", "a * -1"},
    {"ceil", "-floor(-a)"},
    {"trunc", "sign(a) * floor(abs(a))"},
    {"reciprocal", "1 / a"},
    {"rsqrt", "1 / sqrt(a)"},
    {"logical_not", "a == 0"},
    {"logical_and", "(a != 0) * (b != 0)"},
    {"logical_or", "maximum(a != 0, b != 0)"},
    {"floor_divide", "floor(a / b)"},
    {"mod", "a - b * floor(a / b)"},
    {"divide_no_nan", "where(b, a / b, 0)"},
    {"clip", "maximum(minimum(a, c), b)"},
    {"softmax", "e = exp(a - stop_gradient(max(a))); e / sum(e)"},
    {"log_softmax", "d = a - stop_gradient(max(a)); d - log(sum(exp(d)))"},
    {"l2_normalize", "a / sqrt(maximum(sum(square(a)), b))"},
    {"normalize", "a / sqrt(maximum(sum(square(a)), 1e-14))"},
});

constexpr auto kDerivedReductions = std::to_array<Named<const char*>>({
    {"var", "mean(square(a - mean(a)))"},
    {"std", "sqrt(mean(square(a - mean(a))))"},
    {"norm", "sqrt(sum(square(a)))"},
    {"logsumexp", "peak = stop_gradient(max(a)); peak + log(sum(exp(a - peak)))"},
});

class Lowerer {
 public:
  explicit Lowerer(const Calculator& calculator)
      : calculator_(calculator), graph_(calculator.graph()) {}

  Value lower(const Term& term, const Values& earlier, const Bindings& variables) const {
    if (term.kind == Term::Kind::number) return term.numbers[0];
    if (term.kind == Term::Kind::variable) return variables.at(term.name);
    if (term.kind == Term::Kind::vector) {
      const Shape shape{std::ssize(term.numbers)};
      return {constant(graph_, shape, {term.numbers.begin(), term.numbers.end()}), shape, false};
    }
    Values in;
    for (const std::size_t operand : term.operands) in.push_back(earlier[operand]);
    if (const auto value = direct(term, in)) return *value;
    if (const auto value = rearranged(calculator_, term, in)) return *value;
    if (const auto text = look_up(kDerived, term.name)) return derived(*text, term, in);
    const Value kept = reduced(term, in);
    return term.keepdims ? kept : without_axes(calculator_, kept, axes_of(term, in[0]));
  }

 private:
  /// Those that have an operation of their own, and keep the axes.
  std::optional<Value> direct(const Term& call, const Values& in) const {
    const std::string& name = call.name;
    const Value& x = in[0];
    if (const auto kind = look_up(kUnaries, name)) return calculator_.unary(*kind, x);
    if (const auto kind = look_up(kBinaries, name)) return calculator_.binary(*kind, x, in[1]);
    if (name == "where") return calculator_.where(x, in[1], in[2]);
    if (name == "stop_gradient") {
      return calculator_.map(x, [&](TensorId t) { return stop_gradient(graph_, t); });
    }
    if (name == "ones_like" || name == "zeros_like") {
      const float value = name == "ones_like" ? 1 : 0;
      return calculator_.map(x, [&](TensorId t) { return fill(graph_, graph_.spec(t), value); });
    }
    if (name == "softmax" && x.shape.size() > 1 && axes_of(call, x) == Axes{x.shape.size() - 1}) {
      return calculator_.map(x, [&](TensorId t) { return softmax(graph_, t); });
    }
    return std::nullopt;
  }

  /// With the reduced axes kept.
  Value reduced(const Term& call, const Values& in) const {
    const Value& x = in[0];
    if (const auto kind = look_up(kReductions, call.name)) {
      return calculator_.reduce(*kind, x, axes_of(call, x));
    }
    if (call.name == "mean") return calculator_.mean(x, axes_of(call, x));
    if (call.name != "argmax") {
      return derived(look_up(kDerivedReductions, call.name).value(), call, in);
    }
    const std::size_t axis = axis_of(call, x.shape.size());
    Calculator::keep_batch_axis(x, axis, "search");
    Value result(argmax(graph_, x.tensor, axis), x.shape, x.is_batched);
    result.shape[axis] = 1;
    return result;
  }

  Value derived(const char* text, const Term& call, const Values& in) const {
    const Names names{"a", "b", "c"};
    Bindings operands;
    for (std::size_t i = 0; i < in.size(); ++i) operands[names[i]] = in[i];
    Values values;
    for (Term& term : Formula::parse(text, names).terms) {
      term.axes = call.axes;
      term.keepdims = true;
      values.push_back(lower(term, values, operands));
    }
    return values.back();
  }

  const Calculator& calculator_;
  Graph& graph_;
};

}  // namespace

Value lower_formula(const Formula& formula, const Bindings& variables,
                    const Calculator& calculator) {
  const Lowerer lowerer(calculator);
  Values values;
  for (const Term& term : formula.terms) {
    try {
      values.push_back(lowerer.lower(term, values, variables));
    } catch (const InputError& error) {
      formula.refuse(term.offset, error.what(), error.remedy());
    }
  }
  return values.back();
}

}  // namespace trainer
