#include "data/sources/tables/row_order.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "data/sources/tables/series.h"
#include "data/sources/tables/time_columns.h"
#include "data/sources/tables/time_steps.h"

namespace trainer {
namespace {

using Link = RowOrder::Link;

struct Trend {
  std::int64_t rises = 0, falls = 0;
};

Trend trend_of(std::span<const std::int32_t> rows, const std::vector<double>& times) {
  Trend trend;
  double last = NAN;
  for (const std::int32_t row : rows) {
    if (std::isnan(times[row])) continue;
    trend.rises += times[row] > last ? 1 : 0;
    trend.falls += times[row] < last ? 1 : 0;
    last = times[row];
  }
  return trend;
}

/// Whether numbers take the values of a unit such as the hour, or the day of the year.
bool go_round(const Times& times) {
  if (times.scale != Times::Scale::numbers) return true;
  double least = INFINITY, most = -INFINITY;
  for (const double time : times.values) {
    least = std::fmin(least, time);
    most = std::fmax(most, time);
  }
  constexpr std::array kCycles{7, 12, 24, 28, 29, 30, 31, 48, 52, 53, 96, 144, 288, 365, 366, 1440};
  const bool is_clock = (most >= 23 && most <= 24) || (most >= 2300 && most <= 2400) ||
                        (most >= 82800 && most <= 86400);
  return is_clock || std::ranges::count(kCycles, most - least + 1) > 0;
}

class RowSorter {
 public:
  RowSorter(const TableRows& rows, const ColumnChoice& choice, const SourceOptions& options)
      : rows_(rows),
        choice_(choice),
        options_(options),
        series_(known_series(rows, options)),
        times_(read_times(rows, series_, options)),
        is_stated_(!options.table.time.empty()) {}

  RowOrder arrange() {
    const bool are_files = choice_.series.empty() && rows_.group_column().empty();
    const bool are_one = are_files && !files_overlap(rows_, times_);
    if (are_one) std::ranges::fill(series_, 0);
    sort_by_series();
    if (has_times()) sort_by_time();
    if (options_.window > 0) {
      const bool has_ties = has_many_ties() && conflict_;
      require_series_named(rows_, choice_, series_, times_, has_ties, options_);
      if (has_times() && !times_.are_certain) doubt_times();
      if (has_times() && times_.are_certain) settle_ties();
    }
    link();
    order_.times = std::move(times_.values);
    return std::move(order_);
  }

 private:
  bool has_times() const { return !times_.values.empty(); }
  double time_of(std::int32_t row) const { return times_.values[row]; }
  bool is_reordered() const { return is_reversed_ || is_shuffled_; }
  bool has_many_ties() const { return ties_ >= 4 && 10 * ties_ >= rows_.size(); }
  std::string time_names() const { return join(choice_.time, ","); }
  std::string subject() const {
    return fmt::format("{} in {}", in_quotes(time_names()), rows_.path().string());
  }

  void sort_by_series() {
    order_.rows.resize(rows_.size());
    std::iota(order_.rows.begin(), order_.rows.end(), 0);
    if (std::ranges::is_sorted(series_)) return;
    std::ranges::stable_sort(order_.rows, {}, [&](std::int32_t row) { return series_[row]; });
  }

  void sort_by_time() {
    TimeSteps steps(times_.scale);
    std::vector<std::int32_t>& all = order_.rows;
    for (std::size_t first = 0, end = 0; first < all.size(); first = end) {
      while (end < all.size() && series_[all[end]] == series_[all[first]]) ++end;
      sort_one(std::span(all).subspan(first, end - first));
      for (std::size_t i = first + 1; i < end; ++i) {
        steps.add(time_of(all[i - 1]), time_of(all[i]));
        if (time_of(all[i - 1]) != time_of(all[i])) continue;
        ++ties_;
        if (!conflict_ && !rows_.are_equal(all[i - 1], all[i])) conflict_ = {all[i - 1], all[i]};
      }
    }
    rhythm_ = steps.rhythm();
  }

  void sort_one(std::span<std::int32_t> rows) {
    const Trend trend = trend_of(rows, times_.values);
    trend_ = {trend_.rises + trend.rises, trend_.falls + trend.falls};
    if (trend.falls > trend.rises) {
      std::ranges::reverse(rows);
      is_reversed_ = true;
    }
    if (times_.scale == Times::Scale::seconds) pass_clock_changes(rows, times_.values);
    if (trend_of(rows, times_.values).falls == 0) return;
    is_shuffled_ = true;
    // A row without a time has no place any more. It comes first, and link() sets it apart.
    for (const std::int32_t row : rows) {
      if (std::isnan(time_of(row))) times_.values[row] = -INFINITY;
    }
    std::ranges::stable_sort(rows, {}, [&](std::int32_t row) { return time_of(row); });
    for (const std::int32_t row : rows) {
      if (std::isinf(time_of(row))) times_.values[row] = NAN;
    }
  }

  /// A column such as 'day' or 'time' puts no rows in order unless the job names it.
  void doubt_times() {
    if (!is_reordered()) return;
    const bool mostly_rises = 3 * trend_.falls <= trend_.rises;
    const bool mostly_falls = 3 * trend_.rises <= trend_.falls;
    const bool is_input =
        std::ranges::count(options_.inputs, lower_case(time_names()), lower_case) > 0;
    if (mostly_falls && has_many_ties()) refuse_falling_ties();
    if (!mostly_rises && !has_many_ties() && (rhythm_.is_regular || !is_input)) refuse_disorder();
    sort_by_series();
    if (mostly_rises && !go_round(times_)) {
      // A count that starts again begins another series.
      RowNumbers restarts(rows_.size());
      for (std::int32_t row = 1; row < rows_.size(); ++row) {
        restarts[row] = restarts[row - 1] + (time_of(row) < time_of(row - 1) ? 1 : 0);
      }
      if (choice_.series.empty()) series_ = number_pairs(series_, restarts);
      sort_by_series();
    }
    times_ = {};
    is_reversed_ = is_shuffled_ = false;
  }

  void settle_ties() {
    if (is_shuffled_ && !is_stated_ && !rhythm_.is_regular &&
        !is_plain_name_of_time(choice_.time[0])) {
      refuse_disorder();
    }
    if (ties_ == 0) return;
    if (!conflict_ && (rhythm_.is_regular || is_shuffled_)) return drop_repeats();
    // Events may share a time, and a date may be coarser than its rows.
    if (has_many_ties() ? !is_reordered() : !rhythm_.is_regular) return;
    if (has_many_ties() && !is_shuffled_) refuse_falling_ties();
    if (!conflict_) return;
    throw InputError(
        fmt::format("{} and {} have the same {}, {}, but other values.",
                    rows_.place_of(conflict_->first), rows_.place_of(conflict_->second),
                    in_quotes(time_names()), in_quotes(rows_.time_columns()[0][conflict_->first])),
        std::string(
            "Keep one row for each time, or name the column that tells them apart in --series.") +
            (3 * trend_.rises > trend_.falls ? " With --time none, rows are taken as they come."
                                             : ""));
  }

  void drop_repeats() {
    std::vector<std::int32_t>& all = order_.rows;
    all.erase(std::unique(all.begin(), all.end(),
                          [&](std::int32_t first, std::int32_t second) {
                            return series_[first] == series_[second] &&
                                   time_of(first) == time_of(second);
                          }),
              all.end());
    order_.remarks.push_back(
        fmt::format("Left out {} that repeat another.", counted(ties_, "row")));
  }

  [[noreturn]] void refuse_disorder() const {
    throw InputError(
        fmt::format("{} seems to be the time, but it does not rise from row to row.", subject()),
        fmt::format("To put the rows in its order, pass --time {} (or the word none, to take "
                    "them as they come).",
                    shell_word(time_names())));
  }

  [[noreturn]] void refuse_falling_ties() const {
    throw InputError(
        fmt::format("{} falls, and does not tell the order of the rows that share it.", subject()),
        "Save the rows with the oldest first, or name all columns that make up the time in "
        "--time.");
  }

  Link link_between(std::int32_t before, std::int32_t row) const {
    if (series_[before] != series_[row]) return Link::series;
    const bool joins_files = has_times() && (is_stated_ || !choice_.series.empty());
    if (!joins_files && rows_.file_of(before) != rows_.file_of(row)) return Link::cut;
    for (const TextColumn& groups : rows_.group_column()) {
      if (groups[before] != groups[row]) return Link::cut;
    }
    if (!has_times()) return Link::next;
    const double step = time_of(row) - time_of(before);
    return step > rhythm_.longest_step || (is_shuffled_ && std::isnan(step)) ? Link::jump
                                                                             : Link::next;
  }

  void link() {
    const std::vector<std::int32_t>& all = order_.rows;
    for (std::size_t i = 0; i < all.size(); ++i) {
      order_.links.push_back(i == 0 ? Link::series : link_between(all[i - 1], all[i]));
    }
    if (is_reordered()) {
      order_.remarks.push_back(
          fmt::format("The rows were put in the order of {}.", in_quotes(time_names())));
    }
    const auto jumps = std::ranges::count(order_.links, Link::jump);
    if (jumps > 0 && options_.window > 0) {
      const auto first = std::ranges::find(order_.links, Link::jump) - order_.links.begin();
      order_.remarks.push_back(fmt::format("No window crosses the {} in time, the first at {}.",
                                           counted(jumps, "jump"), rows_.place_of(all[first])));
    }
  }

  const TableRows& rows_;
  const ColumnChoice& choice_;
  const SourceOptions& options_;
  RowNumbers series_;
  Times times_;
  bool is_stated_;
  RowOrder order_;

  Trend trend_;  ///< As the rows were written.
  bool is_reversed_ = false, is_shuffled_ = false;
  TimeSteps::Rhythm rhythm_;
  std::int64_t ties_ = 0;
  std::optional<std::pair<std::int32_t, std::int32_t>> conflict_;  ///< A tie with other values.
};

}  // namespace

RowOrder order_rows(const TableRows& rows, const ColumnChoice& choice,
                    const SourceOptions& options) {
  return RowSorter(rows, choice, options).arrange();
}

}  // namespace trainer
