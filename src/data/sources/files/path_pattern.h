#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/sources/source.h"

namespace trainer {

/// Such as `scans/{id}_t1*.nii.gz`. A `{field}` is any text within one name, and `*` is any text
/// at all. Each takes as much as it can, but never a part of a number. The extension matches in any
/// letter case, and may be left out.
class PathPattern {
 public:
  using Values = std::vector<std::string_view>;  ///< One for each of `fields`.
  using Filter = std::function<bool(const Values&)>;

  static bool is_pattern(std::string_view text) {
    return text.find_first_of("{}*") != std::string_view::npos;
  }
  /// Refuses braces that do not hold one name.
  explicit PathPattern(const std::string& text);

  const std::string& text() const { return text_; }
  /// In a pattern without any, each `*` is one.
  const Names& fields() const { return fields_; }
  std::optional<std::size_t> field(std::string_view name) const;
  bool has_star() const;
  /// Of two patterns that match a file, the one that spells out more of it is meant.
  std::size_t letters() const;

  /// The first way to read `path` that `accepts` admits.
  std::optional<Values> match(std::string_view path, const Filter& accepts = {}) const;
  bool may_match_within(const std::string& folder) const;
  /// The path with these values, for a pattern without `*`.
  std::string filled(const Values& values) const;

  /// The part that its own words name.
  std::optional<Purpose> part() const;
  /// With any word for `part` wherever it says "train". Nothing if it never does.
  std::optional<PathPattern> moved_to(Purpose part) const;
  /// Of a moved pattern, with the words that `path` has.
  std::string text_for(std::string_view path) const;
  /// Nothing unless that folder is spelt out.
  std::optional<PathPattern> without_first_folder() const;
  PathPattern with_any_extension() const;

 private:
  struct Token {
    enum class Kind { literal, one_of, field, star, folders };
    Kind kind;
    std::string text;
    Names words;  ///< Of `one_of`, in lower case.
    std::optional<std::size_t> field;
  };
  class Search;

  void add_field(const std::string& name);
  void add_letter(char letter);

  std::string text_;
  std::vector<Token> tokens_;
  std::string extension_;  ///< As written. Empty or ".*" for any.
  Names fields_;
};

inline bool has_patterns(const Names& names) {
  return std::ranges::any_of(names, PathPattern::is_pattern);
}

}  // namespace trainer
