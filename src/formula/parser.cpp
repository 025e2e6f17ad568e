// Recursive descent, with Python's precedence:
//
//     formula = {name {"," name} "=" value ";"} ["return"] value
//     value   = operand {operator operand}
//     operand = ("-" | "+" | "~") operand | atom {"[" subscripts "]"} ["**" operand]
//     atom    = number | name | name "(" arguments ")" | "(" values ")" | "[" values "]"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numbers>

#include "formula/term_builder.h"
#include "formula/tokens.h"

namespace trainer {
namespace {

struct Operator {
  std::string_view symbol;
  std::string_view function;
  int precedence;
};

constexpr int kComparison = 1;
constexpr auto kOperators = std::to_array<Operator>({
    {"<", "less", kComparison},
    {"<=", "less_equal", kComparison},
    {">", "greater", kComparison},
    {">=", "greater_equal", kComparison},
    {"==", "equal", kComparison},
    {"!=", "not_equal", kComparison},
    {"|", "logical_or", 2},
    {"&", "logical_and", 3},
    {"+", "add", 4},
    {"-", "subtract", 4},
    {"*", "multiply", 5},
    {"@", "matmul", 5},
    {"/", "divide", 5},
    {"//", "floor_divide", 5},
    {"%", "mod", 5},
});

class Parser {
 public:
  Parser(Formula& formula, const Names& variables, std::span<const Function> guests)
      : formula_(formula),
        variables_(variables),
        guests_(guests),
        tokens_(tokens_of(formula)),
        builder_(formula) {
    const auto number = [](double value) {
      return Phrase{.kind = Phrase::Kind::number, .number = value};
    };
    named_ = {{"true", number(1)},
              {"false", number(0)},
              {"True", number(1)},
              {"False", number(0)},
              {"pi", number(std::numbers::pi)},
              {"None", {}},
              {"newaxis", {}}};
    for (const char* type : {"float32", "float64", "int32", "int64", "bool"}) {
      named_[type] = {.kind = Phrase::Kind::word, .word = type};
    }
    for (const std::string& name : variables) {
      named_[name] = builder_.add({.kind = Term::Kind::variable, .name = name});
    }
  }

  void parse() {
    for (skip_empty_lines(); starts_assignment() || starts_unpacking(); skip_empty_lines()) {
      assign();
      if (!accept(";")) unexpected("';' and the result");
    }
    if (peek().kind == Token::Kind::name && peek().text == "return") take();
    const Phrase result = value();
    skip_empty_lines();
    if (peek().kind != Token::Kind::end) unexpected("an operator");
    builder_.finish(result);
  }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() {
    const Token& token = peek();
    ++next_;
    return token;
  }
  bool sees(std::string_view symbol, std::size_t ahead = 0) const {
    return peek(ahead).kind == Token::Kind::symbol && peek(ahead).text == symbol;
  }
  bool accept(std::string_view symbol) {
    if (!sees(symbol)) return false;
    take();
    return true;
  }
  bool starts_assignment() const { return peek().kind == Token::Kind::name && sees("=", 1); }
  bool starts_unpacking() const { return peek().kind == Token::Kind::name && sees(",", 1); }
  void skip_empty_lines() {
    while (sees(";")) take();
  }

  [[noreturn]] void unexpected(const std::string& wanted) const {
    formula_.refuse(peek().offset, wanted + " should come here",
                    "Write it as in Python, such as mean(abs(a - b), axis=-1).");
  }

  void assign() {
    Names names;
    do {
      if (peek().kind != Token::Kind::name) unexpected("a name");
      names.emplace_back(take().text);
    } while (accept(","));
    const std::size_t offset = peek().offset;
    if (!accept("=")) unexpected("'='");
    const Phrase phrase = value();
    if (names.size() > 1 && names.size() != phrase.items.size()) {
      formula_.refuse(
          offset,
          fmt::format("{} names get {}", names.size(),
                      counted(std::max<std::int64_t>(std::ssize(phrase.items), 1), "value")),
          "Write one name for each.");
    }
    for (std::size_t n = 0; n < names.size(); ++n) {
      named_[names[n]] = names.size() == 1 ? phrase : phrase.items[n];
    }
  }

  Phrase value(int least_precedence = kComparison) {
    Phrase left = operand();
    for (bool has_compared = false;;) {
      const auto* found =
          std::ranges::find_if(kOperators, [&](const Operator& one) { return sees(one.symbol); });
      if (found == kOperators.end() || found->precedence < least_precedence) return left;
      const std::size_t offset = take().offset;
      if (has_compared) {
        formula_.refuse(offset, "comparisons cannot be chained", "Write (a < b) & (b < c).");
      }
      has_compared = found->precedence == kComparison;
      left = builder_.call(found->function, {left, value(found->precedence + 1)}, offset);
    }
  }

  Phrase operand() {
    const std::size_t offset = peek().offset;
    if (++depth_ > Formula::kMaxDepth) {
      formula_.refuse(offset, fmt::format("it is nested more than {} deep", Formula::kMaxDepth),
                      "Give its parts names: a = ...; b = ...; a + b.");
    }
    Phrase result;
    if (accept("-")) {
      result = builder_.call("negative", {operand()}, offset);
    } else if (accept("~")) {
      result = builder_.call("logical_not", {operand()}, offset);
    } else {
      result = accept("+") ? operand() : power();
    }
    --depth_;
    return result;
  }

  Phrase power() {
    Phrase base = atom();
    while (sees("[")) base = subscripted(base);
    if (!sees("**")) return base;
    const std::size_t offset = take().offset;
    return builder_.call("power", {base, operand()}, offset);
  }

  Phrase atom() {
    const Token& token = peek();
    if (token.kind == Token::Kind::number) return number(take());
    if (token.kind == Token::Kind::name) return sees("(", 1) ? call() : named(take());
    if (token.kind == Token::Kind::quoted) {
      return {.kind = Phrase::Kind::word, .offset = token.offset, .word = std::string(take().text)};
    }
    if (!sees("(") && !sees("[")) unexpected("a value");
    const std::string_view closing = take().text == "(" ? ")" : "]";
    Phrase list{Phrase::Kind::list, token.offset};
    const bool ends_in_comma = each_until(closing, [&] { list.items.push_back(value()); });
    if (closing == ")" && list.items.size() == 1 && !ends_in_comma) return list.items[0];
    if (std::ranges::count(list.items, Phrase::Kind::list, &Phrase::kind) > 0) {
      formula_.refuse(token.offset, "a list cannot hold lists", "Use reshape on a flat one.");
    }
    return list;
  }

  /// Reads items with commas between them. Returns whether one follows the last item too.
  template <class Read>
  bool each_until(std::string_view closing, Read read) {
    while (!accept(closing)) {
      read();
      if (accept(closing)) return false;
      if (!accept(",")) unexpected(fmt::format("'{}'", closing));
    }
    return true;
  }

  Phrase number(const Token& token) const {
    const std::optional<double> parsed = parse_number(token.text);
    if (!parsed || *parsed > std::numeric_limits<float>::max()) {
      formula_.refuse(token.offset, "this is no float32 number", "Write it like 0.5 or 1e-7.");
    }
    return {.kind = Phrase::Kind::number, .offset = token.offset, .number = *parsed};
  }

  Phrase named(const Token& token) const {
    const auto found = named_.find(token.text);
    if (found == named_.end()) {
      formula_.refuse(
          token.offset, "unknown name " + in_quotes(token.text),
          fmt::format("The formula is given {}. Define other names in front: a = 2; ...",
                      join(variables_)));
    }
    Phrase phrase = found->second;
    phrase.offset = token.offset;
    return phrase;
  }

  Phrase call() {
    const Token& name = take();
    take();
    if (name.text == "floatx" && accept(")")) {
      return {.kind = Phrase::Kind::word, .word = "float32"};
    }
    const Function* guest = find_function(name.text, guests_);
    const Function* function = guest ? guest : find_function(name.text);
    if (!function) refuse_function(name);
    std::vector<Phrase> arguments;
    each_until(")", [&] {
      const std::string keyword(starts_assignment() ? take().text : "");
      if (!keyword.empty()) take();
      arguments.push_back(value());
      arguments.back().keyword = keyword;
    });
    Phrase result = guest ? builder_.call_guest(*guest, arguments, name.offset)
                          : builder_.call(*function, arguments, name.offset);
    result.keyword.clear();
    return result;
  }

  [[noreturn]] void refuse_function(const Token& name) const {
    const std::string lower = lower_case(std::string(name.text));
    if (lower.starts_with("grad") || lower.ends_with("jacobian")) {
      formula_.refuse(
          name.offset,
          fmt::format(
              "training with {} needs a gradient of a gradient, which trainer does not compute",
              in_quotes(name.text)),
          "In place of a gradient penalty, wrap the critic's layers in SpectralNormalization.");
    }
    Names known = function_names();
    for (const Function& guest : guests_) known.emplace_back(guest.name());
    formula_.refuse(name.offset, "unknown function " + in_quotes(name.text),
                    suggest(name.text, known));
  }

  Phrase item_of(const Phrase& list) {
    const std::size_t offset = take().offset;
    const std::int64_t index = builder_.whole_number(value()), count = std::ssize(list.items);
    if (!accept("]")) unexpected("']'");
    if (index >= -count && index < count) return list.items[(index + count) % count];
    formula_.refuse(offset, fmt::format("there are only {} values", count), "They count from 0.");
  }

  Phrase subscripted(const Phrase& x) {
    if (!x.items.empty() && x.items[0].kind == Phrase::Kind::term) return item_of(x);
    Term term{.name = "get_item", .operands = {builder_.tensor(x)}, .offset = take().offset};
    if (sees("]")) unexpected("an index");
    each_until("]", [&] { term.subscripts.push_back(subscript()); });
    return builder_.add(term);
  }

  Subscript subscript() {
    if (accept("...")) return {Subscript::Kind::ellipsis};
    const auto bound = [&]() -> std::optional<std::int64_t> {
      if (sees(":") || sees(",") || sees("]")) return std::nullopt;
      const Phrase phrase = value();
      if (phrase.kind == Phrase::Kind::none) return std::nullopt;
      return builder_.whole_number(phrase);
    };
    if (sees(",")) unexpected("an index");
    Subscript result{.start = bound()};
    if (!accept(":")) {
      result.kind = result.start ? Subscript::Kind::index : Subscript::Kind::new_axis;
      return result;
    }
    result.stop = bound();
    const std::size_t offset = peek(1).offset;
    if (accept(":")) result.step = bound().value_or(1);
    if (result.step == 0) formula_.refuse(offset, "a step cannot be zero", "Leave it out.");
    return result;
  }

  Formula& formula_;
  const Names& variables_;
  std::span<const Function> guests_;
  std::vector<Token> tokens_;
  TermBuilder builder_;
  std::map<std::string, Phrase, std::less<>> named_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

Formula Formula::parse(std::string text, const Names& variables, std::span<const Function> guests) {
  Formula formula{std::move(text)};
  if (formula.text.size() > kMaxLength) {
    formula.refuse(kMaxLength, fmt::format("it is longer than {} characters", kMaxLength),
                   "Give repeated parts names, or use several layers.");
  }
  Parser(formula, variables, guests).parse();
  return formula;
}

}  // namespace trainer
