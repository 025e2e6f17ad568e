#include "formats/images/image_writer.h"

#include <cstring>

#include "formats/gzip.h"
#include "formats/images/georeference.h"
#include "formats/images/image.h"
#include "formats/images/nifti.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

class WrittenImages : public SourceTest {
 public:
  Path written(const Shape& shape, const std::vector<float>& values, const ImageForm& form) const {
    Sample image;
    const std::span<float> pixels = image.make_floats(shape);
    for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = values[i % values.size()];
    Path file = path(std::string("result") + image_extension(shape, form));
    write_image(file, image, form);
    return file;
  }

  static std::vector<float> first_values(const Path& file, const Shape& shape) {
    Sample image;
    read_image(file, {}, image);
    EXPECT_EQ(image.shape(), shape);
    std::vector<float> values = values_of(image);
    values.resize(4);
    return values;
  }

  template <class Number>
  static void put(std::string& bytes, std::size_t at, std::initializer_list<Number> numbers) {
    std::memcpy(&bytes[at], numbers.begin(), numbers.size() * sizeof(Number));
  }
};

TEST_F(WrittenImages, WholeNumbersAreRoundedAndClippedAndFloatsStay) {
  const std::vector<float> values{-3, 1.6F, 300.25F, 70000};
  for (const Shape& shape : {Shape{2, 3, 1}, {2, 3, 2}, {2, 3, 3}, {2, 3, 5}, {2, 2, 3, 2}}) {
    const bool fits_png = shape.size() == 3 && (shape[2] == 1 || shape[2] == 3);
    const Path bytes = written(shape, values, {8});
    EXPECT_EQ(bytes.extension(), fits_png ? ".png" : ".tif");
    EXPECT_THAT(first_values(bytes, shape), ElementsAre(0, 2, 255, 255));
    EXPECT_THAT(first_values(written(shape, values, {16}), shape), ElementsAre(0, 2, 300, 65535));
    const Path floats = written(shape, values, {32});
    EXPECT_EQ(floats.extension(), ".tif");
    EXPECT_EQ(first_values(floats, shape), values);
  }
}

TEST_F(WrittenImages, ANiftiResultHasOnlyItsImagesGeometry) {
  std::string scan(352 + 16 + 8, '\0');
  put<std::int32_t>(scan, 0, {348});
  put<std::int16_t>(scan, 40, {3, 2, 2, 2, 1, 1, 1, 1});
  put<std::int16_t>(scan, 70, {2, 8});
  put<float>(scan, 76, {1, 2, 4, 6});
  put<float>(scan, 108, {368});
  put<std::int16_t>(scan, 252, {0, 1});
  put<float>(scan, 280, {0, -4, 0, 10, 2, 0, 0, 20, 0, 0, 6, 30});
  scan.replace(344, 3, "n+1");
  // The unused name, the description, the auxiliary file, the intent's name and an extension.
  for (const std::size_t at : {14, 148, 228, 328, 360}) scan.replace(at, 4, "Jane");
  put<std::int32_t>(scan, 348, {1, 16, 6});

  const AxisPlacement doubled = AxisPlacement::centred(4, 2, 2);
  const Path file =
      written({4, 4, 4, 1}, {0.5F}, {32, write("scan.nii", scan), {doubled, doubled, doubled}});
  EXPECT_THAT(inflated_head(File::open(file), 4096), Not(HasSubstr("Jane")));
  EXPECT_EQ(first_values(file, {4, 4, 4, 1}), std::vector(4, 0.5F));
  // Voxels of half the size, the first of which lies a quarter of an old one further out.
  EXPECT_EQ(NiftiHeader::of_file(file).value().affine,
            (Affine{{{0, -2, 0, 11}, {1, 0, 0, 19.5}, {0, 0, 3, 28.5}}}));
}

TEST_F(WrittenImages, AGeoTiffsResultCoversTheSameGround) {
  // One pixel, 10 by 20 metres, with its corner at (500, 900).
  std::string map(256, '\0');
  map.replace(0, 3, "II*");
  put<std::uint32_t>(map, 4, {8});
  put<std::uint16_t>(map, 8, {9});
  std::size_t at = 10;
  for (const auto& [tag, type, count, value] : {std::array<std::uint16_t, 4>{256, 3, 1, 1},
                                                {257, 3, 1, 1},
                                                {258, 3, 1, 8},
                                                {262, 3, 1, 1},
                                                {273, 4, 1, 250},
                                                {279, 4, 1, 1},
                                                {33550, 12, 3, 128},
                                                {33922, 12, 6, 152},
                                                {34735, 3, 8, 200}}) {
    put<std::uint16_t>(map, std::exchange(at, at + 12), {tag, type, count, 0, value});
  }
  put<double>(map, 128, {10, 20, 0, 0, 0, 0, 500, 900, 0});
  put<std::uint16_t>(map, 200, {1, 1, 0, 1, 3072, 0, 1, 32633});

  const Path file = written({2, 4, 1}, {1},
                            {8,
                             write("map.tif", map),
                             {AxisPlacement::centred(2, 1, 1), AxisPlacement::centred(4, 1, 1)}});
  const Georeference place = Georeference::of_file(file).value();
  EXPECT_THAT(place.pixel_scale, ElementsAre(2.5, 10, 0));
  EXPECT_THAT(place.tie_points, Pointwise(DoubleNear(1e-9), {0, 0, 0, 500, 900, 0}));
  EXPECT_THAT(place.keys, ElementsAre(1, 1, 0, 1, 3072, 0, 1, 32633));
}

}  // namespace
}  // namespace trainer::testing
