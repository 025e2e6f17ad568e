#include "base/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace trainer {
namespace {

std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

}  // namespace

Arguments::Arguments(const Config& config, std::string kind)
    : kind_(std::move(kind)), place_(config.place()) {
  if (config.is_scalar()) {
    name_ = config.text;
    return;
  }
  if (!config.is_map() || config.items.size() != 1) {
    throw InputError(fmt::format("{}: this is not one {} with its arguments.", place_, kind_),
                     "Write Name, or Name: {argument: value}. Arguments on lines of their own are "
                     "indented further than the name.");
  }
  given_ = config.items.front();
  name_ = given_.key;
}

bool Arguments::is(std::string_view class_name) const {
  return letters_of(name_) == letters_of(class_name);
}

void Arguments::refuse_name(const Names& known) const {
  throw InputError(fmt::format("{}: unknown {} {}.", place_, kind_, in_quotes(name_)),
                   suggest(name_, known));
}

const Config* Arguments::find(const std::string& key) {
  if (std::ranges::count(asked_, key) == 0) asked_.push_back(key);
  return given_.find(key);
}

const Config& Arguments::require(const std::string& key) {
  if (const Config* value = find(key)) return *value;
  require_named_arguments(key);
  for (const Config& argument : given_.items) {
    const bool unknown = std::ranges::count(asked_, argument.key) == 0;
    if (unknown && nearest(argument.key, {key})) refuse_argument(argument);
  }
  throw InputError(fmt::format("{}: {} needs the argument '{}'.", place_, name_, key),
                   fmt::format("Write {}: {{{}: ...}}.", name_, key));
}

bool Arguments::boolean(const std::string& key, bool fallback) {
  const Config* value = find(key);
  return value ? value->boolean() : fallback;
}

double Arguments::number(const std::string& key, double fallback) {
  const Config* value = find(key);
  return value ? value->number() : fallback;
}

double Arguments::non_negative(const std::string& key, double fallback) {
  const Config* value = find(key);
  return value ? value->number(0) : fallback;
}

double Arguments::fraction(const std::string& key, double fallback) {
  const Config* value = find(key);
  return value ? value->fraction() : fallback;
}

std::int64_t Arguments::integer(const std::string& key, std::int64_t fallback, std::int64_t least) {
  const Config* value = find(key);
  return value ? value->integer(least) : fallback;
}

std::size_t Arguments::choice(const std::string& key, const Names& names) {
  const Config* value = find(key);
  return value ? value->choice(names) : 0;
}

void Arguments::require_named_arguments(const std::string& example) const {
  if (given_.is_map() || given_.is_null()) return;
  given_.refuse("followed by named arguments",
                fmt::format("Write {}: {{{}: {}}}.", name_, example,
                            given_.is_scalar() ? given_.text : "..."));
}

Names Arguments::unasked() const {
  Names keys;
  for (const Config& argument : given_.items) {
    if (std::ranges::count(asked_, argument.key) == 0) keys.push_back(argument.key);
  }
  return keys;
}

void Arguments::finish() const {
  require_named_arguments("argument");
  for (const Config& argument : given_.items) {
    if (std::ranges::count(asked_, argument.key) == 0) refuse_argument(argument);
  }
}

void Arguments::refuse_argument(const Config& argument) const {
  const bool lacks_space = argument.key.find(':') != std::string::npos;
  throw InputError(
      fmt::format("{}: {} has no argument {}.", argument.place(), name_, in_quotes(argument.key)),
      lacks_space ? "Put a space after the colon." : suggest(argument.key, asked_));
}

}  // namespace trainer
