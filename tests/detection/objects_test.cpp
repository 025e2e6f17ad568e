// Masks, COCO files and AP, against what generate.py has recorded of pycocotools and torchvision.

#include <random>

#include "support/run_test.h"
#include "tasks/detection/dataset.h"
#include "tasks/detection/patches.h"
#include "tasks/detection/polygon.h"
#include "tasks/detection/precision.h"

namespace trainer::detection {
namespace {

using ::testing::ElementsAre;
using testing::HasSubstr;
using testing::refusal_of;

constexpr Size kSize{40, 56};

Config recorded(const char* key) {
  const File file = File::open(testing::source_file("tests/detection/recorded.json"));
  return testing::RunTest::parse_json(file.head(file.size())).at(key);
}

std::vector<double> numbers(const Config& list) {
  std::vector<double> values(list.items.size());
  std::ranges::transform(list.items, values.begin(), [](const Config& c) { return c.number(); });
  return values;
}

TEST(Polygons, CoverThePixelsThatPycocotoolsGives) {
  for (const Config& one : recorded("polygons").items) {
    Mask mask(kSize);
    for (const Config& part : one.at("polygons").items) {
      const std::vector<double> values = numbers(part);
      Polygon polygon;
      for (std::size_t i = 0; i < values.size(); i += 2) {
        polygon.push_back(Corner::nearest(values[i], values[i + 1]));
      }
      mask.unite(rasterize(polygon, kSize));
    }
    EXPECT_EQ(mask.to_text(), one.at("counts").text);
  }
}

TEST(Patches, ArePastedAsTorchvisionDoes) {
  for (const Config& one : recorded("pastes").items) {
    const std::vector<double> values = numbers(one.at("patch")), box = numbers(one.at("box"));
    const std::vector<float> patch(values.begin(), values.end());
    EXPECT_EQ(paste_patch(patch, {box[0], box[1], box[2], box[3]}, kSize).to_text(),
              one.at("counts").text);
  }
}

TEST(Patches, HoldEachCellsCoverageAndFlip) {
  Mask mask({4, 4});  // The first column, and the top of the second.
  mask.add(0, 5);
  std::array<std::uint8_t, 4> patch{};
  cut_patch(mask, {0, 0, 4, 4}, {}, 2, patch.data());
  EXPECT_THAT(patch, ElementsAre(191, 0, 128, 0));
  cut_patch(mask, {0, 0, 4, 4}, {.horizontal = true}, 2, patch.data());
  EXPECT_THAT(patch, ElementsAre(0, 191, 0, 128));
  cut_patch(mask, {0.5, 0.5, 2.5, 2.5}, {.vertical = true}, 2, patch.data());
  EXPECT_THAT(patch, ElementsAre(128, 0, 191, 64));
}

TEST(RunLengths, SurviveTheirTextAndRefuseADamagedOne) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 300; ++trial) {
    Mask mask(kSize);
    const unsigned reach = 1U << (1 + trial % 11);
    for (std::int64_t at = random() % reach; at < kSize.area(); at += random() % reach) {
      const std::int64_t first = std::exchange(at, at + 1 + random() % reach);
      mask.add(first, std::min(at, kSize.area()));
    }
    std::string text = mask.to_text();
    const Mask back = Mask::from_text(kSize, text).value();
    EXPECT_EQ(back.area(), mask.area());
    EXPECT_EQ(back.area_shared_with(mask), mask.area());
    EXPECT_FALSE(Mask::from_text(kSize, text.substr(0, text.size() - 1)));
    text[random() % text.size()] = static_cast<char>(random());
    const Box bounds = Mask::from_text(kSize, text).value_or(mask).bounds();
    EXPECT_EQ(bounds.within(kSize).area(), bounds.area());
  }
}

class Coco : public ::testing::Test, public testing::Workspace {
 public:
  /// With one image of 4 x 6 pixels, and one annotation with these members.
  DetectionDataset with_annotation(const std::string& members) const {
    write("a.png", "");
    return open_dataset(write("coco.json", R"({"annotations": [{"image_id": "a", )" + members +
                                               R"(}], "categories": [{"id": 5, "name": "cat"}],
                                             "images": [{"id": "a", "file_name": "a.png"}]})"),
                        {});
  }
};

TEST_F(Coco, ScoresAreThoseOfPycocotools) {
  const Config scene = recorded("scene");
  std::filesystem::create_directories(path("annotations"));
  std::filesystem::create_directories(path("val2017"));
  write("annotations/instances_val2017.json", scene.at("coco").text);
  write("annotations/captions_val2017.json", R"({"images": []})");
  for (const Config& one : scene.at("results").items) {
    write("val2017/" + one.at("image_id").text + ".png", "");
  }
  const DetectionDataset dataset = open_dataset(folder(), {.purpose = Purpose::testing});
  ASSERT_EQ(dataset.images.size(), 12);

  for (const auto& [kind, key] :
       {std::pair{Matches::Kind::boxes, "boxes"}, {Matches::Kind::masks, "masks"}}) {
    Matches matches(kind, std::ssize(dataset.categories));
    // As ranks would give them: out of order.
    for (std::int64_t image = std::ssize(dataset.images); image-- > 0;) {
      Objects found;
      for (const Config& one : scene.at("results").items) {
        if (one.at("image_id").text != dataset.images[image].id) continue;
        const std::vector<double> box = numbers(one.at("bbox"));
        found.push_back({.box = {box[0], box[1], box[0] + box[2], box[1] + box[3]},
                         .mask = Mask::from_text(kSize, one.at("counts").text).value(),
                         .category = std::ranges::find(dataset.categories,
                                                       one.at("category_id").text, &Category::id) -
                                     dataset.categories.begin(),
                         .score = static_cast<float>(one.at("score").number())});
      }
      std::ranges::stable_sort(found, std::greater{}, &Object::score);
      matches.add(image, dataset.read_objects(image, kSize), found);
    }
    EXPECT_NEAR(matches.precision().mean, numbers(scene.at(key))[0], 1e-9) << key;
    EXPECT_NEAR(matches.precision().at_half, numbers(scene.at(key))[1], 1e-9) << key;
  }
}

TEST(Precision, TakesOnlyAHundredDetectionsOfACategoryInAnImage) {
  const Object target{{0, 0, 2, 2}}, miss{{5, 5, 6, 6}};
  for (const auto& [misses, expected] : {std::pair{99, 0.01}, {100, 0}}) {
    Objects found(misses, miss);
    found.push_back(target);
    Matches matches(Matches::Kind::boxes, 1);
    matches.add(0, {target}, found);
    EXPECT_NEAR(matches.precision().mean, expected, 1e-12);
  }
}

TEST_F(Coco, KeepsTheSpellingOfIdsAndFindsAMissingBox) {
  const DetectionDataset dataset =
      with_annotation(R"("category_id": "5", "segmentation": [1,1,4,1,4,3,1,3])");
  EXPECT_EQ(dataset.images[0].id, R"("a")");
  EXPECT_EQ(dataset.categories[0].id, "5");
  const Object object = dataset.read_objects(0, Size{4, 6}).at(0);
  EXPECT_EQ(object.mask.area(), 6);
  EXPECT_THAT((std::array{object.box.left, object.box.top, object.box.right, object.box.bottom}),
              ElementsAre(1, 1, 4, 3));
}

TEST_F(Coco, ABadAnnotationSpoilsOnlyItsImage) {
  const std::string known = R"("category_id": 5, )";
  for (const auto& [members, words] : std::vector<std::pair<std::string, std::string>>{
           {R"("category_id": 6, "segmentation": [[0,0,1,1,2,0]])", "the category '6'"},
           {known + R"("bbox": [0,0,1,1], "segmentation": [])", "no 'segmentation'"},
           {known + R"("segmentation": [[0,0,1,1,2]])", "odd count"},
           {known + R"("segmentation": [[0,0,1,1e9,2,0]])", "no list of numbers"},
           {known + R"("bbox": [3,3,-1,1], "segmentation": [[0,0,1,1,2,0]])", "'bbox'"},
           {known + R"("segmentation": {"size": [4,6], "counts": [3,3]})", "do not add up"},
           {known + R"("segmentation": {"size": [6,4], "counts": [3,21]})", "for 6x4 pixels"}}) {
    const DetectionDataset dataset = with_annotation(members);
    const std::string refusal = refusal_of([&] { dataset.read_objects(0, Size{4, 6}); });
    EXPECT_THAT(refusal, HasSubstr("coco.json: annotations[0], of image 'a'"));
    EXPECT_THAT(refusal, HasSubstr(words));
  }
}

TEST_F(Coco, ABadFileIsRefusedWithItsCause) {
  const std::string image = R"({"id": 1, "file_name": "gone.png"})";
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "is not JSON"},
           {R"({"images": [)", "line 1"},
           {"[]", "no JSON object"},
           {"{}", "no list of 'images'"},
           {R"({"images": []})", "holds no images"},
           {R"({"a": )" + std::string(100'000, '['), "more than 32 deep"},
           {R"({"images": [)" + image + ", 7]}", "images[1] has no 'id'"},
           {R"({"images": [)" + join({image, image}) + "]}", "two images have the id '1'"},
           {R"({"images": [)" + image + "]}", "such as 'gone.png'"}}) {
    const Path file = write("coco.json", text);
    EXPECT_THAT(refusal_of([&] { open_dataset(file, {}); }), HasSubstr(words));
  }
}

}  // namespace
}  // namespace trainer::detection
