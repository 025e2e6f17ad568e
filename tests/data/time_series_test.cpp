#include <fmt/format.h>

#include <ctime>
#include <regex>

#include "data/splits/selection.h"
#include "formats/csv_times.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;

constexpr std::time_t kHour = 3600, kDay = 24 * kHour;
constexpr std::time_t kMonday = 1704067200;  // The first of January 2024.

std::string spelt(std::time_t time, const char* format = "%F") {
  std::tm fields{};
  gmtime_r(&time, &fields);
  std::string text(64, '\0');
  text.resize(std::strftime(text.data(), text.size(), format, &fields));
  return text;
}

/// In each table, 'v' rises by one from each row of a series to its next.
class TimeSeries : public SourceTest {
 public:
  TimeSeries() {
    options.inputs = options.targets = {"v"};
    options.window = 3;
  }

  static Names rows(int count, const std::function<std::string(int)>& cells) {
    Names lines;
    for (int i = 0; i < count; ++i) lines.push_back(fmt::format("{},{}", cells(i), i));
    return lines;
  }
  Source table(const std::string& header, const Names& lines) const {
    write("t.csv", header + "\n" + join(lines, "\n") + "\n");
    return open("t.csv");
  }
  std::string refusal(const std::string& header, const Names& lines) const {
    return refusal_of([&] { table(header, lines); });
  }

  /// The number of windows, all of which must be of rows that follow each other.
  static std::size_t windows_in(const Source& source) {
    const std::vector<float> x = values_of(source, "v"), y = values_of(source, "next v");
    for (std::size_t i = 0; i < x.size(); ++i) {
      EXPECT_EQ(x[i] + static_cast<float>(3 - i % 3), y[i / 3]);
    }
    return y.size();
  }

  /// Takes the first flag that the refusal offers.
  void follow_remedy(const std::string& header, const Names& lines) {
    const std::string message = refusal(header, lines);
    std::smatch flag;
    ASSERT_TRUE(std::regex_search(message, flag, std::regex("--([a-z-]+) '?([^ ']+)"))) << message;
    if (flag[1] == "series") options.table.series = split(flag[2].str(), ',');
    if (flag[1] == "time") options.table.time = split(flag[2].str(), ',');
    if (flag[1] == "time-format") options.table.time_format = flag[2];
  }
};

TEST_F(TimeSeries, DatesOfAnySpellingArePutInOrder) {
  for (const auto& [format, step] :
       std::vector<std::pair<const char*, std::time_t>>{{"%F", kDay},
                                                        {"%FT%T.250Z", kHour},
                                                        {"%F %T+05:30", 60},
                                                        {"%d/%m/%Y", kDay},
                                                        {"%m/%d/%Y %I:%M %p", 12 * kHour},
                                                        {"%d.%m.%Y %H:%M", kDay},
                                                        {"\"%B %e, %Y\"", kDay},
                                                        {"%d-%b-%Y", 7 * kDay},
                                                        {"\"%a, %d %b %Y %T GMT\"", kDay},
                                                        {"%G-W%V", 7 * kDay},
                                                        {"%Y%m%d", kDay},
                                                        {"%Y%m%d%H%M%S", kHour},
                                                        {"%s", 10},
                                                        {"%s000", kDay}}) {
    SCOPED_TRACE(format);
    Names lines = rows(40, [&, f = format, s = step](int i) { return spelt(kMonday + i * s, f); });
    EXPECT_EQ(windows_in(table("Date,v", lines)), 37);
    std::ranges::reverse(lines);
    EXPECT_EQ(windows_in(table("Date,v", lines)), 37);
    std::ranges::shuffle(lines, random);
    EXPECT_EQ(windows_in(table("Date,v", lines)), 37);
  }
}

TEST_F(TimeSeries, TimesMayBeYearsQuartersMonthsOrSeveralColumns) {
  const auto hourly = [](const char* format) {
    return [=](int i) { return spelt(kMonday - 20 * kHour + i * kHour, format); };
  };
  for (const auto& [header, cells] :
       std::vector<std::pair<std::string, std::function<std::string(int)>>>{
           {"Year", [](int i) { return std::to_string(1980 + i); }},
           {"when", [](int i) { return fmt::format("{}Q{}", 2000 + i / 4, 1 + i % 4); }},
           {"", [](int i) { return fmt::format("{}-{:02}", 2000 + i / 12, 1 + i % 12); }},
           {"month,year", [](int i) { return spelt(kMonday + 9 * kDay + i * 2629800L, "%b,%Y"); }},
           {"year,week",
            [](int i) { return fmt::format("{},{}", 2000 + (i + 30) / 52, 1 + (i + 30) % 52); }},
           {"year,month,day,hour", hourly("%Y,%m,%d,%H")},
           {"Time,Date", hourly("%R,%F")},
           {"Datum,Uhrzeit", hourly("%d.%m.%Y,%R")},
           {"date,hour", hourly("%F,%H")}}) {
    SCOPED_TRACE(header);
    Names lines = rows(40, cells);
    std::ranges::shuffle(lines, random);
    EXPECT_EQ(windows_in(table(header + ",v", lines)), 37);
  }
}

TEST_F(TimeSeries, ZonesCountAndTwoDigitYearsStayTogether) {
  EXPECT_EQ(parse_date("2024-01-01T02:30:00+02:30", "%Y/%m/%d"), kMonday);
  EXPECT_EQ(parse_date("31 Dec 2023 11:59:59.5 PM", "%d %b %Y"), kMonday - 0.5);
  EXPECT_EQ(parse_date("2023-02-29", "%Y-%m-%d"), std::nullopt);
  const Names lines = rows(40, [](int i) { return fmt::format("15-Jun-{}", 50 + i); });
  EXPECT_EQ(windows_in(table("date,v", lines)), 37);
}

TEST_F(TimeSeries, DayAndMonthAreSettledByTheOrderOrByTheUser) {
  // The first of each month, newest first.
  Names lines =
      rows(30, [](int i) { return fmt::format("01/{:02}/{}", 1 + i % 12, 2020 + i / 12); });
  std::ranges::reverse(lines);
  EXPECT_EQ(windows_in(table("date,v", lines)), 27);

  lines = rows(24, [](int i) { return fmt::format("{}/{}/2024", 1 + i % 12, 1 + i / 12); });
  EXPECT_EQ(windows_in(table("date,v", lines)), 18);
  std::ranges::shuffle(lines, random);
  follow_remedy("date,v", lines);
  EXPECT_EQ(windows_in(table("date,v", lines)), 18);
}

TEST_F(TimeSeries, ColumnsThatOnlySoundLikeTheTimeMoveNoRow) {
  EXPECT_EQ(windows_in(table("hour,v", rows(80, [](int i) { return std::to_string(i % 24); }))),
            77);
  const auto new_year = [](int i) { return spelt(kMonday + (340 + i) * kDay, "%m,%d"); };
  EXPECT_EQ(windows_in(table("month,day,v", rows(60, new_year))), 57);
  EXPECT_EQ(windows_in(table("time_left,v", rows(9, [](int i) { return std::to_string(9 - i); }))),
            6);

  Names lines = rows(20, [](int i) { return std::to_string(i); });
  std::ranges::reverse(lines);
  follow_remedy("day,v", lines);
  EXPECT_EQ(windows_in(table("day,v", lines)), 17);
}

TEST_F(TimeSeries, WindowsCrossWeekendsAndHolidaysButNoHole) {
  const auto trading_day = [](int i) {
    const int day = i + (i >= 22 ? 2 : 0);
    return spelt(kMonday + (day / 5 * 7 + day % 5) * kDay);
  };
  EXPECT_EQ(windows_in(table("date,v", rows(60, trading_day))), 57);
  const auto office_hour = [](int i) {
    return spelt(kMonday + i / 8 * kDay + (9 + i % 8) * kHour, "%F %R");
  };
  EXPECT_EQ(windows_in(table("date,v", rows(60, office_hour))), 57);
  const auto day_number = [](int i) { return std::to_string(i / 5 * 7 + i % 5); };
  EXPECT_EQ(windows_in(table("day,v", rows(20, day_number))), 17);
  const auto event = [](int i) { return spelt(kMonday + i * i * 100L, "%F %T"); };
  EXPECT_EQ(windows_in(table("date,v", rows(60, event))), 57);

  Names lines = rows(600, [](int i) { return spelt(kMonday + i * kHour, "%F %R"); });
  lines.erase(lines.begin() + 100, lines.begin() + 130);
  EXPECT_EQ(windows_in(table("date,v", lines)), 570 - 2 * 3);
  lines = rows(100, trading_day);
  lines.erase(lines.begin() + 30, lines.begin() + 60);
  EXPECT_EQ(windows_in(table("date,v", lines)), 70 - 2 * 3);
}

TEST_F(TimeSeries, RepeatedRowsAreLeftOutAndRivalsRefused) {
  Names lines = rows(30, [](int i) { return spelt(kMonday + i * kDay); });
  lines.push_back(lines[7]);
  EXPECT_EQ(windows_in(table("date,v", lines)), 27);
  lines.back() += "1";
  EXPECT_THAT(refusal("date,v", lines),
              AllOf(HasSubstr("t.csv:9 and t.csv:32"), HasSubstr("--time none")));
  options.table.time = {"none"};
  EXPECT_EQ(table("date,v", lines).arrays[0].shape[0], 28);
}

TEST_F(TimeSeries, AnHourThatTheClockTellsTwiceKeepsItsPlace) {
  const std::time_t midnight = kMonday + 300 * kDay;  // Sunday, the 27th of October.
  for (const std::time_t step : {kHour, kHour / 4}) {
    const auto local = [&](int i) {
      return spelt(midnight + i * step - (i * step >= 3 * kHour ? kHour : 0), "%F %R");
    };
    EXPECT_EQ(windows_in(table("time,v", rows(40, local))), 37);
  }
}

TEST_F(TimeSeries, ADateMayBeCoarserThanItsRowsUnlessItFalls) {
  Names lines = rows(40, [](int i) { return spelt(kMonday + i / 8 * kDay); });
  EXPECT_EQ(windows_in(table("date,v", lines)), 37);
  std::ranges::reverse(lines);
  EXPECT_THAT(refusal("date,v", lines), HasSubstr("oldest first"));
}

/// Of 20 days each. With dates, it takes two columns to tell them apart.
Names four_series(bool has_dates, bool alternate) {
  Names lines;
  for (int i = 0; i < 80; ++i) {
    const int series = alternate ? i % 4 : i / 20, day = alternate ? i / 4 : i % 20;
    lines.push_back(fmt::format("{},p{},{},{}", has_dates ? spelt(kMonday + day * kDay) : "0.5",
                                has_dates ? series / 2 : series, has_dates ? series % 2 : 0,
                                100 * series + day));
  }
  return lines;
}

TEST_F(TimeSeries, SeriesThatAlternateOrFollowEachOtherAreRefusedUntilNamed) {
  for (int trial = 0; trial < 12; ++trial) {
    SCOPED_TRACE(trial);
    const bool has_dates = trial < 6;
    const std::string header = has_dates ? "date,p,q,v" : (trial < 9 ? "w,shop,q,v" : "w,p,q,v");
    Names lines = four_series(has_dates, trial % 2 == 0);
    if (trial / 2 == 1) std::ranges::reverse(lines);
    if (trial / 2 == 2) std::ranges::shuffle(lines, random);
    options.table = {};
    follow_remedy(header, lines);
    EXPECT_EQ(windows_in(table(header, lines)), 4 * 17);
  }
}

TEST_F(TimeSeries, ASeriesWithoutItsNameOrWithASlipInItIsRefused) {
  options.table.series = {"shop"};
  Names lines = rows(9, [](int) { return "North"; });
  lines.back() = "north.,8";
  EXPECT_THAT(refusal("shop,v", lines), HasSubstr("'north.' at t.csv:10"));
  lines.back() = ",8";
  EXPECT_THAT(refusal("shop,v", lines), HasSubstr("empty at t.csv:10"));
}

TEST_F(TimeSeries, NumbersThatTakeTurnsAreSeriesUntilTheUserDeniesIt) {
  const Names lines = rows(30, [](int i) { return std::to_string(i % 3); });
  EXPECT_THAT(refusal("k,v", lines), HasSubstr("--series k"));
  options.table.series = {"none"};
  EXPECT_EQ(windows_in(table("k,v", lines)), 27);
}

TEST_F(TimeSeries, ACountThatStartsAgainBeginsASeries) {
  Names lines;
  for (int i = 0; i < 40; ++i) lines.push_back(fmt::format("{},{}", i % 20, i / 20 * 100 + i % 20));
  EXPECT_EQ(windows_in(table("step,v", lines)), 2 * 17);
}

TEST_F(TimeSeries, EachSeriesIsValidatedOnItsOwnEnd) {
  Names lines;
  for (int day = 0; day < 43; ++day) {
    lines.push_back(fmt::format("{},a,{}", day, day));
    if (day < 23) lines.push_back(fmt::format("{},b,{}", day, 100 + day));
  }
  options.table.series = {"SHOP"};
  const Source source = table("day,shop,v", lines);
  const std::vector<float> y = values_of(source, "next v");
  const auto targets_in = [&](const Selection& part) {
    std::vector<float> values;
    for (std::int64_t i = 0; i < part.size(); ++i) values.push_back(y[part[i]]);
    return values;
  };
  Selection kept(60);
  EXPECT_THAT(targets_in(kept.hold_out(source, {0.1})), ElementsAre(39, 40, 41, 42, 121, 122));
  EXPECT_THAT(targets_in(kept),
              AllOf(Contains(35), Not(Contains(36)), Contains(117), Not(Contains(118))));

  // As groups, they stay whole.
  options.table.series.clear();
  options.split_by = "shop";
  const Source grouped = table("day,shop,v", lines);
  EXPECT_EQ(windows_in(grouped), 60);
  EXPECT_EQ(Selection(60).hold_out(grouped, {0.3, SplitRule::last, 0, "shop"}).size(), 20);
}

TEST_F(TimeSeries, FilesAreSeriesIfTheyOverlapAndElseFollowEachOther) {
  const auto write_days = [&](const std::string& name, int first, int offset) {
    std::string text = "date,v\n";
    for (int day = first; day < first + 10; ++day) {
      text += fmt::format("{},{}\n", spelt(kMonday + day * kDay), day + offset);
    }
    write(name, text);
  };
  write_days("stations/a.csv", 0, 0);
  write_days("stations/b.csv", 2, 100);
  EXPECT_THAT(open("stations").series_starts, ElementsAre(7));
  write_days("parts/april.csv", 10, 0);
  write_days("parts/march.csv", 0, 0);
  const Source parts = open("parts");
  EXPECT_EQ(windows_in(parts), 14);
  EXPECT_EQ(values_of(parts, "next v").back(), 19);
  options.table.time = {"date"};
  EXPECT_EQ(windows_in(open("parts")), 17);
}

TEST_F(TimeSeries, ForecastsComeByTimeWithTheirKeysAndKeepTheirGaps) {
  options.target_count = 0;
  options.window = 2;
  options.table.series = {"shop"};
  const Source source =
      table("date,shop,v", {"2024-01-03,a,3", "2024-01-03,b,13", "2024-01-02,a,2",
                            "2024-01-02,b,12", "2024-01-01,a,1", "2024-01-01,b,"});
  EXPECT_THAT(source.key_names, ElementsAre("shop", "date"));
  EXPECT_THAT(source.keys_of(1), ElementsAre("b", "2024-01-02"));
  EXPECT_THAT(source.keys_of(2), ElementsAre("a", "2024-01-03"));
  EXPECT_THAT(source.incomplete, ElementsAre(1));
  EXPECT_EQ(source.name_of(3), "t.csv:3");

  options.table = {};
  options.window = 0;
  EXPECT_THAT(table("v", {"", "1", "", "NA", "4"}).incomplete, ElementsAre(0, 2, 3));
}

TEST_F(TimeSeries, SingleRowsWithATimeAreSplitByIt) {
  options.window = 0;
  options.inputs = {"x"};
  options.table.time = {"date"};
  const Source source = table("date,x,v", {"2024-01-03,0,3", "2024-01-01,0,1", "2024-01-02,0,2"});
  EXPECT_EQ(values_of(source, "v")[Selection(3).hold_out(source, {0.2})[0]], 3);
}

TEST_F(TimeSeries, WithoutAHorizonTheTargetIsOfTheLastRow) {
  options.inputs.clear();
  options.horizon = 0;
  const Source source = table("x,v", rows(4, [](int i) { return std::to_string(10 * i); }));
  EXPECT_THAT(values_of(source, "x"), ElementsAre(0, 10, 20, 10, 20, 30));
  EXPECT_THAT(values_of(source, "next v"), ElementsAre(2, 3));
}

}  // namespace
}  // namespace trainer::testing
