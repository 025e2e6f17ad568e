#include "report/settings_text.h"

#include <fmt/format.h>

namespace trainer {
namespace {

std::string entry_text(const Config& entry) {
  return entry.is_null() || (entry.is_map() && entry.items.empty())
             ? entry.key
             : entry.key + ": " + in_one_line(entry);
}

}  // namespace

std::string in_one_line(const Config& value) {
  if (value.is_scalar()) {
    // 1e-3 and 0.001 are one setting.
    const std::optional<double> number = parse_number(value.text);
    const bool is_plain =
        !number || parse_integer(value.text) || value.text.find('/') != std::string::npos;
    return is_plain ? value.text : fmt::format("{:.9g}", *number);
  }
  Names parts;
  for (const Config& item : value.items) {
    parts.push_back(value.is_map() ? entry_text(item) : in_one_line(item));
  }
  if (value.is_list()) return "[" + join(parts) + "]";
  const bool is_call = parts.size() == 1 && !value.items[0].is_scalar();
  return is_call ? parts[0] : "{" + join(parts) + "}";
}

Names parts_of(const Config& value) {
  if (value.is_scalar()) return {in_one_line(value)};
  if (const Config* layers = value.find("layers")) return parts_of(*layers);
  Names parts;
  const bool is_call = value.is_map() && value.items.size() == 1 && value.items[0].is_map();
  if (is_call) parts.push_back(value.items[0].key);
  for (const Config& item : is_call ? value.items[0].items : value.items) {
    parts.push_back(value.is_map() ? entry_text(item) : in_one_line(item));
  }
  return parts;
}

}  // namespace trainer
