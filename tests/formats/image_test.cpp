#include "formats/images/image.h"

#include "formats/gzip.h"
#include "formats/images/image_writer.h"
#include "formats/images/nifti.h"
#include "formats/npy.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

class Images : public SourceTest {
 public:
  static Sample decoded(const std::string& bytes, const ImageRequest& request = {}) {
    Sample image;
    decode_image(bytes, "picture", request, image);
    return image;
  }
  static std::string refusal(const std::string& bytes, const ImageRequest& request = {}) {
    return refusal_of([&] { decoded(bytes, request); });
  }

  const Names samples = unpack_samples();
};

TEST_F(Images, EveryFormatGivesWhatThePythonLibrariesRead) {
  const std::map<std::string, ImageRequest> requests{{".rgb", {.channels = 3}},
                                                     {".grey", {.channels = 1}},
                                                     {".mask", {.mask = true}},
                                                     {".stored", {}}};
  int compared = 0;
  for (const std::string& name : samples) {
    if (!name.starts_with("images/") || !name.ends_with(".npy")) continue;
    SCOPED_TRACE(name);
    const Path with_kind = Path(name).replace_extension();
    const Path file = Path(with_kind).replace_extension();
    const Sample image = decoded(read(file), requests.at(with_kind.extension()));
    ASSERT_EQ(image.shape(), NpyHeader::parse(read(name), name).shape);
    // Libraries round JPEG's transform and CMYK differently.
    const bool rounded = file.extension() == ".jpg" || file.stem() == "cmyk";
    EXPECT_THAT(values_of(image), Pointwise(FloatNear(rounded ? 2 : 1e-6), values(name)));
    ++compared;
  }
  EXPECT_GT(compared, 60);
}

TEST_F(Images, AJpegIsDecodedAsSmallAsItMayBe) {
  const auto shape = [&](const std::string& name, const Shape& least) {
    return decoded(read("images/" + name), {least}).shape();
  };
  EXPECT_THAT(shape("rgb.jpg", {8, 12}), ElementsAre(8, 12, 3));
  EXPECT_THAT(shape("rgb.jpg", {8, 13}), ElementsAre(16, 24, 3));
  EXPECT_THAT(shape("rgb.jpg", {17, 1}), ElementsAre(32, 48, 3));
  EXPECT_THAT(shape("turned6.jpg", {12, 8}), ElementsAre(12, 8, 3));
}

TEST_F(Images, TextAndCommentsInPgmAreRead) {
  EXPECT_THAT(values_of(decoded("P2\n# made by hand\n2 1 # size\n999\n7\r\n998")),
              ElementsAre(7, 998));
  EXPECT_THAT(values_of(decoded("P5 2 1 255\n\n ")), ElementsAre('\n', ' '));
}

TEST_F(Images, AFileThatIsCutShortIsRefusedAndNotFilledIn) {
  for (const char* name : {"rgb.jpg", "rgb.png", "rgb.bmp", "rgb.ppm", "big_endian.tif",
                           "upright.nii", "series.nii.gz"}) {
    const std::string bytes = read("images/"s + name);
    EXPECT_THAT(refusal(bytes.substr(0, bytes.size() - 20)), HasSubstr("picture is damaged"))
        << name;
  }
}

TEST_F(Images, AnAbsurdSizeIsRefusedFromTheHeader) {
  const auto with = [&](const std::string& name, std::size_t at, const std::string& bytes) {
    return read("images/" + name).replace(at, bytes.size(), bytes);
  };
  const std::size_t frame = read("images/rgb.jpg").find("\xff\xc0");
  for (const std::string& bytes : {"P5 60000 60000 255 "s, with("rgb.bmp", 18, "\0\0\1\0\0\0\1\0"s),
                                   with("rgb.jpg", frame + 5, "\xf0\0\xf0\0"s),
                                   with("upright.nii", 42, "\0\x70\0\x70\0\x70"s)}) {
    EXPECT_THAT(refusal(bytes), AllOf(HasSubstr("picture has the size"), HasSubstr("more than")));
  }
}

TEST_F(Images, DamagedFilesAreReadOrRefusedByName) {
  int refused = 0;
  for (const char* name : {"turned6.jpg", "palette.png", "palette.bmp", "rgb.bmp", "words.pgm",
                           "tiled.tif", "scaled.nii", "series.nii.gz"}) {
    const std::string whole = read("images/"s + name);
    for (int trial = 0; trial < 100; ++trial) {
      const std::string message = refusal(damaged(whole), {.channels = 3});
      ASSERT_TRUE(message.empty() || message.find("picture") != std::string::npos) << message;
      refused += message.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 300);
}

TEST_F(Images, AWrittenMaskReadsBackInItsImagesFormatAndPlace) {
  const auto round_trip = [&](const Shape& shape, float step, const Path& original) {
    Sample mask, again;
    float label = 0;
    for (float& value : mask.make_floats(shape)) value = label += step;
    const ImageForm form{step == 1 ? 8 : 16, original};
    Path written = path(std::string("mask.v2") + image_extension(shape, form));
    write_image(written, mask, form);
    read_image(written, {.mask = true}, again);
    EXPECT_EQ(again.shape(), shape);
    EXPECT_EQ(values_of(again), values_of(mask));
    return written;
  };
  for (const float step : {1, 100}) {
    EXPECT_EQ(round_trip({2, 3, 1}, step, path("images/rgb.jpg")), path("mask.v2.png"));
    EXPECT_EQ(round_trip({2, 3, 4, 1}, step, {}), path("mask.v2.tif"));
    for (const Path& original : {path("images/scaled.nii"), path("images/series.nii.gz")}) {
      const Path written = round_trip({2, 3, 4, 1}, step, original);
      EXPECT_EQ(NiftiHeader::of_file(written)->affine, NiftiHeader::of_file(original)->affine);
    }
  }
}

TEST(Gzip, SeveralMembersAreOneStream) {
  std::string text;
  inflate_all(gzipped("one ") + gzipped("") + gzipped("two"), "joined",
              [&](std::string_view piece) { text += piece; });
  EXPECT_EQ(text, "one two");
}

}  // namespace
}  // namespace trainer::testing
