// The way of images with objects through the commands, on the scenes of examples/shapes.

#include "formats/checkpoint.h"
#include "formats/images/image.h"
#include "support/detector_job.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Objects : public RunTest {
 public:
  Objects() {
    std::filesystem::copy(source_file("examples/shapes/scenes"), path("scenes"));
    write_job(3, 4);
  }

  void write_job(int classes, int max_objects) const {
    write("job.yaml", small_detector(classes, max_objects) +
                          "data: scenes\naugment: RandomFlip\nbatch-size: 4\nmax-steps: 2\n");
  }

  void replace(const std::string& name, const std::string& from, const std::string& to) const {
    std::string text = read(name);
    for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
      text.replace(at, from.size(), to);
    }
    write(name, text);
  }
};

TEST_F(Objects, GetTheSameScoresOnAnyRanksAndFromEvaluate) {
  // A byte after a PNG's end makes it another file.
  std::filesystem::copy(path("scenes"), path("held"));
  for (const auto& file : std::filesystem::directory_iterator(path("held"))) {
    if (file.path().extension() == ".png") File::append_to(file.path()).write("\n");
  }
  const Names job{"job.yaml",
                  "--validation",
                  "held",
                  "--learning-rate",
                  "0",
                  "--callbacks",
                  "[{ModelCheckpoint: {monitor: val_box_ap50}}]"};
  run(kNoLauncher, job + Names{"--out", "one"});
  run(3, job + Names{"--out", "all", "--validate-on", "all"});
  const Config evaluated =
      parse_json(run(2, {"evaluate", "--model", "one/best.h5", "--data", "scenes", "--json"}).out);
  EXPECT_GT(evaluated.at("box_ap50").number(), 0);
  for (const std::string name : {"box_ap", "box_ap50", "mask_ap", "mask_ap50"}) {
    const double alone = read_column("one/history.csv", "val_" + name).at(0);
    EXPECT_NEAR(read_column("all/history.csv", "val_" + name).at(0), alone, 0.02 * alone);
    EXPECT_NEAR(evaluated.at(name).number(), alone, 0.02 * alone);
  }
  EXPECT_THAT(read("one/report.html"), HasSubstr("11.png</figcaption>"));
}

TEST_F(Objects, ArePredictedWithTheIdsOfTheTrainingData) {
  replace("scenes/instances.json", R"("category_id":)", R"("category_id":7)");
  for (const std::string id : {"1", "2", "3"}) {
    replace("scenes/instances.json", R"("id":)" + id + R"(,"name")",
            R"("id":"7)" + id + R"(","name")");
  }
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  std::filesystem::create_directory(path("new"));
  std::filesystem::copy(path("scenes/05.png"), path("new/street.png"));
  const Names predict{"predict", "--model", "run/last.h5", "--data", "new", "--out"};
  run(2, predict + Names{"found"});
  Sample image, picture;
  read_image(path("new/street.png"), {.channels = 3}, image);
  read_image(path("found/street.png"), {}, picture);
  EXPECT_EQ(picture.shape(), image.shape());
  const Config first = read_json("found/results.json").items.at(0);
  EXPECT_EQ(first.at("file_name").text, "street.png");
  EXPECT_EQ(first.at("segmentation").at("size").items.at(1).integer(1), image.shape()[1]);
  EXPECT_THAT(read("found/results.json"), HasSubstr(R"("category_id": "7)"));

  run(kNoLauncher, predict + Names{"found"});
  write("found/street.png", "drawn over");
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"found"}), {"street.png", "changed"}));
  EXPECT_EQ(read("found/street.png"), "drawn over");
  write("copy.json", read("found/results.json"));
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"copy.json"}), {"--overwrite"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"scenes/instances.json"}),
                         {"does not hold predictions"}));
  std::filesystem::create_directory(path("new/old_images"));
  std::filesystem::copy(path("scenes/06.png"), path("new/old_images"));
  const Outcome among_images = start(kNoLauncher, predict + Names{"new/old_images", "--overwrite"});
  EXPECT_THAT(among_images.err, HasSubstr("Data: 2 images"));
  EXPECT_TRUE(is_refused(among_images, {"is one of the inputs"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, predict + Names{"a.npy"}), {"End --out with .json"}));
}

TEST_F(Objects, AreNeverValidatedOnWhatTheModelHasTrainedOn) {
  write("scenes/again.json", read("scenes/instances.json"));
  const Names first{"job.yaml", "--data", "scenes/instances.json", "--max-steps", "1"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, first + Names{"--validation", "scenes/again.json"}),
                         {"own files", "--validation-split"}));
  run(kNoLauncher, first + Names{"--validation-split", "0.1", "--out", "run"});

  // The categories come in another order, and the head keeps its own.
  replace("scenes/again.json", R"("id":1,"name")", R"("id":4,"name")");
  replace("scenes/again.json", R"("category_id":1)", R"("category_id":4)");
  EXPECT_THAT(
      run(kNoLauncher, {"--model", "run/last.h5", "--data", "scenes/again.json", "--seed", "5",
                        "--validation-split", "0.3", "--max-steps", "1", "--out", "more"})
          .err,
      HasSubstr("Validation data: 6 images"));
  const auto classes = [&](const char* file) {
    const Config settings = CheckpointFile(path(file)).job();
    return settings.at("preprocessing").at("targets").items.at(0).at("classes").names();
  };
  EXPECT_EQ(classes("more/last.h5"), classes("run/last.h5"));
}

TEST_F(Objects, MustFitTheModel) {
  write_job(2, 4);
  EXPECT_TRUE(is_refused(start(2, {"job.yaml"}), {"3 kinds", "'classes: 3'"}));
  write_job(3, 1);
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--rescale", "1/255"}), {"--rescale 1"}));
  EXPECT_THAT(run(kNoLauncher, {"plan", "job.yaml"}).err, HasSubstr("max_objects is 1, but"));
  EXPECT_TRUE(parse_json(run(kNoLauncher, {"plan", "job.yaml", "--data", "gone", "--json"}).out)
                  .find("ranks"));
}

TEST_F(Objects, BadImagesAreNamedOrSkippedAndChangedLabelsStopAResume) {
  std::filesystem::remove(path("scenes/50.png"));
  EXPECT_TRUE(is_refused(start(2, {"job.yaml"}), {"50.png", "--skip-bad-samples"}));
  write("scenes/07.png", "no image");
  const Names job{"job.yaml", "--skip-bad-samples", "--validation-split",
                  "0.1",      "--resume",           "--out"};
  const Outcome outcome = run(2, job + Names{"run"});
  EXPECT_THAT(outcome.err, HasSubstr("2 bad samples skipped"));
  EXPECT_THAT(outcome.err, HasSubstr("Training data: 52 images"));
  run(2, job + Names{"run", "--max-steps", "3"});
  run(2, job + Names{"whole", "--max-steps", "3"});
  EXPECT_EQ(read_weights("run/last.h5"), read_weights("whole/last.h5"));
  replace("scenes/instances.json", R"("category_id":1)", R"("category_id":2)");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job + Names{"run", "--max-steps", "4"}),
                         {"the data has changed"}));
}

}  // namespace
}  // namespace trainer::testing
