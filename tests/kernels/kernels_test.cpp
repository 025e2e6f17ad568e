#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "device/cpu/cpu_device.h"
#include "kernels/launcher.h"

namespace trainer::kernels {
namespace {

std::vector<std::uint32_t> words_of(const Words& words) { return {words.word, words.word + 4}; }

TEST(Philox, GivesItsAuthorsKnownAnswers) {
  EXPECT_EQ(words_of(philox(0, {})),
            (std::vector{0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U}));
  EXPECT_EQ(
      words_of(philox(0x299f31d0a4093822, {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}})),
      (std::vector{0xd16cfe09U, 0x94fdccebU, 0x5001e420U, 0x24126ea1U}));
}

TEST(Math, AgreesWithTheCLibrary) {
  for (int i = -8000; i <= 8000; ++i) {
    const float x = static_cast<float>(i) / 100;
    EXPECT_NEAR(exponential(x) / std::exp(static_cast<double>(x)), 1, 3e-7) << x;
    const float small = x / 20;
    EXPECT_NEAR(hyperbolic_tangent(small), std::tanh(small), 1e-6 * std::abs(std::tanh(small)))
        << small;
  }
  EXPECT_TRUE(std::isnan(exponential(NAN)));
  EXPECT_EQ(sigmoid(1e30F), 1);
  EXPECT_EQ(hyperbolic_tangent(-INFINITY), -1);
}

TEST(Math, DivisorDividesExactly) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const int divisor = std::max(1, static_cast<int>(random() >> (1 + random() % 31)));
    for (const int n : {0, divisor - 1, divisor, static_cast<int>(random() >> 1U), INT32_MAX}) {
      ASSERT_EQ(Divisor(divisor).divide(n), n / divisor) << n << " / " << divisor;
    }
  }
}

TEST(NarrowFloats, RoundToNearestAndTiesToEven) {
  const auto expect_rounding = [](auto narrow, auto widen, std::uint16_t largest) {
    for (std::uint16_t bits = 0x400; bits < largest; ++bits) {
      const auto next = static_cast<std::uint16_t>(bits + 1);
      const float middle = widen(bits) / 2 + widen(next) / 2;
      ASSERT_EQ(narrow(widen(bits)), bits);
      ASSERT_EQ(narrow(middle), bits % 2 == 0 ? bits : next);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), next);
    }
    EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
  };
  expect_rounding(to_f16, from_f16, 0x7bff);
  expect_rounding(to_bf16, from_bf16, 0x7f7f);
  EXPECT_EQ(to_f16(-2), 0xc000);
  EXPECT_EQ(from_f16(0x7bff), 65504);
  EXPECT_EQ(from_f16(to_f16(0x1p-24F)), 0x1p-24F);
  EXPECT_EQ(from_f16(to_f16(65520)), INFINITY);
}

TEST(NarrowFloats, WholeVectorsConvertAsSingleValuesDo) {
  constexpr int kCount = 4096 + 7;
  std::mt19937 random(5);
  std::vector<float> wide{NAN, INFINITY, -0.0F, 1 + 0x1p-8F, 1 + 0x3p-8F, 3.4e38F, 1e-40F};
  while (wide.size() < kCount) {
    wide.push_back(same_bits<float>(static_cast<std::uint32_t>(random())));
  }
  std::vector<std::uint16_t> narrow(kCount);
  std::vector<float> back(kCount);
  const auto cpu = open_cpu_device({});
  const auto convert = [&](Values from, Values to) {
    cpu->launcher().copy_all({copy_of_columns({1, kCount}, {from, kCount}, {to, kCount})});
  };
  convert({wide.data()}, {narrow.data(), DataType::bf16});
  convert({narrow.data(), DataType::bf16}, {back.data()});
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(narrow[i], to_bf16(wide[i])) << wide[i];
    ASSERT_EQ(same_bits<std::uint32_t>(back[i]), std::uint32_t{narrow[i]} << 16U) << wide[i];
  }
}

TEST(Dropout, DrawsDependOnSeedStepOperationAndPositionOnly) {
  constexpr int kWidth = 203;
  const auto cpu = open_cpu_device({});
  const auto masks = [&](StepInput input, std::uint32_t stream, int samples) {
    std::vector<float> values(static_cast<std::size_t>(samples) * kWidth, 1);
    cpu->launcher().map({samples, kWidth},
                        Dropout{&input, {values.data()}, {values.data()}, 0.25F, stream});
    return values;
  };
  const std::set<std::vector<float>> distinct{
      masks({}, 16, 1), masks({.seed = 1}, 16, 1), masks({.step = 1}, 16, 1),
      masks({.first_position = 1}, 16, 1), masks({}, 17, 1)};
  EXPECT_EQ(distinct.size(), 5U);

  const std::vector<float> batch = masks({}, 16, 200);
  EXPECT_EQ(masks({.first_position = 199}, 16, 1),
            std::vector<float>(batch.end() - kWidth, batch.end()));
  const auto dropped = std::ranges::count(batch, 0.0F);
  EXPECT_NEAR(static_cast<double>(dropped) / static_cast<double>(batch.size()), 0.25, 0.01);
  EXPECT_EQ(std::ranges::count(batch, 1 / 0.75F), std::ssize(batch) - dropped);
}

TEST(BatchNorm, ALargeMeanDoesNotCancelTheVariance) {
  std::vector<float> x(1000, 10000);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += i % 2 == 0 ? 0.125F : -0.125F;
  std::vector<double> moments(2);
  float mean = 0;
  float variance = 0;
  open_cpu_device({})->launcher().sum({1000, 1}, Moments{{x.data()}, moments.data(), {1000, 1}});
  MeanAndVariance{{}, moments.data(), {&mean}, {&variance}, 1, 1000}.run(0);
  EXPECT_EQ(mean, 10000);
  EXPECT_NEAR(variance, 0.125 * 0.125, 1e-6);
}

TEST(Loss, IsExactWhereProbabilitiesSaturate) {
  std::vector<float> logits{-500, 500};
  std::vector<float> targets{1, 0};
  const Predictions rows{{logits.data()}, {targets.data()}, 2};
  const auto loss = [&](LossKind kind) {
    float sum = 0;
    float count = 0;
    open_cpu_device({})->launcher().sum({1, 2}, LossSum{{}, rows, kind, {}, {&sum}, {&count}});
    return sum;
  };
  EXPECT_EQ(loss(LossKind::categorical_crossentropy), 1000);
  EXPECT_EQ(loss(LossKind::binary_crossentropy), 500);
}

class Gating : public ::testing::Test {
 public:
  StepStatus step(float loss, float gradient, bool scales_loss = true) {
    std::vector<float> totals{0, 0, loss};
    StepStatus status{};
    FiniteCheck{&state, &status, {{totals.data()}, 3}, {{&gradient}, 1}, {{}, 0}, {scales_loss}}
        .run();
    return status;
  }
  StepState state{.loss_scale = 4};
};

TEST_F(Gating, AnOverflowHalvesTheScaleUntilNoneCanHelp) {
  EXPECT_EQ(step(1, INFINITY), StepStatus::skipped);
  EXPECT_EQ(state.loss_scale, 2);
  EXPECT_EQ(step(1, NAN), StepStatus::skipped);
  EXPECT_EQ(step(1, NAN), StepStatus::not_finite);
  EXPECT_EQ(step(1, 1), StepStatus::not_finite);
  EXPECT_EQ(state.updates, 0);
}

TEST_F(Gating, TheScaleGrowsAfterEnoughGoodSteps) {
  for (int i = 0; i < FiniteCheck::kGrowthInterval; ++i) ASSERT_EQ(step(1, 1), StepStatus::applied);
  EXPECT_EQ(state.loss_scale, 8);
  EXPECT_EQ(state.unscale, 0.25);
}

TEST_F(Gating, NoScaleAbsorbsABadLoss) { EXPECT_EQ(step(NAN, 1), StepStatus::not_finite); }
TEST_F(Gating, OnlyFp16Skips) { EXPECT_EQ(step(1, NAN, false), StepStatus::not_finite); }

}  // namespace
}  // namespace trainer::kernels
