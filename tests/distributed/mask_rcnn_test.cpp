// Mask R-CNN under the promises that hold for every model.

#include "support/mask_rcnn_job.h"
#include "support/memory_jobs.h"
#include "support/weight_change.h"

namespace trainer::testing {
namespace {

class MaskRcnn : public RunTest {
 public:
  MaskRcnn() { write("job.yaml", mask_rcnn_job() + "batch-size: 16\nmax-steps: 1\n"); }

  std::vector<float> train(int ranks, const std::string& out, const Names& flags = {}) const {
    run(ranks, Names{"job.yaml", "--out", out} + flags);
    return read_weights(out + "/last.h5");
  }

  void expect_same_step(int ranks, const std::string& out, const Names& flags) const {
    const std::vector<float> start = read_weights("start/last.h5");
    EXPECT_LE(relative_error(difference(train(ranks, out, flags), start),
                             difference(read_weights("plain/last.h5"), start)),
              1e-4)
        << out;
    for (const char* loss :
         {"rpn_class_loss", "rpn_box_loss", "class_loss", "box_loss", "mask_loss"}) {
      EXPECT_NEAR(
          read_column(out + "/history.csv", loss)[0] / read_column("plain/history.csv", loss)[0], 1,
          1e-4)
          << out << " " << loss;
    }
  }
};

TEST_F(MaskRcnn, TakesOneStepOnAnyRanksAndInTheMemoryOfThreeImages) {
  train(kNoLauncher, "start", {"--learning-rate", "0"});
  train(kNoLauncher, "plain");
  expect_same_step(3, "three", {});
  expect_same_step(kNoLauncher, "recomputed", {"--recompute", "on"});

  const std::int64_t limit = planned_bytes(
      parse_json(run(kNoLauncher, {"plan", "job.yaml", "--batch-size", "3", "--json"}).out));
  ASSERT_GT(planned_bytes(read_json("plain/summary.json")), 2 * limit);
  expect_same_step(kNoLauncher, "limited", {"--memory-limit", std::to_string(limit)});
  expect_within(read_json("limited/summary.json"), {limit});
}

TEST_F(MaskRcnn, ResumesToTheSameBitsWithARankThatHasNoImage) {
  const Names flags{"--batch-size",    "2",    "--optimizer", "adam",
                    "--learning-rate", "1e-3", "--resume",    "--max-steps"};
  train(3, "broken", flags + Names{"2"});
  EXPECT_EQ(train(3, "broken", flags + Names{"4"}), train(3, "whole", flags + Names{"4"}));
}

TEST_F(MaskRcnn, TheExampleLearnsToFindShapes) {
  run(kNoLauncher, {source_file("examples/mask-rcnn/job.yaml"), "--epochs", "6", "--out", "run"});
  EXPECT_GT(std::ranges::max(read_column("run/history.csv", "val_mask_ap50")), 0.25);
}

TEST_F(MaskRcnn, WeighsItsOwnLossesAndTakesNoOthers) {
  train(kNoLauncher, "run", {"--loss-weights", "0,2,0,0,1"});
  const auto loss = [&](const char* name) { return read_column("run/history.csv", name)[0]; };
  EXPECT_NEAR(loss("loss"), 2 * loss("rpn_box_loss") + loss("mask_loss"), 1e-5);
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--loss", "mse"}), {"its own losses"}));
  EXPECT_TRUE(is_refused(
      start(kNoLauncher, {"export", "--model", "run/last.h5", "--out", "a.keras"}), {".onnx"}));
  const std::string coco = source_file("examples/shapes/scenes/instances.json");
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"pack", "--data", coco, "--out", "a.h5"}), {"is JSON"}));
  write("flat.yaml", "- Input: {shape: [32, 32, 3]}\n- MaskRCNN: {classes: 3}\n");
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"plan", "--model", "flat.yaml"}),
                         {"flat.yaml:2", "pyramid: true"}));
}

}  // namespace
}  // namespace trainer::testing
