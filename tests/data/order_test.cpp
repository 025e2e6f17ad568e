#include "data/splits/order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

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

TEST(Subset, BothSidesKeepTheOrderAndTogetherHoldEachSampleOnce) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 400; ++trial) {
    const auto total = static_cast<std::int64_t>(2 + random() % 100);
    const auto held = static_cast<std::int64_t>(1 + random() % (total - 1));
    const SplitRule rule = trial % 4 == 0 ? SplitRule::last : SplitRule::random;
    Indices kept = first(total - held, Subset(total, held, rule, trial, false));
    const Indices held_out = first(held, Subset(total, held, rule, trial, true));
    ASSERT_TRUE(std::ranges::is_sorted(kept) && std::ranges::is_sorted(held_out));
    ASSERT_TRUE(rule == SplitRule::random || held_out.front() == total - held);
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
