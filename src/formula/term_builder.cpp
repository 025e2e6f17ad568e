#include "formula/term_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace trainer {
namespace {

constexpr double kKerasEpsilon = 1e-7;

Phrase default_value(const std::string& text, std::size_t offset) {
  if (text == "None") return {Phrase::Kind::none, offset};
  const std::optional<double> number = text == "False" ? 0 : parse_number(text);
  if (number) return {.kind = Phrase::Kind::number, .offset = offset, .number = *number};
  return {.kind = Phrase::Kind::word, .offset = offset, .word = text};
}

std::string usage(const Function& function) {
  Names parameters;
  for (const std::string& parameter : split(function.parameters, ' ')) {
    parameters.push_back(parameter.substr(0, parameter.find('|')));
  }
  return fmt::format("Write {}({}).", function.name(), join(parameters));
}

}  // namespace

Phrase TermBuilder::add(Term term) {
  const std::size_t offset = term.offset;
  formula_.terms.push_back(std::move(term));
  return {Phrase::Kind::term, offset, formula_.terms.size() - 1};
}

std::size_t TermBuilder::tensor(const Phrase& phrase) {
  if (phrase.kind == Phrase::Kind::term) return phrase.term;
  if (phrase.kind == Phrase::Kind::number) {
    return add({.kind = Term::Kind::number, .numbers = {phrase.number}, .offset = phrase.offset})
        .term;
  }
  const auto is_number = [](const Phrase& item) { return item.kind == Phrase::Kind::number; };
  if (phrase.items.empty() || !std::ranges::all_of(phrase.items, is_number)) {
    formula_.refuse(phrase.offset, "a tensor, a number or a list of numbers belongs here",
                    "To join tensors, use concatenate([a, b], axis=-1). To take one of several, "
                    "write a, b = ... or [0].");
  }
  Term vector{.kind = Term::Kind::vector, .offset = phrase.offset};
  for (const Phrase& item : phrase.items) vector.numbers.push_back(item.number);
  return add(vector).term;
}

std::int64_t TermBuilder::whole_number(const Phrase& phrase) const {
  if (phrase.kind != Phrase::Kind::number || phrase.number != std::floor(phrase.number) ||
      std::abs(phrase.number) > kMaxElements) {
    formula_.refuse(phrase.offset, "a whole number belongs here",
                    "Write axes, sizes and indices as plain numbers.");
  }
  return static_cast<std::int64_t>(phrase.number);
}

std::vector<TermBuilder::Parameter> TermBuilder::bind(const Function& function,
                                                      const std::vector<Phrase>& arguments,
                                                      std::size_t offset) const {
  std::vector<Parameter> parameters;
  for (const std::string& parameter : split(function.parameters, ' ')) {
    if (parameter.empty()) continue;
    const Names parts = split(parameter, '=');
    parameters.push_back({split(parts[0], '|')});
    if (parts.size() > 1) parameters.back().value = default_value(parts[1], offset);
  }
  const auto further = std::ranges::find(parameters, Names{"*operands"}, &Parameter::names);
  std::vector<bool> is_given(parameters.size());
  for (std::size_t a = 0; a < arguments.size(); ++a) {
    const Phrase& argument = arguments[a];
    const auto named = std::ranges::find_if(parameters, [&](const Parameter& parameter) {
      return std::ranges::count(parameter.names, argument.keyword) > 0;
    });
    const std::size_t p = argument.keyword.empty() ? a : named - parameters.begin();
    if (argument.keyword.empty() && further != parameters.end() &&
        std::cmp_greater_equal(p, further - parameters.begin())) {
      std::optional<Phrase>& list = further->value;
      if (!list) list = {Phrase::Kind::list, argument.offset};
      const bool holds_tensors =
          !argument.items.empty() && argument.items[0].kind == Phrase::Kind::term;
      std::ranges::copy(holds_tensors ? argument.items : std::vector{argument},
                        std::back_inserter(list->items));
      continue;
    }
    if (p >= parameters.size() || is_given[p]) {
      formula_.refuse(argument.offset, fmt::format("{} cannot take this argument", function.name()),
                      usage(function));
    }
    parameters[p].value = argument;
    is_given[p] = true;
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.value) continue;
    formula_.refuse(offset, fmt::format("{} lacks '{}'", function.name(), parameter.names[0]),
                    usage(function));
  }
  return parameters;
}

std::string TermBuilder::equation(const Phrase& phrase) const {
  if (!phrase.word.empty()) return phrase.word;
  formula_.refuse(phrase.offset, "an equation belongs here", "Write it like 'bij,bjk->bik'.");
}

void TermBuilder::transpose_if(const Phrase& flag, std::size_t& operand) {
  if (whole_number(flag) == 0) return;
  const Term swap{
      .name = "einsum", .operands = {operand}, .equation = "...ij->...ji", .offset = flag.offset};
  operand = add(swap).term;
}

void TermBuilder::take(const std::string& parameter, const Phrase& value, Term& term) {
  const std::vector<Phrase> items =
      value.kind == Phrase::Kind::list ? value.items : std::vector{value};
  const bool names_axes = is_among(parameter, {"axis", "axes", "shape"});
  const bool is_flag = is_among(parameter, {"training", "from_logits"});
  if ((names_axes || is_flag) && value.kind == Phrase::Kind::none) return;
  if (names_axes) {
    term.axes.emplace();
    for (const Phrase& item : items) term.axes->push_back(whole_number(item));
  } else if (parameter == "keepdims") {
    term.keepdims = whole_number(value) != 0;
  } else if (is_flag) {
    term.flag = whole_number(value) != 0;
  } else if (parameter == "ord") {
    if (value.number == 2 || value.word == "euclidean") return;
    formula_.refuse(value.offset, "norm is the Euclidean one", "Write others with sum and abs.");
  } else if (is_among(parameter, {"repeats", "num_classes"})) {
    term.repeats = whole_number(value);
  } else if (parameter == "subscripts") {
    term.equation = equation(value);
  } else if (parameter.starts_with("transpose_")) {
    transpose_if(value, term.operands[parameter.ends_with('a') ? 0 : 1]);
  } else if (is_among(parameter, {"xs", "*operands"})) {
    if (items.empty()) formula_.refuse(value.offset, "this list is empty", "Name the tensors.");
    for (const Phrase& item : items) term.operands.push_back(tensor(item));
  } else {
    term.operands.push_back(tensor(value));
  }
}

/// All values are floats, and true is 1.
Phrase TermBuilder::cast(const Phrase& x, const Phrase& type) {
  if (type.word == "float32" || type.word == "float64" || type.word == "float") return x;
  Phrase value = x;
  value.keyword.clear();
  if (type.word == "int32" || type.word == "int64") return call("trunc", {value}, x.offset);
  if (type.word != "bool") {
    formula_.refuse(type.offset, "a formula cannot compute in this type",
                    "Use 'float32', 'int32' or 'bool'.");
  }
  return call("not_equal", {value, {Phrase::Kind::number, x.offset}}, x.offset);
}

Phrase TermBuilder::call(const Function& function, const std::vector<Phrase>& arguments,
                         std::size_t offset) {
  const std::vector<Parameter> parameters = bind(function, arguments, offset);
  const std::string_view name = function.name();
  if (name == "epsilon") {
    return {.kind = Phrase::Kind::number, .offset = offset, .number = kKerasEpsilon};
  }
  if (name == "cast" || name == "constant") return cast(*parameters[0].value, *parameters[1].value);
  if (name == "negative" && arguments[0].kind == Phrase::Kind::number) {
    return {.kind = Phrase::Kind::number, .offset = offset, .number = -arguments[0].number};
  }
  Term term{.name = std::string(name), .offset = offset};
  for (const Parameter& parameter : parameters) take(parameter.names[0], *parameter.value, term);
  return add(term);
}

Phrase TermBuilder::call(std::string_view name, const std::vector<Phrase>& arguments,
                         std::size_t offset) {
  return call(*find_function(name), arguments, offset);
}

Phrase TermBuilder::call_guest(const Function& function, const std::vector<Phrase>& arguments,
                               std::size_t offset) {
  Term term{.kind = Term::Kind::guest, .name = std::string(function.name()), .offset = offset};
  for (const Parameter& parameter : bind(function, arguments, offset)) {
    take(parameter.names[0], *parameter.value, term);
  }
  Phrase whole = add(term);
  if (function.results == 1) return whole;
  Phrase results{Phrase::Kind::list, offset};
  for (std::size_t r = 0; r < function.results; ++r) {
    results.items.push_back(add({.kind = Term::Kind::result,
                                 .numbers = {static_cast<double>(r)},
                                 .operands = {whole.term},
                                 .offset = offset}));
  }
  return results;
}

void TermBuilder::finish(const Phrase& result) {
  const std::size_t last = tensor(result);
  formula_.terms = formula_.part(last).terms;
}

}  // namespace trainer
