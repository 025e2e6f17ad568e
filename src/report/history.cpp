#include "report/history.h"

#include <cmath>

namespace trainer {

History::History(const std::string& text, const Scores& columns) {
  for (const std::string& line : split(text, '\n')) {
    const Names cells = split(line, ',');
    if (cells.size() != columns.size() + 2 || !parse_integer(cells[0])) continue;
    Scores scores = columns;
    for (std::size_t c = 0; c < scores.size(); ++c) {
      scores[c].value = parse_number(cells[c + 1]).value_or(NAN);
    }
    rows.push_back({parse_integer(cells[0]).value_or(0), with_foreground(scores),
                    parse_number(cells.back()).value_or(NAN)});
  }
}

const History::Row& History::best(const Monitor& monitor) const {
  const std::vector<double> values = curve(monitor.name);
  if (values.empty()) return rows.back();
  std::size_t best = 0;
  for (std::size_t row = 1; row < values.size(); ++row) {
    const double gain =
        monitor.higher_is_better ? values[row] - values[best] : values[best] - values[row];
    if (std::isnan(values[best]) || gain > monitor.min_delta) best = row;
  }
  return rows[best];
}

std::vector<double> History::curve(std::string_view score) const {
  std::vector<double> values;
  for (const Row& row : rows) {
    if (const std::optional<double> value = find_score(row.scores, score)) values.push_back(*value);
  }
  return values;
}

}  // namespace trainer
