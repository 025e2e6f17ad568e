#include "formula/lower_formula.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formula/products.h"
#include "formula/rearranging.h"
#include "graph/operations/activation.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

template <class Meaning>
using Named = std::pair<std::string_view, Meaning>;

template <class Meaning, std::size_t kCount>
std::optional<Meaning> look_up(const std::array<Named<Meaning>, kCount>& table,
                               std::string_view name) {
  const auto* entry = std::ranges::find(table, name, &Named<Meaning>::first);
  return entry == table.end() ? std::nullopt : std::optional(entry->second);
}

/// The functions that are one scalar operation, whose name they have.
std::optional<ScalarOp> scalar_op_of(std::string_view function) {
  using enum ScalarOp;
  for (const ScalarOp op :
       {abs,       cos,      erf,        exp,     floor,        log,     log1p,   relu,
        round,     sigmoid,  sign,       sin,     softplus,     sqrt,    square,  tanh,
        add,       subtract, multiply,   divide,  power,        maximum, minimum, equal,
        not_equal, less,     less_equal, greater, greater_equal}) {
    if (info_of(op).name == function) return op;
  }
  return std::nullopt;
}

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
    {"isnan", "a != a"},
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

Value lower(Graph& graph, const Term& term, const Values& earlier, const Bindings& variables);

Values operands_in(const Term& term, const Values& earlier) {
  Values in;
  for (const std::size_t operand : term.operands) in.push_back(earlier[operand]);
  return in;
}

Value derived(const char* text, const Term& call, const Values& in) {
  const Names names{"a", "b", "c"};
  Bindings operands;
  for (std::size_t i = 0; i < in.size(); ++i) operands[names[i]] = in[i];
  Values values;
  for (Term& term : Formula::parse(text, names).terms) {
    term.axes = call.axes;
    term.keepdims = true;
    values.push_back(lower(in[0].graph(), term, values, operands));
  }
  return values.back();
}

/// Those that have an operation of their own, and keep the axes.
std::optional<Value> direct(const Term& call, const Values& in) {
  const std::string& name = call.name;
  const Value& x = in[0];
  Graph& graph = x.graph();
  if (const auto op = scalar_op_of(name)) {
    return in.size() == 1 ? apply(*op, x) : apply(*op, x, in[1]);
  }
  if (name == "where") {
    const Value where_true = apply(ScalarOp::keep, in[1], x);
    return where_true + apply(ScalarOp::keep, in[2], apply(ScalarOp::equal, x, Value(graph, 0.0)));
  }
  if (name == "stop_gradient") return x.map(stop_gradient);
  if (name == "ones_like" || name == "zeros_like") {
    return x.with(fill(graph, graph.spec(x.tensor()), name == "ones_like" ? 1 : 0));
  }
  const std::size_t rank = x.shape().size();
  if (name == "cumsum") {
    x.keep_batch_axis(axis_of(call, rank), "accumulate along");
    return x.map(cumulative_sum, axis_of(call, rank));
  }
  if (name == "softmax" && rank > 1 && axes_of(call, x) == Axes{rank - 1}) return x.map(softmax);
  return std::nullopt;
}

/// With the reduced axes kept.
Value reduced(const Term& call, const Values& in) {
  const Value& x = in[0];
  if (const auto kind = look_up(kReductions, call.name)) return x.reduced(*kind, axes_of(call, x));
  if (call.name == "mean") return x.mean(axes_of(call, x));
  if (const auto text = look_up(kDerivedReductions, call.name)) return derived(*text, call, in);
  ensure(call.name == "argmax", "every function of a formula has a meaning");
  Shape shape = x.shape();
  const std::size_t axis = axis_of(call, shape.size());
  x.keep_batch_axis(axis, "search");
  shape[axis] = 1;
  return x.with(argmax(x.graph(), x.id(), axis), shape);
}

Value lower(Graph& graph, const Term& term, const Values& earlier, const Bindings& variables) {
  if (term.kind == Term::Kind::number) return {graph, term.numbers[0]};
  if (term.kind == Term::Kind::variable) return variables.at(term.name);
  if (term.kind == Term::Kind::vector) {
    const Shape shape{std::ssize(term.numbers)};
    return {graph, constant(graph, shape, {term.numbers.begin(), term.numbers.end()})};
  }
  const Values in = operands_in(term, earlier);
  if (const auto value = direct(term, in)) return *value;
  if (const auto value = rearranged(term, in)) return *value;
  if (const auto value = multiplied(term, in)) return *value;
  if (const auto text = look_up(kDerived, term.name)) return derived(*text, term, in);
  const Value kept = reduced(term, in);
  return term.keepdims ? kept : without_axes(kept, axes_of(term, in[0]));
}

}  // namespace

Value lower_formula(const Formula& formula, const Bindings& variables, Graph& graph,
                    const LowerGuest& guests) {
  Values values;
  std::map<std::size_t, Values> results;
  for (const Term& term : formula.terms) {
    try {
      if (term.kind == Term::Kind::guest) {
        values.push_back((results[values.size()] = guests(term, operands_in(term, values)))[0]);
      } else if (term.kind == Term::Kind::result) {
        values.push_back(results[term.operands[0]][static_cast<std::size_t>(term.numbers[0])]);
      } else {
        values.push_back(lower(graph, term, values, variables));
      }
    } catch (const InputError& error) {
      std::string cause = error.what();
      if (cause.ends_with('.')) cause.pop_back();
      formula.refuse(term.offset, cause, error.remedy());
    }
  }
  return values.back();
}

}  // namespace trainer
