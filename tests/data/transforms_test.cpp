#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "data/loader/tiles.h"
#include "data/shapes.h"
#include "data/transforms/augment.h"
#include "formats/yaml.h"
#include "support/crop.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

Transforms transforms_of(const std::string& yaml) {
  const Config list = parse_yaml(yaml, "augment");
  return AugmentSetting::parse(&list).transforms;
}

/// Each value is its own position.
Scratch counting(const Shape& shape) {
  Scratch scratch;
  const std::span<float> values = scratch.sample.make_floats(shape);
  std::iota(values.begin(), values.end(), 0.0F);
  return scratch;
}

std::vector<float> values_of(const Sample& sample) {
  std::vector<float> values(sample.size());
  sample.to_floats(values.data());
  return values;
}

std::vector<float> augmented(const Shape& shape, const std::string& yaml, const Draws& draws = {},
                             Subject subject = Subject::input) {
  Scratch scratch = counting(shape);
  augment(scratch, transforms_of(yaml), draws, subject);
  return values_of(scratch.sample);
}

/// tests/data/generate_transforms.py records what Keras and Pillow make of one image.
TEST(Transforms, AgreeWithKerasAndPillow) {
  const Config recorded = read_yaml(source_file("tests/data/transforms.json"));
  const auto numbers = [](const Config& list) {
    std::vector<float> values;
    for (const Config& item : list.items) values.push_back(static_cast<float>(item.number()));
    return values;
  };
  ASSERT_GT(recorded.at("cases").items.size(), 10U);
  for (const Config& one : recorded.at("cases").items) {
    Scratch scratch;
    std::ranges::copy(numbers(recorded.at("image")), scratch.sample.make_floats({6, 7, 3}).begin());
    const AugmentSetting setting = AugmentSetting::parse(&one.at("transform"));
    if (setting.resizing) resize(scratch, setting.resizing->size, setting.resizing->filter);
    augment(scratch, setting.transforms, {}, Subject::input);
    EXPECT_THAT(values_of(scratch.sample), Pointwise(FloatNear(0.02), numbers(one.at("result"))))
        << to_yaml(one.at("transform"));
  }
}

TEST(Transforms, AMaskMovesWithItsImageAndGainsNoLabel) {
  const std::string moves =
      "{RandomCrop: {height: 9, width: 8}}, {RandomFlip: {mode: horizontal}}, "
      "{RandomRotation: {factor: 0.3, interpolation: HOW}}, "
      "{RandomElasticTransform: {interpolation: HOW}}, {RandomShear: {x_factor: 0.3, probability: "
      "0.5, interpolation: HOW}}, "
      "{RandomZoom: {height_factor: 0.3, interpolation: HOW}}, "
      "{RandomTranslation: {height_factor: 0.2, width_factor: 0.2, interpolation: HOW}}";
  const auto list = [&](const std::string& how) {
    std::string text = "[" + moves + "]";
    for (std::size_t at = 0; (at = text.find("HOW")) != std::string::npos;) {
      text.replace(at, 3, how);
    }
    return text;
  };
  std::set<std::vector<float>> results;
  for (const Shape& shape : {Shape{12, 11, 1}, {3, 12, 11, 1}}) {
    for (std::int64_t draw = 0; draw < 20; ++draw) {
      const Draws draws{7, draw % 4, draw / 4};
      const std::vector<float> mask = augmented(shape, list("bilinear"), draws, Subject::mask);
      EXPECT_EQ(mask, augmented(shape, list("nearest"), draws));
      EXPECT_TRUE(
          std::ranges::all_of(mask, [](float value) { return value == std::floor(value); }));
      results.insert(mask);
    }
  }
  EXPECT_EQ(results.size(), 40U) << "no two samples or epochs share their draws";
}

TEST(Transforms, CropsAndFlipsReachEveryPlaceOfAVolume) {
  std::set<float> corners, flipped;
  for (std::int64_t sample = 0; sample < 400; ++sample) {
    corners.insert(augmented({3, 4, 5, 1}, "{RandomCrop: {depth: 2, height: 2, width: 2}}",
                             {1, 0, sample})[0]);
    flipped.insert(augmented({2, 2, 2, 1}, "{RandomFlip: {mode: all}}", {1, 0, sample})[0]);
  }
  EXPECT_EQ(corners.size(), 2U * 3 * 4);
  EXPECT_EQ(flipped.size(), 8U);
  EXPECT_THAT(augmented({3, 1, 1, 1},
                        "{RandomTranslation: {height_factor: 0, width_factor: 0, depth_factor: "
                        "[0.5, 0.5], fill_mode: nearest}}"),
              ElementsAre(0, 0, 0.5));
  EXPECT_THAT(augmented({1, 2, 1}, "{CenterCrop: {height: 1, width: 4}}"), ElementsAre(0, 0, 1, 1));
}

TEST(Transforms, ACropHoldsItsFocusWhereverAFlipHasTakenIt) {
  const Shape shape{5, 9, 8, 1};
  std::mt19937 random(5);
  for (std::int64_t sample = 0; sample < 200; ++sample) {
    const std::uint64_t z = random() % 5, y = random() % 9, x = random() % 8;
    const Draws draws{
        .sample = sample,
        .focus = Position{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z)}};
    EXPECT_THAT(augmented(shape,
                          "[{RandomFlip: {mode: all}}, {RandomCrop: {depth: 2, height: 3, width: "
                          "1, foreground: 1}}]",
                          draws),
                ::testing::Contains(static_cast<float>((z * 9 + y) * 8 + x)));
  }
}

TEST(Transforms, ALayerBehindARescalingActsOnTheScaledValues) {
  const Transforms layer = Transform::of_layer(
      parse_yaml("{RandomBrightness: {factor: [0.25, 0.25], value_range: [-1, 1]}}", ""), 2.0 / 255,
      -1);
  Scratch scratch;
  std::ranges::copy(std::array{0, 100, 250}, scratch.sample.make_bytes({1, 3, 1}).begin());
  augment(scratch, layer, {}, Subject::input);
  EXPECT_TRUE(scratch.sample.holds_bytes());
  EXPECT_THAT(values_of(scratch.sample), ElementsAre(64, 164, 255));
}

TEST(Transforms, AModelsRandomCropBecomesAShiftThatItsCentreCropCompletes) {
  const Transforms layer =
      Transform::of_layer(parse_yaml("{RandomCrop: {height: 2, width: 2}}", ""), 1, 0);
  std::set<float> corners;
  for (std::int64_t sample = 0; sample < 200; ++sample) {
    Scratch scratch = counting({5, 4, 1});
    augment(scratch, layer, {1, 0, sample}, Subject::input);
    crop_centre(scratch, {2, 2});
    const std::vector<float> box = values_of(scratch.sample);
    ASSERT_THAT(box, ElementsAre(box[0], box[0] + 1, box[0] + 4, box[0] + 5));
    corners.insert(box[0]);
  }
  EXPECT_EQ(corners.size(), 4U * 3);
}

TEST(Transforms, MistakesAreRefused) {
  const auto refusal = [](const std::string& yaml) {
    return refusal_of([&] { transforms_of(yaml); });
  };
  EXPECT_THAT(refusal("RandomFilp"), HasSubstr("'RandomFlip'"));
  EXPECT_THAT(refusal("{RandomRotation: {factor: 30}}"), HasSubstr("factor"));
  EXPECT_THAT(refusal("{RandomZoom: {height_factor: 0.1, fil_mode: wrap}}"),
              HasSubstr("'fill_mode'"));
  EXPECT_THAT(refusal("[RandomFlip, {Resizing: {height: 2, width: 2}}]"), HasSubstr("first"));
}

TEST(Tiles, AMosaicOfAnImagesOwnTilesIsThatImage) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    Shape image, tile;
    for (int axis = 0; axis < 2 + trial % 2; ++axis) {
      image.push_back(1 + random() % 14);
      tile.push_back(1 + random() % 8);
    }
    Scratch scratch = counting(with_last(image, 2));
    const TileGrid grid(image, tile);
    Mosaic mosaic(grid, 2);
    for (std::int64_t i = 0; i < grid.count(); ++i) {
      crop_whole(scratch.sample, grid.origin(i), tile, scratch.spare);
      mosaic.add(scratch.spare.values<float>().data());
    }
    ASSERT_TRUE(mosaic.is_whole());
    ASSERT_THAT(values_of(std::move(mosaic).finish()),
                Pointwise(FloatNear(0.01), values_of(scratch.sample)));
  }
  EXPECT_THAT(TileGrid({512, 100}, {128, 128}).origin(1), ElementsAre(96, 0));
}

}  // namespace
}  // namespace trainer::testing
