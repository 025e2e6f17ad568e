#include <fmt/format.h>

#include <cmath>

#include "data/masks/proposal.h"
#include "data/sources/pack/pack.h"
#include "support/image_sets.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class MaskValues : public ImageSetTest {
 public:
  MaskValues() { unpack("want/"); }

  static DataNeeds segmenter(std::int64_t classes, std::int64_t side = 24) {
    const auto kind = classes == 1 ? TargetRule::Kind::probabilities : TargetRule::Kind::classes;
    return {{{"input", {side, side, 1}}}, {{kind, {side, side, classes}}}};
  }

  /// As the loss gets them.
  std::vector<float> targets(const std::string& name, std::int64_t classes,
                             const std::string& labels = "") {
    const ArrayDataset data = checked(name, segmenter(classes), "labels: " + labels);
    std::vector<float> all = all_of(data.columns().targets[0], NAN);
    const std::size_t size = all.size() / data.size();
    for (std::int64_t index = 0; index < data.size(); ++index) {
      data.interpret_target(0, index, std::span(all).subspan(index * size, size));
    }
    std::ranges::replace_if(
        all, [](float value) { return std::isnan(value); }, 255);
    return all;
  }

  std::string refusal(const std::string& name, std::int64_t classes,
                      const std::string& labels = "") {
    return refusal_of([&] { checked(name, segmenter(classes), "labels: " + labels); });
  }

  std::vector<float> want(const std::string& name) const {
    return read_npy("want/" + name + ".npy").values;
  }

  void write_pair(int index, const std::string& values) const {
    write(fmt::format("many/images/{}.pgm", index), "P2 2 1 255 0 9");
    write(fmt::format("many/masks/{}.pgm", index), "P2 2 1 65535 " + values);
  }
};

TEST_F(MaskValues, AnObjectIsFoundInWhiteInAlphaInAPaletteAndInJpeg) {
  ASSERT_EQ(unpack("two/").size(), 12);
  for (const std::string& name : unpack("two/")) {
    EXPECT_EQ(targets(name, 1), want("two")) << name;
    EXPECT_EQ(targets(name, 2), want("two")) << name;
  }
  unpack("smoothed/");
  EXPECT_EQ(targets("smoothed", 1), want("smoothed"));
  EXPECT_EQ(targets("smoothed", 1, "{0: sky, 255: bird}"), want("smoothed"));
}

TEST_F(MaskValues, AHeatMapIsNoSmoothedMask) {
  std::string values = "P2 24 24 255";
  for (int y = -12; y < 12; ++y) {
    for (int x = -12; x < 12; ++x) {
      values += fmt::format(" {}", std::lround(255 * std::exp(-(x * x + y * y) / 18.0)));
    }
  }
  write("heat/images/0.pgm", values);
  write("heat/masks/0.pgm", values);
  EXPECT_THAT(refusal("heat", 1), HasSubstr("--output-kind image"));
}

TEST_F(MaskValues, MinusOneBesideOneIsTheBackground) {
  DataNeeds::Output output;
  output.rule = segmenter(1).targets[0];
  const MaskRule rule(output, {});
  EXPECT_THAT(propose_labels({-1, 1}, rule, {}), HasSubstr("{-1: class_0, 1: class_1}"));
  EXPECT_THAT(propose_labels({-1, 0, 1}, rule, {}), HasSubstr("-1: ignore"));
}

TEST_F(MaskValues, ClassNumbersNeedNoLabels) {
  ASSERT_EQ(unpack("three/").size(), 5);
  for (const std::string& name : unpack("three/")) {
    EXPECT_EQ(targets(name, 3), want("three")) << name;
  }
}

TEST_F(MaskValues, OtherValuesAreRefusedWithTheLineThatWorks) {
  for (const auto& [drawn, classes] : {std::pair{"two", 1}, {"three", 3}}) {
    const std::set<std::string> names = unpack(std::string(drawn) + "_by_labels/");
    ASSERT_GE(names.size(), 4);
    for (const std::string& name : names) {
      EXPECT_EQ(targets(name, classes, labels_in(refusal(name, classes))), want(drawn)) << name;
    }
  }
  for (const char* name : {"colours.npz", "from_one.npz"}) {
    unpack(name);
    EXPECT_EQ(targets(name, 3, labels_in(refusal(name, 3))), want("three")) << name;
  }
}

TEST_F(MaskValues, AnOutlineIsIgnoredByItsIndexOrItsColour) {
  unpack("outlined/");
  const std::string proposed = labels_in(refusal("outlined", 3));
  EXPECT_THAT(refusal("outlined", 1), HasSubstr("1: class_1, 2: class_1, 255: ignore}"));
  EXPECT_EQ(proposed, "{0: background, 1: class_1, 2: class_2, 255: ignore}");
  for (const std::string& labels :
       {proposed, std::string(R"({0: sky, "#800000": bar, "#008000": disc, 255: ignore})"),
        std::string(R"({"#000000": a, "#800000": b, "#008000": c, "#E0E0C0": ignore})")}) {
    EXPECT_EQ(targets("outlined", 3, labels), want("outlined")) << labels;
  }
  EXPECT_TRUE(
      checked("outlined", segmenter(3), "labels: " + proposed).fields().targets[0].has_gaps);
}

TEST_F(MaskValues, LabelsJoinValuesAndOrderClassesAlsoFromTheCache) {
  unpack("three/numbers/");
  EXPECT_EQ(targets("three/numbers", 3), want("three"));
  EXPECT_EQ(targets("three/numbers", 2, "{0: rest, 2: disc, 1: rest}"), want("two"));
  EXPECT_EQ(targets("three/numbers", 1, "{0..1: rest, 2: disc}"), want("two"));
  std::vector<float> swapped = want("two");
  for (float& value : swapped) value = 1 - value;
  EXPECT_EQ(targets("three/numbers", 2, "{2: disc, 0: rest, 1: rest}"), swapped);
  EXPECT_THAT(refusal("three/numbers", 2, "{0: a, 1: b, 2: c}"), HasSubstr("names 3 classes"));
  EXPECT_THAT(refusal("three/numbers", 3, "{0: rest, 2: disc}"),
              AllOf(HasSubstr("has the label 1, which --labels does not list"),
                    HasSubstr("'{0: rest, 2: disc, 1: class_2}'")));
}

TEST_F(MaskValues, TheLineHasAValueThatOnlyOneMaskInManyHas) {
  for (int index = 0; index < 100; ++index) write_pair(index, index == 41 ? "0 700" : "0 90");
  EXPECT_EQ(labels_in(refusal("many", 3)), "{0: background, 90: class_1, 700: class_2}");
  EXPECT_THAT(refusal("many", 3, "{0: a, 90: b}"), HasSubstr("41.pgm has the label 700"));
}

TEST_F(MaskValues, AFewWrongMasksMayBeSkippedButNotMost) {
  DataNeeds needs = segmenter(1);
  needs.skip_bad_samples = true;
  for (int index = 0; index < 8; ++index) write_pair(index, index == 2 ? "0 90" : "0 1");
  EXPECT_EQ(find_bad_samples(checked("many", needs), {}).size(), 1);
  for (int index = 1; index < 8; ++index) write_pair(index, "0 90");
  EXPECT_THAT(refusal_of([&] { checked("many", needs); }), HasSubstr("90: class_1"));
}

TEST_F(MaskValues, JpegCannotHoldClasses) {
  ASSERT_EQ(unpack("lossy/").size(), 3);
  for (const std::string& name : unpack("lossy/")) {
    EXPECT_THAT(refusal(name, 4), HasSubstr("JPEG cannot hold class numbers")) << name;
    EXPECT_THAT(refusal(name, 1), HasSubstr("JPEG cannot hold class numbers")) << name;
  }
}

TEST_F(MaskValues, TrainingMasksThatAreAllEmptyAreRefused) {
  for (int index = 0; index < 100; ++index) write_pair(index, "0 0");
  EXPECT_THAT(refusal("many", 1), HasSubstr("is empty, so there is nothing to learn"));
  write_pair(42, "0 1");
  EXPECT_EQ(refusal("many", 1), "");
}

TEST_F(MaskValues, APackKeepsItsLabelsAndWhatItsFilesShowed) {
  unpack("outlined/");
  unpack("two/alpha/");
  write_pack(path("two/alpha"), options, 1, path("alpha.h5"));
  options.images = ImageSettings::parse(
      parse_yaml(R"(labels: {"#000000": a, "#800000": b, "#008000": c, 255: ignore})", "job.yaml"));
  write_pack(path("outlined"), options, 1, path("outlined.h5"));
  EXPECT_EQ(targets("outlined.h5", 3), want("outlined"));
  EXPECT_EQ(targets("alpha.h5", 1), want("two"));
}

TEST(MaskLabelsSetting, ReadsBackAsItIsSpeltAndRefusesMistakes) {
  const auto parse = [](const std::string& text) {
    const Config config = parse_yaml(text, "--labels");
    return MaskLabels::parse(&config);
  };
  const std::string text =
      R"({0: sky, -1: ignore, 3..9: "a, b", "#ff0080": sky, "#808080": road, 65535: ignore})";
  EXPECT_EQ(parse(text).to_flag_value(), text);
  EXPECT_THAT(parse(text).classes, ElementsAre("sky", "a, b", "road"));
  EXPECT_EQ(parse(text).find(128), 2);
  for (const char* wrong : {"[a, b]", "{sky: 0}", "{'#ff00': a}", "{0: a, 0..3: b}", "{0: }",
                            "{0: ignore}", "{3..1: a}", "{'#000000': a, 0: b}", "{1e99: a}"}) {
    EXPECT_THAT(refusal_of([&] { parse(wrong); }), HasSubstr("--labels")) << wrong;
  }
}

}  // namespace
}  // namespace trainer::testing
