#include "base/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/setting_error.h"

namespace trainer {

Config Config::scalar(std::string text) { return {.kind = Kind::scalar, .text = std::move(text)}; }
Config Config::exact(double number) { return scalar(fmt::format("{}", number)); }
Config Config::map() { return {.kind = Kind::map}; }
Config Config::list(std::vector<Config> items) {
  return {.kind = Kind::list, .items = std::move(items)};
}

const Config* Config::find(std::string_view name) const {
  if (!is_map()) return nullptr;
  const auto entry = std::ranges::find(items, name, &Config::key);
  return entry == items.end() || entry->is_null() ? nullptr : &*entry;
}

const Config& Config::at(std::string_view name) const {
  if (const Config* entry = find(name)) return *entry;
  throw InputError(fmt::format("{}: '{}' is missing.", place(), name), "Add it.");
}

void Config::set(const std::string& name, Config value) {
  value.key = name;
  const auto entry = std::ranges::find(items, name, &Config::key);
  if (entry == items.end()) {
    items.push_back(std::move(value));
  } else {
    *entry = std::move(value);
  }
}

const std::string& Config::string() const {
  if (!is_scalar() || text.empty()) refuse("a name or a path");
  return text;
}

bool Config::boolean() const {
  for (const char* word : {"true", "True", "TRUE", "yes", "Yes", "on"}) {
    if (text == word) return true;
  }
  for (const char* word : {"false", "False", "FALSE", "no", "No", "off"}) {
    if (text == word) return false;
  }
  refuse("true or false");
}

std::int64_t Config::integer(std::int64_t least, std::int64_t most) const {
  const auto value = parse_integer(text);
  if (value && *value >= least && *value <= most) return *value;
  if (most >= kLargestInteger && (!value || *value < least)) {
    refuse(fmt::format("a whole number, {} or more", least));
  }
  refuse(fmt::format("a whole number from {} to {}", least, with_commas(most)));
}

double Config::number(double least, double most) const {
  const auto value = parse_number(text);
  if (!value) refuse("a number", "Write it like 0.5, 1e-3 or 1/255.");
  if (*value < least) refuse(fmt::format("{:g} or more", least));
  if (*value > most) refuse(fmt::format("at most {:g}", most));
  return *value;
}

double Config::fraction() const {
  const double value = number();
  if (value < 0 || static_cast<float>(value) >= 1) {
    refuse("at least 0 and below 1", "Write it as a fraction: 0.2 for 20%.");
  }
  return value;
}

double Config::stored_number() const {
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) {
    refuse("a number");
  }
  return value;
}

std::size_t Config::choice(const Names& names) const {
  const auto name = std::ranges::find(names, text);
  if (name != names.end()) return static_cast<std::size_t>(name - names.begin());
  refuse("one of " + join(names), nearest(text, names) ? suggest(text, names) : "");
}

std::vector<Config> Config::elements() const { return is_list() ? items : std::vector{*this}; }

Names Config::names() const {
  if (!is_list()) return split(string(), ',');
  Names all;
  for (const Config& item : items) all.push_back(item.string());
  return all;
}

std::string Config::place() const { return origin.empty() ? "--" + key : origin; }

std::string Config::subject() const { return origin.empty() ? place() : origin + ": " + key; }

void Config::refuse(const std::string& expected, const std::string& remedy) const {
  std::string found = in_quotes(text);
  if (is_null()) found = "empty";
  if (is_list()) found = "a list of " + std::to_string(items.size());
  if (is_map()) found = "a map";
  throw SettingError(key, fmt::format("{} is {}, but it must be {}.", subject(), found, expected),
                     remedy.empty() ? "Correct the value." : remedy);
}

}  // namespace trainer
