#include "formula/tokens.h"

#include <algorithm>
#include <array>

namespace trainer {
namespace {

using namespace std::string_view_literals;

constexpr std::array kModules{"K"sv,       "tf"sv,     "tensorflow"sv,  "keras"sv,
                              "backend"sv, "ops"sv,    "math"sv,        "nn"sv,
                              "np"sv,      "linalg"sv, "activations"sv, "numpy"sv,
                              "config"sv,  "losses"sv, "torch"sv,       "autograd"sv};
/// This prefix stays, since it tells random.normal from the other functions.
constexpr std::string_view kRandom = "random.";
constexpr std::array kLongSymbols{"..."sv, "**"sv, "//"sv, "<="sv, ">="sv, "=="sv, "!="sv};
constexpr std::string_view kShortSymbols = "+-*@/%<>=&|~()[],:;";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

class Scanner {
 public:
  explicit Scanner(const Formula& formula) : formula_(formula), text_(formula.text) {}

  std::vector<Token> scan() {
    std::vector<Token> tokens;
    for (skip_space(); at_ < text_.size(); skip_space()) tokens.push_back(next());
    tokens.push_back({Token::Kind::end, "", text_.size()});
    return tokens;
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }
  std::string_view since(std::size_t start) const { return text_.substr(start, at_ - start); }

  void skip_space() {
    while (true) {
      if (peek() == '#') at_ = std::min(text_.find('\n', at_), text_.size());
      const char c = peek();
      if (c != ' ' && c != '\t' && c != '\r' && (c != '\n' || open_brackets_ <= 0)) return;
      ++at_;
    }
  }

  Token next() {
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (is_letter(peek())) return name();
    if (peek() == '\'' || peek() == '"') return quoted();
    if (peek() == '\n') return {Token::Kind::symbol, ";", at_++};
    return symbol();
  }

  Token number() {
    const std::size_t start = at_;
    while (is_digit(peek()) || peek() == '.') ++at_;
    if (peek() == 'e' || peek() == 'E') {
      at_ += peek(1) == '-' || peek(1) == '+' ? 2 : 1;
      while (is_digit(peek())) ++at_;
    }
    return {Token::Kind::number, since(start), start};
  }

  Token name() {
    for (const std::size_t start = at_;; ++at_) {
      const std::size_t part = at_;
      if (text_.substr(at_).starts_with(kRandom)) at_ += kRandom.size();
      while (is_letter(peek()) || is_digit(peek())) ++at_;
      if (peek() != '.' || !is_letter(peek(1))) return {Token::Kind::name, since(part), start};
      if (std::ranges::count(kModules, since(part)) > 0) continue;
      formula_.refuse(part, "a formula has no methods or attributes",
                      "Call a function, as in sum(x). Write sizes as numbers.");
    }
  }

  Token quoted() {
    const std::size_t start = at_;
    const std::size_t end = text_.find(peek(), start + 1);
    if (end == std::string_view::npos) formula_.refuse(start, "this quote never ends", "Close it.");
    at_ = end + 1;
    return {Token::Kind::quoted, text_.substr(start + 1, end - start - 1), start};
  }

  Token symbol() {
    const std::size_t start = at_;
    for (const std::string_view symbol : kLongSymbols) {
      if (!text_.substr(at_).starts_with(symbol)) continue;
      at_ += symbol.size();
      return {Token::Kind::symbol, symbol, start};
    }
    const char c = text_[at_++];
    if (kShortSymbols.find(c) == std::string_view::npos) {
      formula_.refuse(start, "this character has no meaning",
                      c == '^' ? "Write a power with **."
                               : "The operators are + - * @ / // % ** < <= > >= == != & | ~.");
    }
    if (c == '(' || c == '[') ++open_brackets_;
    if (c == ')' || c == ']') --open_brackets_;
    return {Token::Kind::symbol, since(start), start};
  }

  const Formula& formula_;
  std::string_view text_;
  std::size_t at_ = 0;
  int open_brackets_ = 0;  ///< Within brackets, a line goes on.
};

}  // namespace

std::vector<Token> tokens_of(const Formula& formula) { return Scanner(formula).scan(); }

}  // namespace trainer
