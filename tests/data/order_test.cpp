#include "data/splits/order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "data/loader/class_balance.h"

namespace trainer {
namespace {

using Indices = std::vector<std::int64_t>;

template <class Sequence>
Indices first(std::int64_t count, const Sequence& sequence) {
  Indices indices(count);
  for (std::int64_t i = 0; i < count; ++i) indices[i] = sequence[i];
  return indices;
}

bool is_each_once(Indices indices) {
  std::ranges::sort(indices);
  return indices == first(std::ssize(indices), SampleOrder::sequential());
}

TEST(SampleOrder, IsAPermutationOfAnySize) {
  std::mt19937 random(1);
  for (const std::int64_t size : {1, 2, 3, 9, 17, 63, 64, 65, 255, 256, 257, 1000, 4097}) {
    EXPECT_TRUE(is_each_once(first(size, SampleOrder::shuffled(size, random(), 3)))) << size;
  }
}

TEST(SampleOrder, IsNewForEachEpochAndSeedAndFavoursNoPlace) {
  constexpr std::int64_t kSize = 20;
  std::set<Indices> orders;
  std::vector<int> visits(kSize * kSize);
  for (int i = 0; i < 2000; ++i) {
    const Indices order = first(kSize, SampleOrder::shuffled(kSize, i / 100, i % 100));
    orders.insert(order);
    for (std::int64_t place = 0; place < kSize; ++place) ++visits[place * kSize + order[place]];
  }
  EXPECT_EQ(orders.size(), 2000U);
  EXPECT_GT(std::ranges::min(visits), 60);
  EXPECT_LT(std::ranges::max(visits), 140);
}

TEST(Folds, DifferInSizeByOneAtMostAndAtRandomShareEachStretch) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const auto count = static_cast<std::int64_t>(2 + random() % 9);
    const auto total = static_cast<std::int64_t>(count + random() % 100);
    const auto rule = static_cast<SplitRule>(trial % 3);
    Indices sizes(count);
    for (std::int64_t position = 0; position < total; ++position) {
      ++sizes.at(fold_of(position, total, count, rule));
      if (rule == SplitRule::last && position + 1 < total) continue;
      ASSERT_LE(std::ranges::max(sizes) - std::ranges::min(sizes), 1) << count << " of " << total;
    }
  }
}

TEST(ClassBalance, DrawsClassesEquallyAndEachSampleBeforeAnyAgain) {
  std::mt19937 random(4);
  for (unsigned trial = 0; trial < 50; ++trial) {
    std::vector<std::int32_t> labels{0, 2, 7};
    for (unsigned more = random() % 60; more > 0; --more) {
      labels.push_back(std::array{0, 0, 0, 2, -1}[random() % 5]);
    }
    const ClassBalance balance(labels);
    std::map<int, std::map<std::int64_t, int>> visits;
    for (std::int64_t sample = 0; sample < std::ssize(labels); ++sample) {
      visits[labels[sample]][sample] = 0;
    }
    for (std::int64_t place = 0; place < 120; ++place) {
      const std::int64_t sample = balance.draw(trial, place);
      ++visits[labels[sample]][sample];
    }
    for (const auto& [label, members] : visits) {
      int total = 0;
      for (const auto& [sample, count] : members) {
        total += count;
        EXPECT_LE(std::abs(count - members.begin()->second), 1);
      }
      EXPECT_EQ(total, label < 0 ? 0 : 40);
    }
  }
}

TEST(Subset, BothSidesKeepTheOrderAndTogetherHoldEachSampleOnce) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 400; ++trial) {
    const auto total = static_cast<std::int64_t>(2 + random() % 100);
    const auto held = static_cast<std::int64_t>(1 + random() % (total - 1));
    const SplitRule rule = static_cast<SplitRule>(trial % 3);
    Indices kept = first(total - held, Subset(total, held, rule, trial, false));
    const Indices held_out = first(held, Subset(total, held, rule, trial, true));
    ASSERT_TRUE(std::ranges::is_sorted(kept) && std::ranges::is_sorted(held_out));
    ASSERT_TRUE(rule != SplitRule::last || held_out.front() == total - held);
    kept.insert(kept.end(), held_out.begin(), held_out.end());
    ASSERT_TRUE(is_each_once(kept)) << held << " of " << total;
  }
}

TEST(Subset, DataSortedByClassKeepsEveryClassAndTheSeedMatters) {
  const Indices held_out = first(50, Subset(1000, 50, SplitRule::random, 0, true));
  std::vector<int> by_class(10);
  for (const std::int64_t index : held_out) ++by_class[index / 100];
  EXPECT_EQ(by_class, std::vector<int>(10, 5));
  EXPECT_NE(held_out, first(50, Subset(1000, 50, SplitRule::random, 1, true)));
}

}  // namespace
}  // namespace trainer
