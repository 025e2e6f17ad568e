// Validation never meets what a model has trained on, and kept weights keep their meaning.

#include <fmt/format.h>

#include "formats/checkpoint.h"
#include "formats/yaml.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;

/// Random labels, which the model learns by heart: only a leak scores above chance.
class TrustedScores : public RunTest {
 public:
  static constexpr std::int64_t kWidth = 200;

  TrustedScores() {
    variables.push_back("TMPDIR=" + folder().string());
    write_rows("d.h5", 0, 120);
    write("job.yaml",
          "model: [{Input: {shape: [200]}}, {Dense: {units: 2, activation: softmax}}]\n"
          "data: d.h5\nloss: sparse_categorical_crossentropy\nmetrics: [accuracy]\n"
          "learning-rate: 0.05\nepochs: 4\noverwrite: true\nout: run\n");
    write(
        "pets.yaml",
        "model: [{Input: {shape: [2, 2, 1]}}, Flatten, {Dense: {units: 3, activation: softmax}}]\n"
        "data: pets\nrescale: 1/255\nloss: sparse_categorical_crossentropy\nmetrics: [accuracy]\n"
        "learning-rate: 0.3\noverwrite: true\nout: run\n");
  }

  static Tensor rows(const Tensor& all, std::int64_t first, std::int64_t count) {
    const std::int64_t width = element_count(without_batch(all.shape));
    const auto begin = all.values.begin() + first * width;
    return {with_batch(count, without_batch(all.shape)), {begin, begin + count * width}};
  }

  void write_rows(const std::string& name, std::int64_t first, std::int64_t count) const {
    fs::create_directories(path(name).parent_path());
    write_hdf5(name, {{"x", rows(x, first, count)}, {"y", rows(y, first, count)}});
  }

  /// Each class is bright in a pixel of its own.
  void write_pets(const std::string& name, const Names& classes, int first = 0) const {
    for (const std::string& pet : classes) {
      for (int i = first; i < first + 6; ++i) {
        std::string pixels(4, static_cast<char>(i));
        pixels[pet[0] % 4] = '\xf0';
        write(fmt::format("{}/{}/{}.pgm", name, pet, i), "P5 2 2 255\n" + pixels);
      }
    }
  }

  std::string said(const Names& arguments) const { return run(kNoLauncher, arguments).err; }
  double last(const std::string& out, const std::string& column) const {
    return read_column(out + "/history.csv", column).back();
  }
  Config learnt(const std::string& out, const char* side, const char* key) const {
    return CheckpointFile(path(out + "/last.h5"))
        .job()
        .at("preprocessing")
        .at(side)
        .items.at(0)
        .at(key);
  }

  /// Rewrites a checkpoint as versions did that kept no record of the samples.
  void forget_samples(const std::string& name) const {
    const Tensor kernel = read_hdf5(name, "weights/dense/kernel");
    const Tensor bias = read_hdf5(name, "weights/dense/bias");
    CheckpointContents contents{
        CheckpointFile(path(name)).job(),
        CheckpointFile(path(name)).progress(),
        "epoch\n",
        {{"weights/dense/kernel", kernel.shape, Hdf5Array::from_memory(kernel.values.data())},
         {"weights/dense/bias", bias.shape, Hdf5Array::from_memory(bias.values.data())}}};
    contents.job.set("trained-on", {});
    write_checkpoint(path(name), contents);
  }

  const Tensor x = random_tensor({300, kWidth}, 1);
  const Tensor y = random_labels({300}, 2, 2);
};

TEST_F(TrustedScores, TrainingArraysAreRefusedForValidationHoweverTheyAreNamed) {
  fs::create_symlink("d.h5", path("link.h5"));
  write_rows("part.h5", 30, 40);
  write_rows("shards/0.h5", 200, 20);
  write_rows("shards/1.h5", 100, 20);
  run(kNoLauncher, {"pack", "--data", "d.h5", "--out", "pack.h5"});
  for (const char* name : {"shards/../d.h5", "link.h5", "part.h5", "shards", "pack.h5"}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--validation", name}),
                           {"are the training samples", "--validation-split 0.2"}))
        << name;
  }
  run(kNoLauncher, {"job.yaml", "--validation-split", "0.2"});
}

TEST_F(TrustedScores, AFewDuplicatesStayAndASharedStretchIsLeftOut) {
  write_rows("few.h5", 118, 100);
  EXPECT_THAT(said({"job.yaml", "--validation", "few.h5"}), HasSubstr("data: 100 samples"));
  write_rows("more.h5", 105, 100);
  const std::string text =
      run(2, {"job.yaml", "--validation", "more.h5", "--validate-on", "all"}).err;
  EXPECT_THAT(text, AllOf(HasSubstr("data: 85 samples"), HasSubstr("Left out 15 samples")));
}

TEST_F(TrustedScores, SamplesThatWereSavedSeveralTimesStayOnOneSide) {
  write_rows("twice/0.h5", 0, 100);
  write_rows("twice/1.h5", 0, 120);
  const Names job{"job.yaml", "--data", "twice"};
  write_rows("part.h5", 30, 40);
  EXPECT_TRUE(is_refused(start(kNoLauncher, job + Names{"--validation", "part.h5"}),
                         {"all of the validation samples"}));
  const Names split = job + Names{"--split", "last", "--validation-split", "0.25"};
  EXPECT_THAT(run(2, split).err,
              AllOf(HasSubstr("Validation data: 20 samples"), HasSubstr("Left out 35 samples")));
  write_rows("twice/1.h5", 0, 100);
  EXPECT_TRUE(is_refused(start(kNoLauncher, split), {"several times", "--validation-split 0"}));
  run(kNoLauncher, job + Names{"--validation-split", "0"});
}

TEST_F(TrustedScores, OneFileIsNeverOnBothSides) {
  write_pets("pets", {"ant", "bee", "cat"});
  write_pets("held", {"ant", "bee", "cat"}, 10);
  fs::copy(path("pets/ant/0.pgm"), path("held/ant/copy.pgm"));
  run(kNoLauncher, {"pets.yaml", "--validation", "held"});
  fs::create_hard_link(path("pets/ant/1.pgm"), path("held/ant/link.pgm"));
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"pets.yaml", "--validation", "held"}), {"link.pgm"}));
  run(kNoLauncher, {"pack", "--data", "pets", "--out", "pets.h5"});
  fs::rename(path("pets"), path("moved"));
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"pets.yaml", "--data", "moved", "--validation", "pets.h5"}),
                 {"all of the validation samples"}));

  std::string list = "file,label\n";
  for (int i = 0; i < 36; ++i) {
    list += fmt::format("moved/{0}/{1}.pgm,{0}\n", Names{"ant", "bee", "cat"}[i % 3], i / 3 % 6);
  }
  write("twice.csv", list);
  const Names twice{"pets.yaml", "--data",  "twice.csv", "--validation-split",
                    "0.2",       "--split", "last"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, twice), {"several times", "--split-by"}));
  run(kNoLauncher, twice + Names{"--inputs", "file", "--split-by", "file"});
}

TEST_F(TrustedScores, ACheckpointsSplitGoesOnAndResumesExactly) {
  run(kNoLauncher, {"job.yaml", "--validation-split", "0.25", "--seed", "3"});
  const Names next{"--model", "run/last.h5", "--validation-split", "0.25", "--overwrite", "--data"};
  const Names frozen{"--learning-rate", "0", "--out", "next"};
  fs::rename(path("d.h5"), path("moved.h5"));
  run(2, next + Names{"moved.h5"} + frozen);
  EXPECT_NEAR(last("next", "val_loss"), last("run", "val_loss"), 1e-5);

  write_rows("other.h5", 200, 100);
  EXPECT_THAT(said(next + Names{"other.h5"} + frozen), Not(HasSubstr("goes on from")));

  write_rows("grown.h5", 0, 160);
  EXPECT_THAT(said(next + Names{"grown.h5", "--epochs", "2", "--out", "whole"}),
              HasSubstr("Validation data: 40 samples"));
  EXPECT_LT(last("whole", "val_accuracy"), 0.7);
  run(kNoLauncher, next + Names{"grown.h5", "--out", "broken"});
  fs::remove_all(path("run"));
  run(kNoLauncher, {"--out", "broken", "--resume", "--epochs", "2"});
  EXPECT_EQ(read("broken/history.csv"), read("whole/history.csv"));
}

TEST_F(TrustedScores, AModelThatHasSeenEverySampleCannotBeValidatedOnThem) {
  run(kNoLauncher, {"job.yaml"});
  const Names next{"job.yaml", "--weights", "run/last.h5", "--out", "next"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, next + Names{"--validation-split", "0.2"}),
                         {"every sample", "--validation-split 0"}));
  write_rows("other.h5", 200, 100);
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, next + Names{"--data", "other.h5", "--validation", "d.h5"}),
                 {"run/last.h5 has trained on"}));
  run(kNoLauncher, next + Names{"--validation-split", "0"});
  run(kNoLauncher, next + Names{"--validation", "other.h5"});
}

TEST_F(TrustedScores, AnExportedOrAReleasedModelKeepsItsSplitToo) {
  run(kNoLauncher, {"job.yaml", "--validation-split", "0.25", "--seed", "3"});
  run(kNoLauncher, {"export", "--model", "run/last.h5", "--out", "m.keras"});
  forget_samples("run/last.h5");
  const Names next{"job.yaml", "--validation-split", "0.25", "--learning-rate", "0", "--out",
                   "next",     "--weights"};
  for (const char* weights : {"m.keras", "run/last.h5"}) {
    run(kNoLauncher, next + Names{weights});
    EXPECT_NEAR(last("next", "val_loss"), last("run", "val_loss"), 1e-5) << weights;
  }
  write_rows("fewer.h5", 40, 80);
  run(kNoLauncher, next + Names{"run/last.h5", "--data", "fewer.h5"});
  EXPECT_EQ(last("next", "accuracy"), 1);
  EXPECT_THAT(read("next/train.log"), HasSubstr("goes on from"));

  write_rows("d.h5", 150, 150);
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, next + Names{"run/last.h5"}), {"has changed", "new name"}));
  fs::rename(path("d.h5"), path("new.h5"));
  run(kNoLauncher, next + Names{"run/last.h5", "--data", "new.h5"});
}

TEST_F(TrustedScores, AKeptHeadKeepsItsClassesAndANewOneTakesNewOnes) {
  write_pets("pets", {"ant", "bee", "cat"});
  run(kNoLauncher, {"pets.yaml", "--epochs", "20"});
  const auto go_on = [&](const Names& classes, const Names& flags = {}) {
    fs::remove_all(path("some"));
    write_pets("some", classes, 10);
    return start(
        kNoLauncher,
        Names{"--model", "run/last.h5", "--data", "some", "--out", "more", "--overwrite"} + flags);
  };
  const auto classes_after = [&](const Names& classes, const Names& flags = {}) {
    const Outcome outcome = go_on(classes, flags);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    return learnt("more", "targets", "classes").names();
  };
  EXPECT_THAT(classes_after({"bee", "cat"}), ElementsAre("ant", "bee", "cat"));
  EXPECT_EQ(last("more", "accuracy"), 1);
  EXPECT_THAT(classes_after({"bee", "cat", "dog"}), ElementsAre("dog", "bee", "cat"));
  EXPECT_GE(last("more", "accuracy"), 0.66);
  EXPECT_THAT(classes_after({"dog", "emu"}), ElementsAre("dog", "emu"));
  EXPECT_THAT(classes_after({"bee", "cat"}, {"--replace", "{dense: {units: 2}}"}),
              ElementsAre("bee", "cat"));

  EXPECT_TRUE(is_refused(go_on({"cat", "dog"}), {"'dog'", "--classes", "--new-layers dense"}));
  EXPECT_THAT(classes_after({"cat", "dog"}, {"--new-layers", "dense"}), ElementsAre("cat", "dog"));
  EXPECT_THAT(classes_after({"cat", "dog"}, {"--classes", "ant,dog,cat"}),
              ElementsAre("ant", "dog", "cat"));
}

TEST_F(TrustedScores, AModelWithoutClassNamesMustBeToldThemWhereTheDataLacksOne) {
  // Its units are those of cat, bee and ant, which are bright in the pixels 3, 2 and 1.
  write_hdf5("pets.h5", {{"x", {{3, 2, 2, 1}, {0, 0, 0, 240, 0, 0, 240, 0, 0, 240, 0, 0}}},
                         {"y", {{3}, {0, 1, 2}}}});
  run(kNoLauncher, {"pets.yaml", "--data", "pets.h5", "--epochs", "20"});
  write_pets("some", {"ant", "bee"});
  const Names evaluate{"evaluate", "--model", "run/last.h5", "--data", "some"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, evaluate), {"2 of the 3 classes", "--classes"}));
  EXPECT_THAT(run(kNoLauncher, evaluate + Names{"--classes", "cat,bee,ant"}).out,
              HasSubstr("accuracy 1.0000"));
}

TEST_F(TrustedScores, KeptWeightsKeepTheirStatistics) {
  run(kNoLauncher, {"job.yaml", "--standardize"});
  write_rows("other.h5", 200, 10);
  const Names next{"--model", "run/last.h5", "--data", "other.h5", "--out"};
  run(kNoLauncher, next + Names{"kept"});
  run(kNoLauncher, next + Names{"anew", "--new-statistics"});
  EXPECT_EQ(to_yaml(learnt("kept", "inputs", "mean")), to_yaml(learnt("run", "inputs", "mean")));
  EXPECT_NE(to_yaml(learnt("anew", "inputs", "mean")), to_yaml(learnt("run", "inputs", "mean")));
}

}  // namespace
}  // namespace trainer::testing
