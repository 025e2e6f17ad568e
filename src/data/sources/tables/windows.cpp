#include "data/sources/tables/windows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace trainer {

Windows::Windows(TableRows rows, const ColumnChoice& choice, const SourceOptions& options)
    : rows_(std::move(rows)),
      input_rows_(std::max<std::int64_t>(options.window, 1)),
      count_(rows_.size()) {
  const bool predicts = options.target_count == 0;
  length_ = input_rows_ + (options.window > 0 && !predicts ? options.horizon : 0);
  const bool has_order = !choice.series.empty() || !choice.time.empty();
  is_in_time_ = rows_.size() > 0 && (options.window > 0 || (has_order && !predicts));
  if (!is_in_time_) {
    for (std::int64_t row = 0; row < count_; ++row) {
      if (!rows_.is_complete(row)) incomplete.push_back(row);
    }
    return;
  }
  RowOrder order = order_rows(rows_, choice, options);
  remarks = order.remarks;
  has_jumps = std::ranges::count(order.links, RowOrder::Link::jump) > 0;
  find_starts(order, predicts);
  if (predicts && !choice.series.empty() && !order.times.empty()) interleave(order);
  if (std::ssize(order.rows) != rows_.size() || !std::ranges::is_sorted(order.rows)) {
    sorted_ = rows_.store().select(order.rows);
    order_ = std::move(order.rows);
  }
}

void Windows::find_starts(const RowOrder& order, bool keeps_incomplete) {
  // The first positions from which the rows up to here are of one stretch, and have no gap.
  std::int64_t stretch = 0, whole = 0, too_short = 0;
  bool is_new_series = true;
  for (std::int64_t position = 0; position < std::ssize(order.rows); ++position) {
    const RowOrder::Link link = order.links[position];
    if (link == RowOrder::Link::series) ++too_short;
    is_new_series = is_new_series || link == RowOrder::Link::series;
    if (link >= RowOrder::Link::cut) stretch = position;
    if (link != RowOrder::Link::next) whole = position;
    if (!rows_.is_complete(order.rows[position])) whole = position + 1;
    const std::int64_t first = position + 1 - length_;
    if (first < (keeps_incomplete ? stretch : whole)) continue;
    if (first < whole) incomplete.push_back(std::ssize(starts_));
    if (is_new_series && !starts_.empty()) series_starts.push_back(std::ssize(starts_));
    if (is_new_series) --too_short;
    is_new_series = false;
    starts_.push_back(static_cast<std::int32_t>(first));
  }
  count_ = std::ssize(starts_);
  if (!rows_.series_columns().empty() && too_short > 0) {
    remarks.push_back(fmt::format("Left out {} series without {} rows in a row.",
                                  with_commas(too_short), length_));
  }
}

/// Puts the windows of all series in the order of time.
void Windows::interleave(const RowOrder& order) {
  std::vector<std::pair<double, std::int64_t>> moments;
  for (std::int64_t index = 0; index < count_; ++index) {
    const double time = order.times[order.rows[starts_[index] + input_rows_ - 1]];
    const double last = index > 0 ? moments.back().first : -INFINITY;
    moments.emplace_back(std::isnan(time) ? last : time, index);
  }
  std::ranges::sort(moments);
  const std::vector<std::int32_t> starts = std::exchange(starts_, {});
  const std::vector<std::int64_t> lacking = std::exchange(incomplete, {});
  for (const auto& [time, index] : moments) {
    if (std::ranges::binary_search(lacking, index)) incomplete.push_back(std::ssize(starts_));
    starts_.push_back(starts[index]);
  }
  series_starts.clear();
}

std::int64_t Windows::named_row(std::int64_t index) const {
  const std::int64_t position = first_position(index) + input_rows_ - 1;
  return order_.empty() ? position : order_[position];
}

}  // namespace trainer
