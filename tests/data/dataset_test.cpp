#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <set>

#include "base/sizes.h"
#include "data/loader/loader.h"
#include "data/summary.h"
#include "formats/yaml.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum TargetRule::Kind;

/// 1,000 images of 4 x 4 bytes, each of which says which it is.
struct CountedImages : Array {
  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    ++*decoded;
    std::ranges::fill(sample.make_bytes({4, 4, 1}), (index + *version) % 256);
  }
  std::optional<std::uint64_t> stamp(std::int64_t /*index*/) const override { return *version; }

  std::shared_ptr<std::atomic<int>> decoded = std::make_shared<std::atomic<int>>(0);
  std::shared_ptr<int> version = std::make_shared<int>(0);
};

class Datasets : public RunTest {
 public:
  ArrayDataset open(const NamedTensors& arrays, DataNeeds needs,
                    Purpose purpose = Purpose::training) const {
    return {open_source(write_hdf5("data.h5", arrays), {}), std::move(needs), purpose};
  }

  std::string refusal_for(const NamedTensors& arrays, TargetRule::Kind kind,
                          const Shape& output) const {
    return refusal_of([&] {
      check_targets(open(arrays, {{{"input", {2, 1}}}, {{kind, output}}}), {});
    });
  }

  /// The inputs, targets and weights of a sample, one after another.
  static std::vector<float> sample_of(const ArrayDataset& data, std::int64_t sample,
                                      std::int64_t epoch = 0) {
    const BatchLayout layout = data.fields().placed(1, 0);
    std::vector<std::byte> batch(layout.bytes);
    const BatchRow row{layout, batch.data(), 0};
    Scratch scratch;
    data.read(sample, epoch, row, scratch);
    std::vector<float> all;
    const auto add = [&](const Field& field) {
      for (std::int64_t i = 0; i < element_count(field.sample_shape); ++i) {
        all.push_back(field.type == DataType::u8
                          ? field.scale * std::to_integer<int>(row.memory(field)[i])
                          : row.floats(field)[i]);
      }
    };
    std::ranges::for_each(layout.inputs, add);
    std::ranges::for_each(layout.targets, add);
    for (const std::optional<Field>& weights : layout.weights) {
      if (weights) add(*weights);
    }
    return all;
  }

  ArrayDataset cached_images(std::uint64_t limit, const std::string& name = "x") const {
    const ArrayEntry entry{
        name, {1000}, [this] { return std::make_unique<CountedImages>(images); }, Content::images};
    return {{folder(), {entry}},
            {.inputs = {{"input", {2, 2, 1}}}, .cache = {path("cache"), limit}}};
  }

  /// How many were decoded. All must have their right values.
  int read_all(const ArrayDataset& data) const {
    *images.decoded = 0;
    for (std::int64_t i = 0; i < data.size(); ++i) {
      EXPECT_EQ(sample_of(data, i)[3], (i + *images.version) % 256);
    }
    return *images.decoded;
  }

  std::vector<Path> cache_files() const {
    std::vector<Path> files;
    for (const auto& entry : std::filesystem::directory_iterator(path("cache"))) {
      if (entry.path().extension() == ".samples") files.push_back(entry.path());
    }
    return files;
  }

  CountedImages images;
};

TEST_F(Datasets, TheEvidentArraysAreTakenAndOthersAskedFor) {
  const Tensor x = random_tensor({3, 2}, 1);
  const Tensor y{{3}, {0, 1, 2}};
  EXPECT_EQ(
      refusal_for({{"pictures", x}, {"kinds", y}, {"other", random_tensor({7}, 2)}}, classes, {3}),
      "");
  EXPECT_THAT(refusal_for({{"a", x}, {"b", x}, {"y", y}}, classes, {3}),
              AllOf(HasSubstr("'a' (3, 2)"), HasSubstr("--inputs")));
  EXPECT_THAT(refusal_for({{"x", x}}, classes, {3}),
              HasSubstr("no array that could be the targets"));
  EXPECT_THAT(refusal_for({{"x", x}, {"y", {{2}, {0, 1}}}}, classes, {3}),
              HasSubstr("has 3 samples, but 'y' has 2"));
  EXPECT_THAT(refusal_for({{"x", x}, {"y/text", random_tensor({7}, 1)}, {"fold", y}}, classes, {3}),
              HasSubstr("is not an array of numbers"));
}

TEST_F(Datasets, NamedSplitsServeTheirPurpose) {
  const auto one = [](float value) { return Tensor{{1, 1}, {value}}; };
  const NamedTensors arrays{{"train_images", one(1)}, {"train_labels", one(2)}, {"x_val", one(3)},
                            {"y_val", one(4)},        {"TestX", one(5)},        {"TestY", one(6)}};
  const DataNeeds needs{{{"input", {1}}}, {{values, {1}}}};
  EXPECT_THAT(sample_of(open(arrays, needs), 0), ElementsAre(1, 2));
  EXPECT_THAT(sample_of(open(arrays, needs, Purpose::validation), 0), ElementsAre(3, 4));
  EXPECT_THAT(sample_of(open(arrays, needs, Purpose::testing), 0), ElementsAre(5, 6));
}

TEST_F(Datasets, WrongTargetsAndIndicesAreRefused) {
  const auto with = [](float value) {
    return NamedTensors{{"x", random_tensor({2, 2}, 1)}, {"y", {{2}, {0, value}}}};
  };
  EXPECT_THAT(refusal_for(with(-1), classes, {3}), HasSubstr("ignore_class: -1"));
  EXPECT_THAT(refusal_for(with(0.5), classes, {3}), HasSubstr("whole numbers"));
  EXPECT_THAT(refusal_for(with(NAN), classes, {3}), HasSubstr("sample 1"));
  EXPECT_THAT(refusal_for(with(2), probabilities, {1}), HasSubstr("needs 0 to 1"));
  EXPECT_THAT(refusal_for(with(1), values, {3}), HasSubstr("the shape of the model's output, (3)"));

  const ArrayDataset words =
      open({{"x", {{2, 2}, {0, 4, 1, 5}}}}, {.inputs = {{"words", {kFree}, 5}}, .rescale = 0.5});
  EXPECT_THAT(sample_of(words, 0), ElementsAre(0, 4));
  EXPECT_THAT(refusal_of([&] { sample_of(words, 1); }),
              AllOf(HasSubstr("sample 1"), HasSubstr("0 to 4")));
}

TEST_F(Datasets, ArraysStackAndWeightsMultiply) {
  const DataNeeds needs{
      .inputs = {{"input", {3}}},
      .targets = {{.kind = classes, .output_shape = {2}, .class_weights = {{1, 10}}}},
      .input_arrays = {"b", "a"},
      .weight_arrays = {"w"}};
  const NamedTensors arrays{{"a", {{2}, {1, 2}}},
                            {"b", {{2, 2}, {3, 4, 5, 6}}},
                            {"y", {{2}, {0, 1}}},
                            {"w", {{2}, {7, 8}}}};
  EXPECT_THAT(sample_of(open(arrays, needs), 0), ElementsAre(3, 4, 1, 0, 7));
  EXPECT_THAT(sample_of(open(arrays, needs), 1), ElementsAre(5, 6, 2, 1, 80));
  EXPECT_THAT(sample_of(open(arrays, needs, Purpose::validation), 1), ElementsAre(5, 6, 2, 1, 8));
}

TEST_F(Datasets, OnlyAMaskOfNothingButBlackAndWhiteIsBinary) {
  const NamedTensors arrays{{"x", {{3, 1, 2}, {1, 2, 3, 4, 5, 6}}},
                            {"y", {{3, 1, 2}, {0, 255, 0, 1, 1, 255}}}};
  for (const TargetRule& rule : {TargetRule{probabilities, {1, 2, 1}}, {classes, {1, 2, 2}}}) {
    const ArrayDataset data = open(arrays, {{{"input", {1, 2, 1}}}, {rule}});
    EXPECT_THAT(sample_of(data, 0), ElementsAre(1, 2, 0, 1));
    EXPECT_THAT(sample_of(data, 1), ElementsAre(3, 4, 0, 1));
    EXPECT_THAT(refusal_of([&] { sample_of(data, 2); }), HasSubstr("255"));
  }
  EXPECT_THAT(sample_of(open(arrays, {{{"input", {1, 2, 1}}}, {{classes, {1, 2, 2}, 255}}}), 0),
              ElementsAre(1, 2, 0, 255));
}

TEST_F(Datasets, TrainingSeesCropsWithTheirMasksAndValidationWholeImages) {
  const Tensor x = random_tensor({4, 6, 7}, 1);
  const Config list = parse_yaml("[{RandomCrop: {height: 3, width: 2}}, RandomFlip]", "");
  ArrayDataset training =
      open({{"x", x}, {"y", x}, {"w", {{4}, {1, 1, 1, 1}}}},
           {.inputs = {{"input", {kFree, kFree, 1}}},
            .targets = {{values, {kFree, kFree, 1}}},
            .output_shapes = [](const std::vector<Shape>& inputs) { return inputs; },
            .augmentation = AugmentSetting::parse(&list)});
  const ArrayDataset validation = training.hold_out(
      Division::draw(training.selection(), training.columns().source, {0.25, SplitRule::last}));
  std::set<std::vector<float>> seen;
  for (std::int64_t epoch = 0; epoch < 8; ++epoch) {
    const std::vector<float> both = sample_of(training, 0, epoch);
    ASSERT_EQ(both.size(), 12U);
    EXPECT_TRUE(std::equal(both.begin(), both.begin() + 6, both.begin() + 6));
    seen.insert(both);
  }
  EXPECT_GT(seen.size(), 6U);
  EXPECT_THAT(validation.geometry().tile, ElementsAre(3, 2));
  const ArrayDataset whole = validation.joined({6, 7}, {{6, 7, 1}});
  ASSERT_THAT(whole.geometry().inputs[0], ElementsAre(6, 7, 1));
  EXPECT_TRUE(std::equal(x.values.end() - 42, x.values.end(), sample_of(whole, 0).begin()));
}

TEST_F(Datasets, NoGroupAndNoRowLiesOnBothSidesOfASplit) {
  std::mt19937 random(1);
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    const auto size = static_cast<std::int64_t>(40 + random() % 200);
    Source source;
    for (std::int64_t i = 0; i < size; ++i) {
      source.groups.push_back(static_cast<int>(random() % 20));
    }
    Selection kept = Selection(size).without({3, 5});
    const Selection rest = kept.hold_out(source, {0.3, SplitRule::random, seed, "patient"});
    std::set<int> held_out;
    for (std::int64_t i = 0; i < rest.size(); ++i) held_out.insert(source.groups[rest[i]]);
    for (std::int64_t i = 0; i < kept.size(); ++i) {
      ASSERT_FALSE(held_out.contains(source.groups[kept[i]]));
    }
    EXPECT_EQ(kept.size() + rest.size(), size - 2);
    EXPECT_NEAR(static_cast<double>(rest.size()) / static_cast<double>(size), 0.3, 0.1);

    const auto length = static_cast<std::int64_t>(1 + random() % 9);
    source.rows_of = [=](std::int64_t index) { return RowSpan{index, index + length}; };
    Selection early(size);
    const Selection late = early.hold_out(source, {0.3, SplitRule::random, seed});
    EXPECT_EQ(late[late.size() - 1], size - 1);
    EXPECT_EQ(source.rows_of(early[early.size() - 1]).last + 1, source.rows_of(late[0]).first);
  }
}

TEST_F(Datasets, PairsComeFromOneSideOfTheSplit) {
  Tensor x{{12, 1}, {}}, y{{12}, {}};
  for (int i = 0; i < 12; ++i) {
    x.values.push_back(static_cast<float>(i));
    y.values.push_back(std::floor(static_cast<float>(i) / 3));
  }
  ArrayDataset training = open({{"x", x}, {"y", y}}, {.inputs = {{"a", {1}}, {"b", {1}}},
                                                      .targets = {{probabilities, {1}}},
                                                      .input_arrays = {"x"}});
  const ArrayDataset validation = training.hold_out(Division::draw(
      training.selection(), training.columns().source, {0.5, SplitRule::last, 0, "y"}));
  for (std::int64_t draw = 0; draw < 60; ++draw) {
    const std::vector<float> pair = sample_of(training, draw % 6, draw / 6);
    EXPECT_LT(std::max(pair[0], pair[1]), 6);
    EXPECT_EQ(pair[2] == 1, std::floor(pair[0] / 3) == std::floor(pair[1] / 3));
    EXPECT_GE(sample_of(validation, draw % 6)[1], 6);
  }
}

TEST_F(Datasets, ASecondOutputIsNamedAsWhyNoPairsAreDrawn) {
  const auto open_twins = [&] {
    open({{"x", random_tensor({4, 3}, 1)}, {"y", {{4}, {0, 0, 1, 1}}}},
         {{{"a", {3}}, {"b", {3}}}, {{probabilities, {1}}, {probabilities, {5}}}});
  };
  EXPECT_THAT(refusal_of(open_twins), AllOf(HasSubstr("'y'"), HasSubstr("single output")));
}

TEST_F(Datasets, DoubtsAreRaisedAboutScaleAndMissingClasses) {
  const NamedTensors arrays{{"x", {{4, 1, 1}, {0, 90, 200, 255}}}, {"y", {{4}, {0, 0, 1, 2}}}};
  DataNeeds needs{{{"input", {1, 1, 1}}}, {{classes, {3}}}};
  ArrayDataset training = open(arrays, needs);
  const ArrayDataset validation = training.hold_out(
      Division::draw(training.selection(), training.columns().source, {0.25, SplitRule::last}));
  const ClassCounts counts = check_targets(training, {});
  EXPECT_THAT(doubts_about_training(training, counts),
              ElementsAre(HasSubstr("--rescale 1/255"), HasSubstr("class 2")));
  EXPECT_THAT(doubts_about_validation(training, counts, check_targets(validation, {})),
              ElementsAre(HasSubstr("class 0, 1")));
  needs.inputs[0].is_scaled = true;
  EXPECT_THAT(doubts_about_training(open(arrays, needs), {}), IsEmpty());
}

TEST_F(Datasets, TheCacheIsSharedAndNoticesChangedAndDamagedSamples) {
  const ArrayDataset first = cached_images(1 << 20);
  EXPECT_LE(*images.decoded, 16) << "the summary takes no more";
  EXPECT_EQ(read_all(first), 1000);
  EXPECT_EQ(read_all(cached_images(1 << 20)), 0);
  const Path file = cache_files().at(0);
  const std::uintmax_t size = std::filesystem::file_size(file);
  *images.version = 1;
  EXPECT_EQ(read_all(first), 1000);
  EXPECT_EQ(std::filesystem::file_size(file), size);

  std::mt19937 random(1);
  std::fstream damaged(file, std::ios::in | std::ios::out | std::ios::binary);
  for (int i = 0; i < 300; ++i) {
    damaged.seekp(static_cast<std::streamoff>(random() % size)).put(static_cast<char>(random()));
  }
  damaged.close();
  std::filesystem::resize_file(file, size - size / 8);
  EXPECT_GT(read_all(cached_images(1 << 20)), 100);
}

TEST_F(Datasets, AFullCacheKeepsItsLimitAndEvictsOnlyWhatIsNotInUse) {
  constexpr std::uint64_t kLimit = 62'500;
  const auto total = [&] {
    std::uintmax_t bytes = 0;
    for (const Path& file : cache_files()) bytes += std::filesystem::file_size(file);
    return bytes;
  };
  {
    const ArrayDataset data = cached_images(kLimit);
    read_all(data);
    EXPECT_THAT(data.take_notes(), ElementsAre(HasSubstr("--cache-size")));
    const int misses = read_all(data);
    EXPECT_LT(misses, 300);
    EXPECT_EQ(read_all(cached_images(kLimit, "rival")), 1000);
    EXPECT_EQ(read_all(data), misses);
    EXPECT_LE(total(), kLimit);
  }
  const ArrayDataset later = cached_images(kLimit, "later");
  read_all(later);
  EXPECT_LT(read_all(later), 300);
  EXPECT_LE(total(), kLimit);
}

TEST(Sizes, AreReadInBothKindsOfUnit) {
  EXPECT_EQ(parse_bytes("0"), 0U);
  EXPECT_EQ(parse_bytes("1.5 KiB"), 1536U);
  EXPECT_EQ(parse_bytes("2gb"), 2'000'000'000U);
  EXPECT_EQ(parse_bytes("3M"), 3U << 20U);
  for (const char* wrong : {"", "-1", "GiB", "1 parsec", "9999999TiB"}) {
    EXPECT_FALSE(parse_bytes(wrong)) << wrong;
  }
}

TEST(Loader, StaysWithinItsDepthAndStopsAtTheFirstError) {
  for (const int threads : {1, 4}) {
    std::atomic<std::int64_t> released = 0;
    std::vector<std::atomic<int>> parts(100);
    Loader loader({100, 3, 5, threads}, [&](std::int64_t batch, std::int64_t part, Scratch&) {
      EXPECT_LT(batch, released + 3);
      if (batch * 5 + part >= 302) throw InputError(fmt::format("{} {}", batch, part), "");
      ++parts[batch];
    });
    for (std::int64_t batch = 0; batch < 100; ++batch) {
      while (!loader.settled(batch)) std::this_thread::yield();
      ASSERT_EQ(loader.error(batch) != nullptr, batch >= 60);
      EXPECT_EQ(parts[batch] == 5, batch < 60);
      ++released;
      loader.release();
    }
    EXPECT_EQ(refusal_of([&] { std::rethrow_exception(loader.error(60)); }), "60 2 ");
  }
}

}  // namespace
}  // namespace trainer::testing
