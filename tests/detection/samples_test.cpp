// What the model is given of an image with instance masks.

#include "tasks/detection/samples.h"

#include <set>

#include "formats/images/png_writer.h"
#include "formats/yaml.h"
#include "job/job_reader.h"
#include "support/detector_job.h"
#include "support/run_test.h"

namespace trainer::detection {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::HasSubstr;

/// One image of 16 x 8, which fits the input at twice its size. Its pixels are those of its mask:
/// an L of the value 200 and a dot of the value 90.
class OneImage : public ::testing::Test, public testing::Workspace {
 public:
  OneImage() {
    std::vector<std::uint8_t> pixels(16 * 8 * 3);
    const auto paint = [&](int x, int y, int value) {
      std::fill_n(&pixels[(y * 8 + x) * 3], 3, value);
    };
    for (int y = 2; y < 6; ++y) {
      for (int x = 1; x < (y < 4 ? 3 : 5); ++x) paint(x, y, 200);
    }
    paint(6, 12, 90);
    for (const char* name : {"PNGImages/a1.png", "PedMasks/a1_mask.png"}) {
      std::filesystem::create_directories(path(name).parent_path());
      write(name, encode_rgb_png(pixels, 8, 16));
    }
  }

  static Job job_with(const std::string& settings, int max_objects = 3) {
    const std::string text = testing::small_detector(1, max_objects) + "data: .\ncache-size: 0\n";
    return read_job(parse_yaml(text + settings, "job.yaml"), command_train);
  }

  struct Read {
    std::vector<std::uint8_t> image, patches;
    std::vector<float> objects;
  };
  Read read_sample(const Job& job, std::int64_t epoch, Purpose purpose = Purpose::training) const {
    const DetectionSamples samples(job.task_spec(), open_dataset(folder(), {}), purpose, {}, 1);
    const BatchLayout layout = samples.fields().placed(1, 0);
    std::vector<std::uint8_t> batch(layout.bytes, 77);
    const BatchRow row{layout, reinterpret_cast<std::byte*>(batch.data()), 0};
    Scratch scratch;
    samples.read(0, epoch, row, scratch);
    const auto bytes = [&](const Field& field) {
      return std::vector(&batch[field.offset], &batch[field.offset] + field.sample_bytes());
    };
    const float* objects = row.floats(layout.targets[0]);
    return {bytes(layout.inputs[0]),
            bytes(layout.targets[1]),
            {objects, objects + element_count(layout.targets[0].sample_shape)}};
  }
};

TEST_F(OneImage, IsResizedToFitAndPaddedWithZeros) {
  const Read sample = read_sample(job_with(""), 0);
  EXPECT_THAT(sample.objects, ElementsAre(12, 24, 14, 26, 1, 2, 4, 10, 12, 1, 0, 0, 0, 0, 0));
  EXPECT_EQ(sample.image[(10 * 32 + 4) * 3], 200);
  for (int y = 0; y < 32; ++y) {
    EXPECT_THAT(std::vector(&sample.image[(y * 32 + 16) * 3], &sample.image[y * 96] + 96), Each(0));
  }
  const auto patch = sample.patches.begin();
  EXPECT_THAT(std::vector(patch, patch + 56 * 56), Each(255));
  EXPECT_THAT(std::vector(patch + 2 * 56 * 56, sample.patches.end()), Each(0));
}

TEST_F(OneImage, KeepsTheLargestOfTooManyObjects) {
  EXPECT_THAT(read_sample(job_with("", 1), 0).objects, ElementsAre(2, 4, 10, 12, 1));
}

TEST_F(OneImage, BoxesAndMasksFollowEveryFlip) {
  const Job job = job_with("augment: [RandomFlip]");
  std::set<std::pair<float, float>> corners;
  for (int epoch = 0; epoch < 24; ++epoch) {
    const Read sample = read_sample(job, epoch);
    const auto left = static_cast<int>(sample.objects[5]),
               top = static_cast<int>(sample.objects[6]);
    corners.emplace(left, top);
    for (const int y : {1, 6}) {
      for (const int x : {1, 6}) {
        EXPECT_EQ(sample.image[((top + y) * 32 + left + x) * 3] > 100,
                  sample.patches[56 * 56 + y * 7 * 56 + x * 7] > 127);
      }
    }
    EXPECT_EQ(read_sample(job, epoch, Purpose::validation).objects[5], 2);
  }
  EXPECT_EQ(corners, (decltype(corners){{2, 4}, {6, 4}, {2, 20}, {6, 20}}));
}

TEST_F(OneImage, DetectionsGoBackToTheFilesPixels) {
  const Job job = job_with("");
  const DetectionSamples samples(job.task_spec(), open_dataset(folder(), {}), Purpose::testing, {},
                                 1);
  std::vector<float> rows{2, 4, 20, 12, 0.9F, 1, /* In the padding: */ 20, 0, 30, 9, 0.8F, 1};
  rows.resize(element_count(samples.needs().outputs[0]));
  const std::vector<float> patches(element_count(samples.needs().outputs[1]), 1);
  const Objects found = samples.detections_in({rows.data(), patches.data()}, 0, {16, 8});
  ASSERT_EQ(found.size(), 1);
  const Box& box = found[0].box;
  EXPECT_THAT((std::array{box.left, box.top, box.right, box.bottom}), ElementsAre(1, 2, 8, 6));
  EXPECT_EQ(found[0].mask.size(), (Size{16, 8}));
}

TEST_F(OneImage, RefusesSettingsThatItCannotApply) {
  for (const auto& [setting, words] :
       {std::pair{"augment: [{RandomRotation: {factor: 0.1}}]", "boxes and masks"},
        {"augment: [{Resizing: {height: 8, width: 8}}]", "boxes and masks"},
        {"standardize: true", "'standardize' does not apply"}}) {
    EXPECT_THAT(testing::refusal_of([text = setting] { job_with(text); }), HasSubstr(words));
  }
}

}  // namespace
}  // namespace trainer::detection
