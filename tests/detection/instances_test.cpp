#include "support/image_sets.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class LabelledPhotos : public testing::ImageSetTest {
 public:
  std::vector<std::size_t> objects_in(const std::string& name) const {
    unpack(name + "/");
    const DetectionDataset dataset = open_dataset(path(name), options);
    std::vector<std::size_t> counts;
    counts.reserve(dataset.images.size());
    for (std::int64_t i = 0; i < std::ssize(dataset.images); ++i) {
      counts.push_back(dataset.read_objects(i, std::nullopt).size());
    }
    return counts;
  }
};

TEST_F(LabelledPhotos, OutlinesAndNoiseAreNoObjects) {
  for (const char* name : {"outlined", "three_by_labels/greys", "three_by_labels/colours"}) {
    EXPECT_THAT(objects_in(name), ElementsAre(1, 2, 2)) << name;
  }
  for (const char* name : {"two/white", "two/jpeg", "two/alpha", "smoothed"}) {
    EXPECT_THAT(objects_in(name), ElementsAre(1, 1, 1)) << name;
  }
  EXPECT_THAT(testing::refusal_of([&] { objects_in("lossy/numbers"); }), HasSubstr("JPEG cannot"));
}

TEST_F(LabelledPhotos, MasksAndCocoFilesLieOnATurnedPhoto) {
  for (const std::string& name : unpack("photos/")) {
    SCOPED_TRACE(name);
    const auto check_coco = [&] {
      const DetectionImage photo = open_dataset(path(name + "/coco.json"), options).images[0];
      Sample image;
      photo.read(1, image);
      EXPECT_THAT(image.shape(), ElementsAre(photo.size.height, photo.size.width, 1));
      EXPECT_EQ(values_of(image)[0] > 127, name.ends_with("stored"));
    };
    const auto check_mask = [&] {
      const DetectionDataset dataset =
          open_dataset(path(name), {.targets = {"masks"}, .images = options.images});
      const Box box = dataset.read_objects(0, std::nullopt).at(0).box;
      Sample image;
      dataset.images[0].read(1, image);
      EXPECT_GT(values_of(image).at(box.top * image.shape()[1] + box.left), 127);
    };
    options.images.alignment = Alignment::unstated;
    if (!name.starts_with("photos/oblong6") && !name.starts_with("photos/oblong7")) {
      EXPECT_THAT(testing::refusal_of(check_coco), HasSubstr("--alignment stored"));
      EXPECT_THAT(testing::refusal_of(check_mask), HasSubstr("--alignment stored"));
      options.images.alignment = name.ends_with("shown") ? Alignment::shown : Alignment::stored;
    }
    check_coco();
    check_mask();
  }
}

}  // namespace
}  // namespace trainer::detection
