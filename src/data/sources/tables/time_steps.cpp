#include "data/sources/tables/time_steps.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "formats/csv_times.h"

namespace trainer {
namespace {

/// In the small hours of a weekend in autumn, on either half of the globe.
bool could_end_summer_time(double time) {
  using namespace std::chrono;
  const double whole_days = std::floor(time / kSecondsPerDay);
  const sys_days day{days(static_cast<int>(whole_days))};
  const auto month = static_cast<unsigned>(year_month_day(day).month());
  return weekday(day) == Sunday && time - whole_days * kSecondsPerDay < 4 * kSecondsPerHour &&
         (month == 3 || month == 4 || (month >= 9 && month <= 11));
}

}  // namespace

void TimeSteps::add(double earlier, double later) {
  if (!(later > earlier)) return;
  steps_.push_back(later - earlier);
  if (std::floor(later / kSecondsPerDay) > std::floor(earlier / kSecondsPerDay)) {
    overnight_.push_back(later - earlier);
  }
}

TimeSteps::Rhythm TimeSteps::rhythm() const {
  if (steps_.empty() || scale_ == Times::Scale::ranks) return {!steps_.empty(), INFINITY};
  std::vector<double> sorted = steps_;
  const auto middle = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, middle);
  const double usual = *middle, missed = 1.5 * usual;
  // Months differ by a tenth.
  const auto alike = std::ranges::count_if(
      steps_, [&](double step) { return std::abs(step - usual) <= 0.12 * usual; });
  if (10 * alike < 7 * std::ssize(steps_)) return {false, INFINITY};

  // Steps that are often skipped belong to the series.
  const auto jumps = std::ranges::count_if(steps_, [&](double step) { return step > missed; });
  const bool are_rare = jumps <= std::max<std::int64_t>(4, std::ssize(steps_) / 12);
  const double longest = are_rare ? missed : 15 * usual;
  if (scale_ == Times::Scale::numbers) {
    const bool are_weekends = jumps > 1 && 6 * jumps > std::ssize(steps_) - 6;
    return {true, are_weekends ? 15 * usual : longest};
  }
  constexpr double kLongestHoliday = 14 * kSecondsPerDay;
  const auto closures = std::ranges::count_if(overnight_, [&](double step) {
    return step > std::max(missed, 6 * kSecondsPerHour) && step <= kLongestHoliday;
  });
  const double span =
      std::transform_reduce(steps_.begin(), steps_.end(), 0.0, std::plus{},
                            [&](double step) { return step > kLongestHoliday ? 0 : step; });
  const bool closes_weekly = usual < 2 * kSecondsPerDay && closures > 0 &&
                             static_cast<double>(closures + 1) > span / (10 * kSecondsPerDay);
  return {true, closes_weekly ? kLongestHoliday : longest};
}

void pass_clock_changes(std::span<const std::int32_t> rows, std::vector<double>& times) {
  double before = NAN, last = NAN, last_change = -INFINITY, shift = 0;
  for (const std::int32_t row : rows) {
    const double time = times[row], step = last - before;
    const bool falls_back = step > 0 && step <= kSecondsPerHour &&
                            std::abs(time + kSecondsPerHour - last - step) < step / 2 &&
                            time > last_change + kSecondsPerDay && could_end_summer_time(time);
    if (falls_back) {
      shift += kSecondsPerHour;
      last_change = time;
    }
    times[row] += shift;
    before = last;
    last = time;
  }
}

}  // namespace trainer
