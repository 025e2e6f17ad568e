// Crops of large samples: the same bits as from the whole, for a fraction of the reading.

#include <fmt/format.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "data/cache/bricks.h"
#include "data/loader/loader.h"
#include "data/shapes.h"
#include "data/survey.h"
#include "formats/axes.h"
#include "formats/column_major.h"
#include "formats/images/image.h"
#include "formats/yaml.h"
#include "support/crop.h"
#include "support/source_test.h"

namespace trainer::testing {
namespace {

void fill_with_noise(Sample& sample, const Shape& shape, bool holds_bytes, unsigned seed) {
  make_values(sample, shape, holds_bytes);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const auto value = static_cast<std::uint8_t>((i + seed) * 2654435761U >> 13U);
    if (holds_bytes) {
      sample.values<std::uint8_t>()[i] = value;
    } else {
      sample.values<float>()[i] = static_cast<float>(value) / 3;
    }
  }
}

bool has_same_bits(const Sample& one, const Sample& other) {
  return one.shape() == other.shape() && one.type() == other.type() &&
         std::memcmp(one.memory().data(), other.memory().data(), one.memory().size()) == 0;
}

/// What this process has asked the system to read.
std::int64_t bytes_read_so_far() {
  std::string name;
  std::int64_t bytes = 0;
  std::ifstream("/proc/self/io") >> name >> bytes;
  return bytes;
}

/// Volumes that count how often, and by how many threads at once, they are decoded.
struct CountedVolumes : Array {
  struct Counts {
    std::atomic<int> decoded = 0, at_once = 0, overlaps = 0;
  };

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    ++counts->decoded;
    if (++counts->at_once > 1) ++counts->overlaps;
    fill_with_noise(sample, shape, false, index);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    --counts->at_once;
  }
  std::uint64_t decoding_bytes(std::int64_t /*index*/, std::uint64_t /*decoded*/) const override {
    return kDecodingBytes;
  }
  std::optional<std::uint64_t> stamp(std::int64_t /*index*/) const override { return version; }

  static constexpr std::uint64_t kDecodingBytes = 300U << 20U;
  Shape shape{70, 65, 50, 1};
  std::uint64_t version = 1;
  std::shared_ptr<Counts> counts = std::make_shared<Counts>();
};

class LargeSamplesTest : public SourceTest {
 public:
  ArrayDataset crops_of(Source source, const CacheSettings& cache) const {
    const Config list = parse_yaml("[{RandomCrop: {depth: 8, height: 8, width: 8}}]", "augment");
    return {std::move(source),
            {.inputs = {{"input", {8, 8, 8, 1}}},
             .augmentation = AugmentSetting::parse(&list),
             .threads = 4,
             .cache = cache}};
  }

  ArrayDataset cropped_volumes(const CacheSettings& cache, std::int64_t count = 3) const {
    const ArrayEntry entry{"x",
                           {count},
                           [this] { return std::make_unique<CountedVolumes>(volumes); },
                           Content::images};
    return crops_of({folder(), {entry}}, cache);
  }

  /// Forty crops, on four threads.
  static std::vector<std::byte> some_crops(const ArrayDataset& data) {
    const BatchLayout layout = data.fields().placed(40, 0);
    std::vector<std::byte> batch(layout.bytes);
    const auto read_one = [&](std::int64_t row, Scratch& scratch) {
      data.read(row % data.size(), row, {layout, batch.data(), row}, scratch);
    };
    scan(40, 4, read_one, [](std::int64_t) {});
    return batch;
  }

  Patch random_patch(const Shape& whole) {
    Patch patch = Patch::all_of(whole);
    for (std::size_t axis = 0; axis < whole.size(); ++axis) {
      patch.size[axis] = 1 + static_cast<std::int64_t>(random() % whole[axis]);
      patch.origin[axis] =
          static_cast<std::int64_t>(random() % (whole[axis] - patch.size[axis] + 1));
    }
    return patch;
  }

  Transform random_transform(std::size_t rank) {
    using enum Transform::Kind;
    constexpr std::array kKinds{random_crop, center_crop, flip,  rotation, zoom,  translation,
                                brightness,  contrast,    shear, elastic,  gamma, noise};
    Transform transform{.kind = kKinds.at(random() % kKinds.size())};
    if (transform.is_crop()) {
      transform.size.resize(rank - (rank == 3 ? random() % 2 : 0));
      for (std::int64_t& size : transform.size) size = 1 + static_cast<std::int64_t>(random() % 14);
      return transform;
    }
    for (std::size_t axis = 0; axis < rank; ++axis) {
      transform.factors.at(axis) = Interval{-0.6, 0.6};
    }
    if (transform.kind == gamma) transform.factors[0] = Interval{0.5, 2};
    transform.probability = random() % 4 == 0 ? 0.5 : 1;
    transform.clipping = static_cast<Transform::Clipping>(random() % 3);
    transform.value_range = {0, 84};
    if (transform.moves_pixels() && transform.kind != flip) {
      transform.sampling = {random() % 2 == 0, static_cast<Fill>(random() % 4), 7};
    }
    return transform;
  }

  CountedVolumes volumes;
};

TEST_F(LargeSamplesTest, TransformsOfAPatchGiveTheBitsOfTheWhole) {
  int partial = 0;
  for (unsigned round = 0; round < 600; ++round) {
    const Shape shape = round % 2 == 0 ? Shape{31, 26, 2} : Shape{12, 21, 18, 1};
    Transforms list(1 + random() % 4);
    for (Transform& one : list) one = random_transform(shape.size() - 1);
    const auto subject = static_cast<Subject>(random() % 3);
    Scratch whole, part;
    fill_with_noise(whole.sample, shape, random() % 2 == 0, round);
    const Patch patch = patch_for(without_last(shape), list, {round}, subject);
    partial += patch.is_all() ? 0 : 1;
    cut_patch(whole.sample, patch, part.sample);
    augment_patch(part, patch, list, {round}, subject);

    // With the crops apart, every stage is computed in full. A flip along no axis keeps the places.
    for (std::size_t first = 0, end = 1; first < list.size(); first = end++) {
      while (end < list.size() && !list[end].is_crop() && !list[first].is_crop()) ++end;
      Transforms run(first, Transform{.sampling = {.fill_value = 1}});
      run.insert(run.end(), &list[first], &list[first] + (end - first));
      augment(whole, run, {round}, subject);
    }
    ASSERT_TRUE(has_same_bits(part.sample, whole.sample)) << round;
  }
  EXPECT_GT(partial, 100);
}

TEST_F(LargeSamplesTest, BricksGiveBackAnyPatchAndNoticeAnyDamagedByte) {
  const OpenFile file = CacheFolder({path("cache")}).create_nameless();
  std::vector<std::byte> buffer;
  for (const Shape& shape :
       {Shape{37, 50, 45, 1}, Shape{3, 200, 170, 3}, Shape{301, 517, 2}, Shape{5, 4, 1}}) {
    Sample whole, expected, found;
    fill_with_noise(whole, shape, shape.back() > 1, 0);
    const Bricks bricks(shape, whole.holds_bytes(), 1);
    bricks.write(whole, file, 5, buffer);
    const Patch all = Patch::all_of(without_last(shape));
    EXPECT_FALSE(Bricks(shape, whole.holds_bytes(), 2).read(file, 5, all, found, buffer));
    for (int round = 0; round < 10; ++round) {
      const Patch patch = random_patch(all.whole);
      cut_patch(whole, patch, expected);
      ASSERT_TRUE(bricks.read(file, 5, patch, found, buffer));
      ASSERT_TRUE(has_same_bits(found, expected)) << to_string(shape);
    }
    const std::uint64_t place = 5 + random() % bricks.bytes();
    char byte = 0;
    file.read_at(place, &byte, 1);
    byte ^= 4;
    file.write_at(place, &byte, 1);
    EXPECT_FALSE(bricks.read(file, 5, all, found, buffer));
  }
}

TEST_F(LargeSamplesTest, VolumesAreDecodedOnceAndInTurnAndThenOnlyTheirCropsAreRead) {
  const std::vector<std::byte> expected = some_crops(cropped_volumes({.bytes = 0}));
  const ArrayDataset data = cropped_volumes({path("cache")});
  volumes.counts->decoded = 0;
  EXPECT_EQ(some_crops(data), expected);
  EXPECT_EQ(volumes.counts->decoded, 3);
  EXPECT_EQ(volumes.counts->overlaps, 0);

  const std::int64_t before = bytes_read_so_far();
  EXPECT_EQ(some_crops(data), expected);
  EXPECT_LT((bytes_read_so_far() - before) / 40, element_count(volumes.shape) * 4 / 8);
  EXPECT_EQ(volumes.counts->decoded, 3);

  for (const auto& file : std::filesystem::directory_iterator(path("cache"))) {
    if (file.path().extension() != ".samples") continue;
    std::fstream damaged(file.path(), std::ios::in | std::ios::out | std::ios::binary);
    for (std::streamoff at = 1000; at < 2'000'000; at += 5000) damaged.seekp(at).put('x');
  }
  EXPECT_EQ(some_crops(data), expected);
  EXPECT_GT(volumes.counts->decoded, 3);
}

TEST_F(LargeSamplesTest, WithoutACacheTheLatestVolumeIsHeldAndThePlanSaysSo) {
  const ArrayDataset data = cropped_volumes({.bytes = 0}, 1);
  volumes.counts->decoded = 0;
  some_crops(data);
  EXPECT_EQ(volumes.counts->decoded, 1);
  EXPECT_GT(data.memory().threads, element_count(volumes.shape) * 4U);
}

TEST_F(LargeSamplesTest, ALaterRunDecodesNothingAndPlansNoMemoryForIt) {
  volumes.shape = {160, 165, 160, 1};
  const ArrayDataset first = cropped_volumes({path("cache")}, 1);
  EXPECT_EQ(first.memory().decoding, CountedVolumes::kDecodingBytes);
  const std::vector<double> moments = sum_moments(first, {});
  EXPECT_EQ(moments.at(0), element_count(volumes.shape));

  volumes.counts->decoded = 0;
  const std::int64_t before = bytes_read_so_far();
  const ArrayDataset later = cropped_volumes({path("cache")}, 1);
  EXPECT_EQ(sum_moments(later, {}), moments);
  EXPECT_LT(bytes_read_so_far() - before, 100'000);
  EXPECT_EQ(volumes.counts->decoded, 0);
  EXPECT_EQ(later.columns().fingerprint, first.columns().fingerprint);
  EXPECT_EQ(later.columns().inputs[0].probes().most, 85);
  EXPECT_EQ(later.memory().decoding, 0U);
  EXPECT_LT(later.memory().threads, 1U << 20U);

  volumes.version = 2;
  volumes.shape = {9, 9, 9, 1};
  EXPECT_EQ(cropped_volumes({path("cache")}, 1).columns().inputs[0].shape(), volumes.shape);
}

TEST_F(LargeSamplesTest, PlainArraysAreCroppedWhereTheyLie) {
  for (const Shape& shape : {Shape{2, 70, 65, 50}, Shape{2, 9, 9, 2100}}) {
    const Tensor x = random_tensor(shape, 1);
    const std::string header =
        fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': {}}}\n", to_string(shape));
    write("x.npy",
          std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
              std::string(reinterpret_cast<const char*>(x.values.data()), 4 * x.values.size()));
    write_hdf5("x.h5", {{"x", x}});
    for (const char* name : {"x.npy", "x.h5"}) {
      const ArrayDataset data = crops_of(open(name), {path("cache")});
      const Column& column = data.columns().inputs[0];
      Scratch whole, part;
      column.read(1, whole);
      for (int round = 0; round < 10; ++round) {
        const Patch patch = random_patch(without_batch(shape));
        const Shape size{3, 12, 5};  // It may reach beyond the border.
        crop_whole(whole.sample, patch.origin, size, whole.spare);
        const std::int64_t before = bytes_read_so_far();
        EXPECT_EQ(column.read_crop(1, patch.origin, size, part), patch.whole);
        EXPECT_LT(bytes_read_so_far() - before, std::ssize(whole.sample.memory()) / 8);
        ASSERT_TRUE(has_same_bits(part.sample, whole.spare)) << name;
      }
    }
  }
}

TEST_F(LargeSamplesTest, ALargeNiftiFileIsReadPieceByPiece) {
  std::string file(352, '\0');
  const auto put = [&](std::size_t at, auto number) {
    std::memcpy(&file[at], &number, sizeof number);
  };
  put(0, std::int32_t{348});
  put(40, std::array<std::int16_t, 4>{3, 170, 161, 155});
  put(70, std::int16_t{16});
  put(344, std::to_array("n+1"));
  Sample stored, streamed, expected;
  fill_with_noise(stored, {170, 161, 155}, false, 0);
  file.append(reinterpret_cast<const char*>(stored.memory().data()), stored.memory().size());
  decode_image(file, "volume", {}, expected);
  read_image(write("volume.nii", file), {}, streamed);
  EXPECT_TRUE(has_same_bits(streamed, expected));
  EXPECT_LT(bytes_held_to_decode(File::open(path("volume.nii"))), file.size());
  std::filesystem::resize_file(path("volume.nii"), file.size() - 1);
  EXPECT_THAT(refusal_of([&] { read_image(path("volume.nii"), {}, streamed); }),
              HasSubstr("cut short"));
}

TEST_F(LargeSamplesTest, AColumnMajorVolumeIsTurnedAsItArrives) {
  for (const Shape& shape : {Shape{5, 4, 35, 2}, Shape{3, 7, 1}, Shape{2, 3, 16, 1}}) {
    Sample expected, found;
    fill_with_noise(expected, reversed(shape), false, 0);
    std::string_view stored(reinterpret_cast<const char*>(expected.memory().data()),
                            expected.memory().size());
    found.make_floats(shape);
    ColumnMajorFiller filler({NumberFormat::Kind::floating, 4}, found);
    while (!stored.empty()) {
      EXPECT_FALSE(filler.is_whole());
      const std::string_view piece = stored.substr(0, 1 + random() % 700);
      filler.take(piece);
      stored.remove_prefix(piece.size());
    }
    EXPECT_TRUE(filler.is_whole());
    reverse_axes(expected);
    EXPECT_TRUE(has_same_bits(found, expected)) << to_string(shape);
  }
}

}  // namespace
}  // namespace trainer::testing
