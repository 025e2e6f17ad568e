#include <fmt/format.h>

#include <numeric>

#include "data/sources/pack/pack.h"
#include "formats/images/image.h"
#include "support/image_sets.h"

namespace trainer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;

class ImageMetadata : public ImageSetTest {
 public:
  std::vector<float> inputs(const std::string& name, const Shape& shape,
                            const std::string& settings = "{}") {
    return all_of(checked(name, {{{"input", shape}}}, settings).columns().inputs[0]);
  }

  static std::vector<float> counting(std::size_t count) {
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  ArrayDataset with_mask(const std::string& name, const Names& images, const std::string& mask,
                         Shape shape, const std::string& settings = "{}") {
    options.inputs = images;
    options.targets = {mask};
    DataNeeds needs{{{"input", shape}}};
    shape.back() = 24;
    needs.targets = {{TargetRule::Kind::classes, shape}};
    return checked(name, needs, settings);
  }

  /// The volume as a second channel, and as a mask.
  void expect_turned(const std::string& data, const std::string& volume,
                     const std::string& settings = "{}") {
    SCOPED_TRACE(volume);
    const std::vector<float> both = all_of(
        with_mask(data, {"first", volume}, "rounded", {2, 3, 4, 2}, settings).columns().inputs[0]);
    for (std::size_t i = 0; i < both.size(); ++i) ASSERT_EQ(both[i], std::floor(i / 2.0));
    if (data != "volumes") return;
    EXPECT_EQ(
        all_of(with_mask(data, {"first"}, volume, {2, 3, 4, 1}, settings).columns().targets[0]),
        counting(24));
  }

  /// Where photo and mask disagree.
  int mismatches(const std::string& name, const std::string& settings = "{}") {
    const ArrayDataset data = with_mask(name, {"images"}, "masks", {8, 8, 1}, settings);
    const std::vector<float> photo = all_of(data.columns().inputs[0]);
    const std::vector<float> mask = all_of(data.columns().targets[0]);
    Scratch scratch;
    data.check(0, scratch);
    int count = 0;
    for (std::size_t i = 0; i < photo.size(); ++i) {
      count += std::abs(photo[i] / 255 - mask[i]) > 0.7F ? 1 : 0;
    }
    return count;
  }
};

TEST_F(ImageMetadata, ATiffStackHasTheAxesThatItStates) {
  ASSERT_EQ(unpack("flat/").size() + unpack("deep/").size(), 11);
  for (const std::string& name : unpack("flat/")) {
    EXPECT_EQ(inputs(name, {6, 7, 5}), counting(210)) << name;
  }
  for (const std::string& name : unpack("deep/")) {
    EXPECT_EQ(inputs(name, {4, 6, 7, 2}), counting(336)) << name;
  }
}

TEST_F(ImageMetadata, PagesThatMayBeChannelsAreNotResizedIntoOneAnother) {
  unpack("flat/");
  unpack("deep/imagej");
  unpack("series/");
  for (const char* name : {"flat/unstated", "flat/imagej"}) {
    EXPECT_THAT(refusal_of([&] { inputs(name, {4, 6, 7, 1}); }), HasSubstr("--tiff-pages depth"));
    EXPECT_EQ(inputs(name, {4, 6, 7, 1}, "tiff-pages: depth").size(), 168);
  }
  EXPECT_EQ(inputs("flat/unstated", {5, 6, 7, 1})[1], 5);
  EXPECT_EQ(inputs("flat/unstated", {5, 6, 7})[1], 5);
  EXPECT_THAT(refusal_of([&] { inputs("deep/imagej", {4, 6, 7, 1}); }), HasSubstr("(4, 6, 7, 2)"));
  EXPECT_THAT(refusal_of([&] {
                inputs("series", {4, 6, 7, 2});
              }),
              HasSubstr("3 time points of 4 slices"));
}

TEST_F(ImageMetadata, DamagedDescriptionsAndGifsAreReadOrRefusedByName) {
  unpack("deep/");
  unpack("two/gif/");
  int refused = 0;
  for (const char* name :
       {"deep/imagej/0.tif", "deep/ome_cz/0.tif", "deep/shaped/0.tif", "two/gif/masks/0.gif"}) {
    const std::string whole = read(name);
    for (int trial = 0; trial < 100; ++trial) {
      const std::string bytes = damaged(whole);
      Sample image;
      pose_of(std::string_view(bytes));
      const std::string message = refusal_of([&] { decode_image(bytes, "picture", {}, image); });
      ASSERT_TRUE(message.empty() || message.find("picture") != std::string::npos) << message;
      refused += message.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST_F(ImageMetadata, ATaggedNoDataValueIsAGapAfterConvertingStackingAndPacking) {
  unpack("gaps/");
  for (const std::string name :
       {"largest", "rounded", "double", "decimal", "nan", "integer", "byte"}) {
    EXPECT_THAT(inputs("gaps/" + name, {2, 2, 1}), ElementsAre(-1, 1, 2, 3)) << name;
    const std::vector<float> rgba = inputs("gaps/" + name, {2, 2, 4});
    EXPECT_THAT(std::vector(rgba.begin(), rgba.begin() + 3), ElementsAre(-1, -1, -1)) << name;
  }
  with_mask("gaps", {"byte", "largest"}, "masks", {2, 2, 2});
  write_pack(path("gaps"), options, 1, path("gaps.h5"));
  for (const char* name : {"gaps", "gaps.h5"}) {
    const ArrayDataset data = with_mask(name, {"byte", "largest"}, "masks", {2, 2, 2});
    EXPECT_THAT(all_of(data.columns().inputs[0]), ElementsAre(-1, -1, 1, 1, 2, 2, 3, 3));
    EXPECT_THAT(all_of(data.columns().targets[0]), ElementsAre(-1, 1, 0, 1));
    EXPECT_THAT(with_moments(data, sum_moments(data, {})).inputs[0].mean, ElementsAre(2, 2));
  }
  EXPECT_THAT(refusal_of([&] {
                with_mask("gaps", {"byte"}, "shifted", {2, 2, 1});
              }),
              HasSubstr("another origin or spacing"));
}

TEST_F(ImageMetadata, AVoxelThatIsNanIsAGapInAScanAndBackgroundInAMask) {
  unpack("volumes/");
  const ArrayDataset data = with_mask("volumes", {"first"}, "gaps", {2, 3, 4, 1});
  EXPECT_EQ(all_of(data.columns().targets[0]), counting(24));
  const ArrayDataset scan = with_mask("volumes", {"gaps"}, "first", {2, 3, 4, 1});
  EXPECT_THAT(with_moments(scan, sum_moments(scan, {})).inputs[0].mean, ElementsAre(12));
}

TEST_F(ImageMetadata, VolumesAreTurnedOntoTheFirstOrRefused) {
  unpack("volumes/");
  for (const char* name : {"flipped", "swapped", "identity", "absent"}) {
    expect_turned("volumes", name);
  }
  for (const std::string name : {"shifted", "stretched", "oblique"}) {
    const auto says_so = AllOf(HasSubstr(name + "/0.nii.gz"), HasSubstr("--alignment stored"));
    EXPECT_THAT(refusal_of([&] {
                  with_mask("volumes", {"first", name}, "rounded", {2, 3, 4, 2});
                }),
                says_so);
    EXPECT_THAT(refusal_of([&] { with_mask("volumes", {"first"}, name, {2, 3, 4, 1}); }), says_so);
    expect_turned("volumes", name, "alignment: stored");
  }
  with_mask("volumes", {"first", "swapped"}, "rounded", {2, 3, 4, 2});
  write_pack(path("volumes"), options, 1, path("volumes.h5"));
  expect_turned("volumes.h5", "swapped");

  options.inputs = {"first", "flipped"};
  const ArrayDataset two = checked("volumes", {{{"a", {2, 3, 4, 1}}, {"b", {2, 3, 4, 1}}}});
  EXPECT_EQ(all_of(two.columns().inputs[1]), counting(24));
}

TEST_F(ImageMetadata, AMaskFollowsATurnedPhotoByItsSizeOrByTheJobsWord) {
  ASSERT_EQ(unpack("photos/").size(), 16);
  for (const std::string& name : unpack("photos/")) {
    SCOPED_TRACE(name);
    const std::string way = name.ends_with("shown") ? "shown" : "stored";
    EXPECT_EQ(mismatches(name, "alignment: " + way), 0);
    if (name.starts_with("photos/oblong6") || name.starts_with("photos/oblong7")) {
      EXPECT_EQ(mismatches(name), 0);
      continue;
    }
    EXPECT_THAT(refusal_of([&] { mismatches(name); }), HasSubstr("--alignment " + way));
    EXPECT_GT(mismatches(name, way == "shown" ? "alignment: stored" : "alignment: shown"), 0);
  }
}

TEST_F(ImageMetadata, AMaskWithoutAHeaderFollowsATurnedPhotoToo) {
  unpack("arrays/");
  EXPECT_EQ(mismatches("arrays/oblong"), 0);
  EXPECT_THAT(refusal_of([&] { mismatches("arrays/square"); }), HasSubstr("--alignment stored"));
  EXPECT_EQ(mismatches("arrays/square", "alignment: stored"), 0);
}

TEST_F(ImageMetadata, ADrawingInTheAlphaChannelIsLaidOnWhite) {
  unpack("drawing/");
  unpack("want/two");
  std::vector<float> drawn = read_npy("want/two.npy").values;
  drawn.resize(drawn.size() / 3);
  for (float& value : drawn) value = 255 - 255 * value;
  EXPECT_EQ(inputs("drawing", {24, 24, 1}), drawn);
}

TEST_F(ImageMetadata, BytesAmongWiderImagesAreRefusedUnlessTheyShareAScale) {
  write("scans/0.pgm", "P2 2 1 255 0 200");
  write("scans/1.pgm", "P2 2 1 65535 0 250");
  EXPECT_THAT(inputs("scans", {1, 2, 1}), ElementsAre(0, 200, 0, 250));
  for (const int count : {3, 50}) {
    for (int i = 1; i < count; ++i) write(fmt::format("scans/{}.pgm", i), "P2 2 1 65535 0 50000");
    EXPECT_THAT(refusal_of([&] {
                  inputs("scans", {1, 2, 1});
                }),
                AllOf(HasSubstr("/0.pgm has"), HasSubstr("the same depth")));
  }
}

}  // namespace
}  // namespace trainer::testing
