// What the model is given of an image with instance masks.

#include "tasks/detection/scenes.h"

#include <set>

#include "formats/images/png_writer.h"
#include "formats/yaml.h"
#include "job/job_reader.h"
#include "support/detector_job.h"
#include "support/run_test.h"
#include "tasks/detection/findings.h"

namespace trainer::detection {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::HasSubstr;

/// One image of 16 x 8, which fits the input at twice its size. Its pixels are those of its mask:
/// an L of the value 200 and a dot of the value 90.
class OneScene : public ::testing::Test, public testing::Workspace {
 public:
  OneScene() {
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
  Read read_scene(const Job& job, std::int64_t epoch, Purpose purpose = Purpose::training) const {
    const Scenes scenes(job, open_album(folder(), {}), purpose, {}, 1);
    const BatchLayout layout = scenes.fields().placed(1, 0);
    std::vector<std::uint8_t> batch(layout.bytes, 77);
    const BatchRow row{layout, reinterpret_cast<std::byte*>(batch.data()), 0};
    Scratch scratch;
    scenes.read(0, epoch, row, scratch);
    const auto bytes = [&](const Field& field) {
      return std::vector(&batch[field.offset], &batch[field.offset] + field.sample_bytes());
    };
    const float* objects = row.floats(layout.targets[0]);
    return {bytes(layout.inputs[0]),
            bytes(layout.targets[1]),
            {objects, objects + element_count(layout.targets[0].sample_shape)}};
  }
};

TEST_F(OneScene, IsResizedToFitAndPaddedWithZeros) {
  const Read scene = read_scene(job_with(""), 0);
  EXPECT_THAT(scene.objects, ElementsAre(12, 24, 14, 26, 1, 2, 4, 10, 12, 1, 0, 0, 0, 0, 0));
  EXPECT_EQ(scene.image[(10 * 32 + 4) * 3], 200);
  for (int y = 0; y < 32; ++y) {
    EXPECT_THAT(std::vector(&scene.image[(y * 32 + 16) * 3], &scene.image[y * 96] + 96), Each(0));
  }
  const auto patch = scene.patches.begin();
  EXPECT_THAT(std::vector(patch, patch + 56 * 56), Each(255));
  EXPECT_THAT(std::vector(patch + 2 * 56 * 56, scene.patches.end()), Each(0));
}

TEST_F(OneScene, KeepsTheLargestOfTooManyObjects) {
  EXPECT_THAT(read_scene(job_with("", 1), 0).objects, ElementsAre(2, 4, 10, 12, 1));
}

TEST_F(OneScene, BoxesAndMasksFollowEveryFlip) {
  const Job job = job_with("augment: [RandomFlip]");
  std::set<std::pair<float, float>> corners;
  for (int epoch = 0; epoch < 24; ++epoch) {
    const Read scene = read_scene(job, epoch);
    const auto left = static_cast<int>(scene.objects[5]), top = static_cast<int>(scene.objects[6]);
    corners.emplace(left, top);
    for (const int y : {1, 6}) {
      for (const int x : {1, 6}) {
        EXPECT_EQ(scene.image[((top + y) * 32 + left + x) * 3] > 100,
                  scene.patches[56 * 56 + y * 7 * 56 + x * 7] > 127);
      }
    }
    EXPECT_EQ(read_scene(job, epoch, Purpose::validation).objects[5], 2);
  }
  EXPECT_EQ(corners, (decltype(corners){{2, 4}, {6, 4}, {2, 20}, {6, 20}}));
}

TEST_F(OneScene, DetectionsGoBackToTheFilesPixels) {
  const std::array<float, 18> rows{2, 4,  20, 12,   0.9F, 1, /* In the padding: */ 20,
                                   0, 30, 9,  0.8F, 1};
  const std::vector<float> patches(3 * 28 * 28, 1);
  const Objects found = Findings({{3, 6}, {3, 28, 28}}, rows.data(), patches.data())
                            .of(0, {16, 8}, Needs(job_with("")));
  ASSERT_EQ(found.size(), 1);
  const Box& box = found[0].box;
  EXPECT_THAT((std::array{box.left, box.top, box.right, box.bottom}), ElementsAre(1, 2, 8, 6));
  EXPECT_EQ(found[0].mask.size(), (Size{16, 8}));
}

TEST_F(OneScene, RefusesSettingsThatItCannotApply) {
  for (const auto& [setting, words] :
       {std::pair{"augment: [{RandomRotation: {factor: 0.1}}]", "boxes and masks"},
        {"augment: [{Resizing: {height: 8, width: 8}}]", "boxes and masks"},
        {"standardize: true", "'standardize' does not apply"}}) {
    EXPECT_THAT(testing::refusal_of([text = setting] { job_with(text); }), HasSubstr(words));
  }
}

}  // namespace
}  // namespace trainer::detection
