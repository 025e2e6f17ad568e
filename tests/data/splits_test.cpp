// Shared samples are found, honest repeats are not taken for them, and a split is carried on.

#include <numeric>
#include <random>
#include <set>

#include "data/sources/digest.h"
#include "data/splits/carried_split.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

/// Samples that are nothing but their digests.
struct Numbered {
  Numbered(std::vector<std::uint64_t> all, const std::string& name) : digests(std::move(all)) {
    source.path = name;
    for (const std::uint64_t digest : digests) {
      source.groups.push_back(static_cast<int>(digest % 37));
    }
    data = {.source = &source,
            .source_size = std::ssize(digests),
            .selection = Selection(std::ssize(digests)),
            .fingerprint = name + ".",
            .identify = [this](std::int64_t index, Scratch&) { return Identity{digests[index]}; }};
  }
  Census census() const { return Census::quick(data, data.selection); }

  std::vector<std::uint64_t> digests;
  Source source;
  Population data;
};

std::vector<std::uint64_t> counting(std::uint64_t first, std::size_t count) {
  std::vector<std::uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

TEST(SharedSamples, RepeatsThatChanceExplainsAreNoCopies) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const std::uint64_t values = std::uint64_t{2} << trial % 10;
    const auto draw = [&](std::size_t count) {
      std::vector<std::uint64_t> numbers(count);
      for (std::uint64_t& number : numbers) number = 1 + random() % values;
      return numbers;
    };
    const Numbered training(draw(100 + random() % 400), "a"),
        validation(draw(20 + random() % 100), "b");
    const Census census = training.census();
    EXPECT_EQ(Copies(census.digests(), 1, validation.census()).fraction, 0) << trial;
    EXPECT_EQ(Copies(census.digests(), 1, census).fraction, 1);
  }
}

TEST(SharedSamples, AQuickLookAtLargeDataEstimatesTheirFraction) {
  Numbered training(counting(1, 20'000), "a"), validation(counting(18'001, 4'000), "b");
  training.data.most_identified = validation.data.most_identified = 2'000;
  const Census census = training.census();
  EXPECT_EQ(census.coverage, 0.1);
  EXPECT_NEAR(Copies(census.digests(), census.coverage, validation.census()).fraction, 0.5, 0.15);
}

TEST(SharedSamples, FilesThatDifferOnlyBesideABlankMiddleDiffer) {
  const Workspace workspace;
  std::string contents(100'000, '\0');
  const std::uint64_t blank = digest_of_contents(contents);
  contents[20'000] = 1;
  EXPECT_NE(digest_of_contents(contents), blank);
  EXPECT_EQ(digest_of_file(workspace.write("a", contents)), digest_of_contents(contents));
}

/// Each run's data has lost and gained samples, is in a new order, and is split another way.
TEST(CarriedSplit, NoRunOfAChainValidatesOnWhatAnEarlierOneTrainedOn) {
  std::mt19937 random(2);
  for (int chain = 0; chain < 12; ++chain) {
    Exposures exposures;
    std::set<std::uint64_t> trained;
    std::vector<std::uint64_t> digests = counting(1, 400);
    for (std::uint64_t run = 1; run <= 4; ++run) {
      Numbered now(digests, "data" + std::to_string(run));
      if (chain % 3 == 2) now.data.most_identified = 150;
      const Selection::Split split{0.2 + 0.1 * static_cast<double>(random() % 3), SplitRule::random,
                                   random(), chain % 3 == 1 ? "group" : ""};
      Division division = Division::draw(now.data.selection, now.source, split);
      if (const auto flags = carry_split(now.data, division, split, exposures, "last.h5")) {
        division = Division::of(now.data.selection, now.source, *flags);
      }
      ASSERT_GT(division.validation.size(), 0);
      ASSERT_EQ(division.training.size() + division.validation.size(), std::ssize(digests));
      for (std::int64_t i = 0; i < division.training.size(); ++i) {
        trained.insert(digests[division.training[i]]);
      }
      for (std::int64_t i = 0; i < division.validation.size(); ++i) {
        ASSERT_FALSE(trained.contains(digests[division.validation[i]])) << chain << " " << run;
      }
      add_exposure(exposures, Exposure::of(now.data, Census::quick(now.data, division.training),
                                           division.validation));
      exposures = parse_exposures(to_text(exposures), "last.h5");

      std::shuffle(digests.begin(), digests.end(), random);
      std::ranges::copy(counting(1000 * run, random() % 100), digests.begin());
    }
  }
}

TEST(CarriedSplit, ALongerEndOfASeriesStaysClearOfTheTrainedRows) {
  Numbered series(counting(1, 100), "series");
  series.source.rows_of = [](std::int64_t index) { return RowSpan{index, index + 5}; };
  const Division first = Division::draw(series.data.selection, series.source, {0.2});
  const Exposures exposures{
      Exposure::of(series.data, Census::quick(series.data, first.training), first.validation)};
  const Division drawn = Division::draw(series.data.selection, series.source, {0.5});
  const Division next = Division::of(series.data.selection, series.source,
                                     carry_split(series.data, drawn, {0.5}, exposures, "").value());
  EXPECT_EQ(next.validation[0], 80);
  EXPECT_EQ(next.validation.size(), 20);
  EXPECT_EQ(next.training.size(), 75);
}

TEST(CarriedSplit, ADamagedRecordIsRefused) {
  EXPECT_THAT(refusal_of([] { parse_exposures("5-ab 1 0.2 0 99999999999 :f 1 : :", "last.h5"); }),
              HasSubstr("last.h5 is damaged"));
}

}  // namespace
}  // namespace trainer::testing
