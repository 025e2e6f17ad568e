#include "formats/csv_numbers.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

namespace trainer {
namespace {

bool is_word(std::string_view cell, std::string_view lower_case) {
  return std::ranges::equal(cell, lower_case, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

std::optional<double> parse_plain(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

/// Such as 12,345,678: no zero in front, and three digits in each group but the first.
bool is_grouped(std::string_view whole, char group) {
  if (whole.starts_with('-')) whole.remove_prefix(1);
  if (whole.size() % 4 == 0 || whole[0] == '0') return false;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const bool between_groups = (whole.size() - i) % 4 == 0;
    if (between_groups ? whole[i] != group : whole[i] < '0' || whole[i] > '9') return false;
  }
  return true;
}

/// Some locales write a true minus sign, and group digits with spaces that do not break.
std::string in_ascii(std::string_view cell) {
  constexpr std::array<std::pair<std::string_view, char>, 3> kPlain{
      {{"\u2212", '-'}, {"\u00a0", ' '}, {"\u202f", ' '}}};
  std::string plain;
  while (!cell.empty()) {
    const auto* special =
        std::ranges::find_if(kPlain, [&](const auto& one) { return cell.starts_with(one.first); });
    plain += special == kPlain.end() ? cell[0] : special->second;
    cell.remove_prefix(special == kPlain.end() ? 1 : special->first.size());
  }
  return plain;
}

std::optional<double> parse_with(std::string_view cell, char mark) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  if (mark == '.') {
    if (const std::optional<double> number = parse_plain(cell)) return number;
  }
  if (is_word(cell, "true")) return 1;
  if (is_word(cell, "false")) return 0;
  std::string plain = in_ascii(cell);
  const char other_mark = mark == '.' ? ',' : '.';
  const char group = plain.find(' ') == std::string::npos ? other_mark : ' ';
  const std::size_t last_group = plain.rfind(group), mark_at = plain.find(mark);
  if (last_group != std::string::npos &&
      (last_group > mark_at || !is_grouped(plain.substr(0, mark_at), group))) {
    return std::nullopt;
  }
  if (group == ' ' && plain.find(other_mark) != std::string::npos) return std::nullopt;
  std::erase(plain, group);
  std::ranges::replace(plain, mark, '.');
  return parse_plain(plain);
}

}  // namespace

bool is_missing_cell(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kWords{"", "na", "n/a", "#n/a", "nan", "null", "?"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return is_word(cell, word); });
}

void NumberStyle::learn_from(std::string_view cell) {
  if (mark_ != 0 || cell.find_first_of(".,") == std::string_view::npos) return;
  const bool with_point = parse_with(cell, '.').has_value();
  if (with_point != parse_with(cell, ',').has_value()) mark_ = with_point ? '.' : ',';
}

std::optional<double> NumberStyle::parse(std::string_view cell) {
  learn_from(cell);
  if (mark_ != 0) return parse_with(cell, mark_);
  // Semicolons are what spreadsheets write where 1.234 is more than a thousand.
  if (cell.find_first_of(separator_ == ';' ? ".," : ",") != std::string_view::npos) {
    return std::nullopt;
  }
  const std::optional<double> number = parse_with(cell, '.');
  if (number && cell.find('.') != std::string_view::npos) mark_ = '.';
  return number;
}

bool NumberStyle::could_be_number(std::string_view cell) {
  return parse_with(cell, '.') || parse_with(cell, ',');
}

}  // namespace trainer
