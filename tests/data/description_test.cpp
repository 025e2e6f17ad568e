#include "data/description.h"

#include <cmath>

#include "data/gaps.h"
#include "data/transforms/augment.h"
#include "data/transforms/value_range.h"
#include "formats/yaml.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::IsNan;

Transforms parse_transforms(const std::string& text) {
  const Config list = parse_yaml(text, "job.yaml");
  return AugmentSetting::parse(&list).transforms;
}

std::vector<float> values_on(const Scratch& scratch) {
  std::vector<float> values(scratch.sample.size());
  scratch.sample.to_floats(values.data());
  return values;
}

TEST(Description, ComesBackFromItsSettings) {
  const Description saved{.kind = Description::Kind::padded_sequence,
                          .axes = "TC",
                          .range = Interval{-3, 0.1},
                          .padding = -1,
                          .has_gaps = true,
                          .scale = 1.0F / 255};
  const Config config = Descriptions{{saved}}.to_config();
  const Description read = Descriptions::from_config(&config).inputs.at(0);
  EXPECT_EQ(read.kind, saved.kind);
  EXPECT_EQ(read.axes, "TC");
  EXPECT_EQ(read.range.value_or(Interval{}).high, 0.1);
  EXPECT_EQ(read.padding, -1);
  EXPECT_TRUE(read.has_gaps);
  EXPECT_EQ(read.scale, saved.scale);
}

TEST(Description, AStepAtTheMeanIsNoPadding) {
  const Description description{.padding = 0, .mean = {2}, .deviation = {4}};
  std::vector<float> steps{6, 2, 0};
  description.prepare(steps, {3, 1});
  EXPECT_THAT(steps, ElementsAre(1, FloatNear(1e-6F, 1e-9F), 0));
}

TEST(Gaps, APhotographLacksOnlyWholePixelsAndAMaskNeverItsBackground) {
  Scratch scratch;
  const auto marked = [&](Content content) {
    const std::array<std::uint8_t, 4> bytes{0, 9, 0, 0};
    std::ranges::copy(bytes, scratch.sample.make_bytes({1, 2, 2}).begin());
    scratch.sample.missing = 0;
    mark_gaps(scratch, content, std::nullopt);
    return values_on(scratch);
  };
  EXPECT_THAT(marked(Content::images), ElementsAre(0, 9, IsNan(), IsNan()));
  EXPECT_THAT(marked(Content::masks), ElementsAre(0, 9, 0, 0));
}

TEST(ValueRange, ColoursChangeInProportionOnAnyScale) {
  const Transforms transforms =
      parse_transforms("[{RandomContrast: {factor: 0.5}}, {RandomBrightness: {factor: 0.2}}]");
  const auto changed = [&](float unit) {
    const Interval range{-unit, 3.0 * unit};
    Scratch scratch;
    std::ranges::copy(std::array{-unit, unit, 3 * unit},
                      scratch.sample.make_floats({1, 3, 1}).begin());
    augment(scratch, fit_value_ranges(transforms, {.range = range}, range, false), {.seed = 1},
            Subject::input);
    std::vector<float> values = values_on(scratch);
    for (float& value : values) value /= unit;
    return values;
  };
  EXPECT_LE(relative_error(changed(1000), changed(0.1F)), 1e-5);
  EXPECT_GT(relative_error(changed(1000), std::vector<float>{-1, 1, 3}), 1e-2);
}

TEST(Points, FollowASpotInTheImage) {
  const Transforms transforms = parse_transforms(
      "[RandomFlip, {RandomRotation: {factor: 0.5}}, {RandomZoom: {height_factor: 0.2, "
      "width_factor: 0.2}}, {RandomTranslation: {height_factor: 0.1, width_factor: 0.1, fill_mode: "
      "constant}}]");
  constexpr int kHeight = 41, kWidth = 50;
  for (std::int64_t sample = 0; sample < 20; ++sample) {
    Scratch scratch;
    std::span<float> pixels = scratch.sample.make_floats({kHeight, kWidth, 1});
    const auto column = [](std::size_t i) { return static_cast<float>(i % kWidth); };
    const auto row = [](std::size_t i) { return std::floor(static_cast<float>(i) / kWidth); };
    for (std::size_t i = 0; i < pixels.size(); ++i) {
      pixels[i] = std::exp(-std::pow(std::hypot(column(i) - 29, row(i) - 17), 2.0F) / 4);
    }
    augment(scratch, transforms, {.sample = sample}, Subject::input);
    pixels = scratch.sample.values<float>();
    float mass = 0, x = 0, y = 0;
    for (std::size_t i = 0; i < pixels.size(); ++i) {
      mass += pixels[i];
      x += pixels[i] * column(i);
      y += pixels[i] * row(i);
    }
    std::array<float, 2> point{29.5F / kWidth, 17.5F / kHeight};
    move_points(point, {kHeight, kWidth}, transforms, {.sample = sample});
    EXPECT_NEAR(point[0] * kWidth - 0.5, x / mass, 0.05);
    EXPECT_NEAR(point[1] * kHeight - 0.5, y / mass, 0.05);
  }
}

}  // namespace
}  // namespace trainer::testing
