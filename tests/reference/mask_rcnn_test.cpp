// The whole of a small Mask R-CNN against torchvision's with the same weights.

#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Torchvision : public RunTest {
 public:
  static std::string file(const std::string& name) {
    return source_file("tests/reference/mask_rcnn/" + name);
  }
  std::vector<float> recorded(const std::string& name) const {
    return read_hdf5(file("torchvision.h5"), name).values;
  }
};

TEST_F(Torchvision, GivesTheSameFiveLossesAndGradients) {
  run(kNoLauncher, {file("job.yaml"), "--out", "moved"});
  const Names losses{"rpn_class_loss", "rpn_box_loss", "class_loss", "box_loss", "mask_loss"};
  for (std::size_t k = 0; k < losses.size(); ++k) {
    EXPECT_NEAR(read_column("moved/history.csv", losses[k])[0] / recorded("losses")[k], 1, 1e-4)
        << losses[k];
  }

  run(kNoLauncher, {file("job.yaml"), "--out", "still", "--learning-rate", "0"});
  for (const std::string part : {"stage", "head/pyramid", "head/rpn", "head/box", "head/mask"}) {
    std::vector<float> step = read_weights("still/last.h5", "weights/" + part);
    std::ranges::transform(step, read_weights("moved/last.h5", "weights/" + part), step.begin(),
                           std::minus{});
    EXPECT_LE(relative_error(step, read_weights(file("torchvision.h5"), "gradients/" + part)), 1e-4)
        << part;
  }
}

TEST_F(Torchvision, FindsTheSameObjects) {
  run(kNoLauncher, {file("job.yaml"), "--out", "still", "--learning-rate", "0"});
  run(kNoLauncher,
      {"predict", "--model", "still/last.h5", "--data", file("scene.json"), "--out", "found.json"});
  std::vector<float> boxes, scores, classes;
  const auto number = [](const Config& value) { return static_cast<float>(value.number()); };
  const Config found = read_json("found.json");
  for (const Config& object : found.items) {
    std::ranges::transform(object.at("bbox").items, std::back_inserter(boxes), number);
    scores.push_back(number(object.at("score")));
    classes.push_back(number(object.at("category_id")));
  }
  ASSERT_EQ(classes, recorded("found/classes"));
  EXPECT_LE(relative_error(scores, recorded("found/scores")), 1e-4);
  EXPECT_LE(relative_error(boxes, recorded("found/boxes")), 1e-4);
}

}  // namespace
}  // namespace trainer::testing
