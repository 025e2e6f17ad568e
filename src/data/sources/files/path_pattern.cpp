#include "data/sources/files/path_pattern.h"

#include <fmt/format.h>

#include <cctype>

#include "base/error.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

constexpr std::size_t kMostWildcards = 12;
constexpr auto kNowhere = std::string_view::npos;

bool is_within_number(std::string_view text, std::size_t at) {
  const auto is_digit_at = [&](std::size_t i) { return text[i] >= '0' && text[i] <= '9'; };
  return at > 0 && at < text.size() && is_digit_at(at - 1) && is_digit_at(at);
}

/// The length of "train", "Training" or the "Tr" of "imagesTr", if one starts there.
std::size_t training_word_at(const std::string& text, std::size_t at) {
  for (const std::string_view word : {"training", "train"}) {
    if (lower_case(text.substr(at, word.size())) == word) return word.size();
  }
  const auto is_lower = [&](std::size_t i) {
    return i < text.size() && std::islower(static_cast<unsigned char>(text[i])) != 0;
  };
  return at > 0 && text.compare(at, 2, "Tr") == 0 && is_lower(at - 1) && !is_lower(at + 2) ? 2 : 0;
}

}  // namespace

/// Backtracks, and remembers the dead ends, so that no name takes long.
class PathPattern::Search {
 public:
  Search(const PathPattern& pattern, std::string_view text, const Filter& accepts,
         bool may_stop_short = false)
      : values(pattern.fields_.size()),
        tokens_(pattern.tokens_),
        text_(text),
        accepts_(accepts),
        may_stop_short_(may_stop_short) {}

  bool from(std::size_t token, std::size_t at) {
    if (may_stop_short_ && at == text_.size()) return true;
    if (token == tokens_.size()) {
      if (at != text_.size()) return false;
      ++outside_causes_;
      return !accepts_ || accepts_(values);
    }
    constexpr int kMostSteps = 100'000;
    const std::size_t state = token * (text_.size() + 1) + at;
    if (++steps_ > kMostSteps || (!dead_ends_.empty() && dead_ends_[state])) return false;
    const int causes_before = outside_causes_;
    if (advance(token, at)) return true;
    if (token > 0 && outside_causes_ == causes_before) {
      dead_ends_.resize(tokens_.size() * (text_.size() + 1));
      dead_ends_[state] = true;
    }
    return false;
  }

  Values values;
  std::vector<std::string_view> words;  ///< What each `one_of` has matched, from the last.

 private:
  bool advance(std::size_t token, std::size_t at) {
    const Token& next = tokens_[token];
    if (next.kind == Token::Kind::literal) return skip(next.text, token, at);
    if (next.kind == Token::Kind::one_of) {
      return std::ranges::any_of(next.words, [&](const std::string& word) {
        const std::string_view found = text_.substr(at, word.size());
        if (lower_case(found) != word || !from(token + 1, at + word.size())) return false;
        words.push_back(found);
        return true;
      });
    }
    if (next.field && !values[*next.field].empty()) {
      ++outside_causes_;
      return skip(values[*next.field], token, at);
    }
    return take_most(token, at);
  }

  bool skip(std::string_view expected, std::size_t token, std::size_t at) {
    const std::string_view rest = text_.substr(at);
    if (may_stop_short_ && expected.starts_with(rest)) return true;
    return rest.starts_with(expected) && from(token + 1, at + expected.size());
  }

  bool take_most(std::size_t token, std::size_t at) {
    const Token& next = tokens_[token];
    const bool is_field = next.kind == Token::Kind::field;
    const std::size_t last = is_field ? std::min(text_.find('/', at), text_.size()) : text_.size();
    const bool meets_wildcard =
        token + 1 < tokens_.size() && tokens_[token + 1].kind != Token::Kind::literal;
    for (std::size_t end = last + 1; end-- > at + (is_field ? 1 : 0);) {
      if (meets_wildcard && is_within_number(text_, end)) continue;
      if (next.kind == Token::Kind::folders && end > at && text_[end - 1] != '/') continue;
      if (next.field) values[*next.field] = text_.substr(at, end - at);
      if (from(token + 1, end)) return true;
    }
    if (next.field) values[*next.field] = {};
    return false;
  }

  const std::vector<Token>& tokens_;
  std::string_view text_;
  const Filter& accepts_;
  bool may_stop_short_;
  std::vector<bool> dead_ends_;
  int outside_causes_ = 0;  ///< Failures that rest on earlier values are no dead ends.
  int steps_ = 0;
};

PathPattern::PathPattern(const std::string& text) : text_(text) {
  std::string body = text.starts_with("./") ? text.substr(2) : text;
  std::ranges::replace(body, '\\', '/');
  const std::size_t stem = body.ends_with(".*") ? body.size() - 2 : sample_stem(body).size();
  extension_ = body.substr(stem);
  body.resize(stem);
  for (std::size_t at = 0; at < body.size(); ++at) {
    if (body.compare(at, 3, "**/") == 0) {
      tokens_.push_back({Token::Kind::folders, "**/"});
      at += 2;
    } else if (body[at] != '{' && body[at] != '}') {
      add_letter(body[at]);
    } else {
      const std::size_t end = body[at] == '{' ? body.find_first_of("{}", at + 1) : kNowhere;
      if (end == kNowhere || end == at + 1 || body[end] != '}') {
        throw InputError(
            fmt::format("the braces in the pattern {} do not hold one name.", in_quotes(text)),
            "Write a field as {id}. A comma starts the next pattern, so write {a,b} as two "
            "patterns, or use *.");
      }
      add_field(body.substr(at + 1, end - at - 1));
      at = end;
    }
  }
  const auto literals = std::ranges::count(tokens_, Token::Kind::literal, &Token::kind);
  if (tokens_.size() - literals > kMostWildcards) {
    throw InputError(
        fmt::format("the pattern {} has more than {} wildcards.", in_quotes(text), kMostWildcards),
        "Let one * stand for several of them.");
  }
  if (!fields_.empty()) return;
  for (Token& token : tokens_) {
    if (token.kind != Token::Kind::star) continue;
    token.field = fields_.size();
    fields_.push_back(fmt::format("*{}", fields_.size() + 1));
  }
}

void PathPattern::add_field(const std::string& name) {
  if (!field(name)) fields_.push_back(name);
  tokens_.push_back({Token::Kind::field, "{" + name + "}", {}, field(name)});
}

void PathPattern::add_letter(char letter) {
  const Token::Kind kind = letter == '*' ? Token::Kind::star : Token::Kind::literal;
  if (tokens_.empty() || tokens_.back().kind != kind) tokens_.push_back({kind});
  tokens_.back().text += letter;
}

std::optional<std::size_t> PathPattern::field(std::string_view name) const {
  if (name.starts_with('{') && name.ends_with('}')) name = name.substr(1, name.size() - 2);
  const auto found = std::ranges::find(fields_, name);
  if (found == fields_.end()) return std::nullopt;
  return found - fields_.begin();
}

bool PathPattern::has_star() const { return text_.find('*') != kNowhere; }

std::size_t PathPattern::letters() const {
  std::size_t count = extension_ == ".*" ? 0 : std::min<std::size_t>(extension_.size(), 1);
  for (const Token& token : tokens_) {
    const bool is_spelt = token.kind == Token::Kind::literal || token.kind == Token::Kind::one_of;
    count += is_spelt ? 2 * token.text.size() : 0;
  }
  return count;
}

std::optional<PathPattern::Values> PathPattern::match(std::string_view path,
                                                      const Filter& accepts) const {
  const std::string_view stem = sample_stem(path);
  const bool takes_any_extension = extension_.empty() || extension_ == ".*";
  if (!takes_any_extension && lower_case(path.substr(stem.size())) != lower_case(extension_)) {
    return {};
  }
  if (Search search(*this, stem, accepts); search.from(0, 0)) return std::move(search.values);
  // Its wildcards may reach into the extension, as in *.jp*g.
  if (!extension_.empty()) return {};
  if (Search search(*this, path, accepts); search.from(0, 0)) return std::move(search.values);
  return {};
}

bool PathPattern::may_match_within(const std::string& folder) const {
  return Search(*this, folder + '/', {}, true).from(0, 0);
}

std::string PathPattern::filled(const Values& values) const {
  std::string path;
  for (const Token& token : tokens_) path += token.field ? values[*token.field] : token.text;
  return path + extension_;
}

std::optional<Purpose> PathPattern::part() const {
  for (const Token& token : tokens_) {
    if (token.kind != Token::Kind::literal) continue;
    for (const std::string& name : split(token.text, '/')) {
      if (const PartName found(name); found.part && !found.is_glued) return found.part;
    }
  }
  return moved_to(Purpose::testing) ? std::optional(Purpose::training) : std::nullopt;
}

std::optional<PathPattern> PathPattern::moved_to(Purpose part) const {
  PathPattern moved = *this;
  moved.tokens_.clear();
  bool has_moved = false, has_moved_folder = false;
  for (const Token& token : tokens_) {
    if (token.kind != Token::Kind::literal) {
      moved.tokens_.push_back(token);
      continue;
    }
    for (std::size_t at = 0; at < token.text.size(); ++at) {
      const std::string word = token.text.substr(at, training_word_at(token.text, at));
      if (word.empty()) {
        moved.add_letter(token.text[at]);
        has_moved_folder = has_moved_folder || (has_moved && token.text[at] == '/');
        continue;
      }
      Names words = words_for(part);
      if (word == "Tr" && part == Purpose::testing) words.emplace_back("ts");
      // Files that were moved to val/ often keep their names.
      if (has_moved_folder) words.push_back(lower_case(word));
      moved.tokens_.push_back({Token::Kind::one_of, word, words});
      has_moved = true;
      at += word.size() - 1;
    }
  }
  return has_moved ? std::optional(moved) : std::nullopt;
}

std::string PathPattern::text_for(std::string_view path) const {
  const Filter any;
  Search search(*this, sample_stem(path), any);
  if (!search.from(0, 0) || search.words.empty()) return text_;
  std::string text;
  std::size_t word = search.words.size();
  for (const Token& token : tokens_) {
    text += token.kind == Token::Kind::one_of ? search.words[--word] : token.text;
  }
  return text + extension_;
}

std::optional<PathPattern> PathPattern::without_first_folder() const {
  const std::size_t slash = text_.find('/');
  if (slash == kNowhere || is_pattern(text_.substr(0, slash))) return std::nullopt;
  return PathPattern(text_.substr(slash + 1));
}

PathPattern PathPattern::with_any_extension() const {
  PathPattern loose = *this;
  if (extension_.empty()) return loose;
  loose.extension_ = ".*";
  loose.text_ = text_.substr(0, text_.size() - extension_.size()) + ".*";
  return loose;
}

}  // namespace trainer
