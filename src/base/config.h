#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace trainer {

/// A tree of settings from any source. Each value knows where it was written, so its accessors
/// can refuse a wrong one by file and line.
struct Config {
  enum class Kind { null, scalar, list, map };
  static constexpr std::int64_t kLargestInteger = std::numeric_limits<std::int32_t>::max();

  Kind kind = Kind::null;
  std::string text;           ///< Of a scalar.
  std::vector<Config> items;  ///< Of a list or a map, in the order written.
  std::string key;            ///< The name of the setting; a list's items share the list's.
  std::string origin;         ///< Such as "job.yaml:12". Empty for a flag.

  static Config scalar(std::string text);
  /// Spelt so that `stored_number` gives back the same bits.
  static Config exact(double number);
  static Config list(std::vector<Config> items = {});
  static Config map();

  bool is_null() const { return kind == Kind::null; }
  bool is_scalar() const { return kind == Kind::scalar; }
  bool is_list() const { return kind == Kind::list; }
  bool is_map() const { return kind == Kind::map; }

  /// A map's entry, or null where it is absent or empty.
  const Config* find(std::string_view name) const;
  const Config& at(std::string_view name) const;
  void set(const std::string& name, Config value);

  const std::string& string() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::int64_t most = kLargestInteger) const;
  double number(double least = std::numeric_limits<float>::lowest(),
                double most = std::numeric_limits<float>::max()) const;
  /// From 0 up to, but not including, 1.
  double fraction() const;
  /// Reads what `exact` wrote, which may be infinite or NaN.
  double stored_number() const;
  /// The position of the value among `names`.
  std::size_t choice(const Names& names) const;
  /// A list's items; anything else counts as a list of one.
  std::vector<Config> elements() const;
  /// A list of names, or one text with commas.
  Names names() const;

  /// The start of a message about this value: "job.yaml:12: epochs", or "--epochs".
  std::string subject() const;
  /// "job.yaml:12", or the flag.
  std::string place() const;
  [[noreturn]] void refuse(const std::string& expected, const std::string& remedy = "") const;
};

}  // namespace trainer
