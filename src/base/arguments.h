#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/config.h"

namespace trainer {

/// Reads anything that is spelt like a layer: `Name`, or `Name: {argument: value, ...}`.
/// It remembers which arguments were asked for, so that `finish` can refuse all others.
class Arguments {
 public:
  /// `kind` is the word for messages: "layer", "loss", "optimizer".
  Arguments(const Config& config, std::string kind);

  const std::string& name() const { return name_; }
  const std::string& place() const { return place_; }

  /// Whether the name is `class_name`, in Keras's class spelling or its snake_case one.
  bool is(std::string_view class_name) const;
  [[noreturn]] void refuse_name(const Names& known) const;

  const Config* find(const std::string& key);
  const Config& require(const std::string& key);

  bool boolean(const std::string& key, bool fallback);
  double number(const std::string& key, double fallback);
  double non_negative(const std::string& key, double fallback);
  double fraction(const std::string& key, double fallback);
  std::int64_t integer(const std::string& key, std::int64_t fallback, std::int64_t least);
  /// The position among `names`; the first is the default.
  std::size_t choice(const std::string& key, const Names& names);

  /// The arguments that were given, and not asked for so far.
  Names unasked() const;
  void finish() const;

 private:
  void require_named_arguments(const std::string& example) const;
  [[noreturn]] void refuse_argument(const Config& argument) const;

  std::string kind_;
  std::string name_;
  std::string place_;
  Config given_;
  Names asked_;
};

}  // namespace trainer
