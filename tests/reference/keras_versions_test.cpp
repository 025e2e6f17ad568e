// What each version of Keras has computed, as generate_versions.py recorded it.

#include <algorithm>

#include "formats/zip.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class KerasVersions : public RunTest {
 public:
  /// Returns the model's file. Its data becomes data.h5.
  std::string unpack(const std::string& version, const std::string& model) const {
    const ZipArchive zip(source_file("tests/reference/keras_files/keras_versions.zip"));
    std::string file = model + (version.starts_with('3') ? ".keras" : ".h5");
    write(file, zip.read(version + "/" + file, kMostBytes));
    write("data.h5", zip.read(version + "/" + model + ".data", kMostBytes));
    return file;
  }

  static Names scoring(const std::string& model) {
    return {"--model", model, "--data", "data.h5", "--inputs", "x", "--targets", "y"};
  }
  static Names training(const std::string& model) {
    return scoring(model) + Names{"--epochs", "3", "--no-shuffle", "--out", "run"};
  }

  std::vector<float> predict(const std::string& model) const {
    run(kNoLauncher, {"predict", "--model", model, "--data", "data.h5", "--inputs", "x", "--out",
                      "outputs.npy", "--overwrite"});
    return read_npy("outputs.npy").values;
  }
  std::vector<float> recorded(const char* name) const { return read_hdf5("data.h5", name).values; }

  void expect_trained_alike(const std::string& model) const {
    const std::vector<float> before = recorded("before");
    const auto change_to = [&](std::vector<float> after) {
      std::ranges::transform(after, before, after.begin(), std::minus());
      return after;
    };
    EXPECT_LE(relative_error(change_to(predict(model)), change_to(recorded("after"))), 1e-3);
  }

  static constexpr std::size_t kMostBytes = 1U << 20U;
};

using RecordedModel = std::pair<std::string, std::string>;

std::vector<RecordedModel> recorded_models() {
  std::vector<RecordedModel> all;
  const auto add = [&](const char* version, const char* models) {
    for (const std::string& model : split(models, ' ')) all.emplace_back(version, model);
  };
  add("2.2.4", "up_sampling multi_label frozen_batch_norm masked_loss warm_adagrad");
  add("2.3.1", "up_sampling multi_label batch_norm activity");
  add("2.2.4-tf", "up_sampling frozen_batch_norm masked_loss activity");
  add("2.10.0",
      "multi_label frozen_batch_norm masked_loss masked_batch_norm masked_rescaling masked_merges "
      "frozen_penalty decayed_schedule warm_nadam caffe torch_channels_first");
  add("3.3.3", "masked_rescaling masked_merges");
  add("3.15.1",
      "multi_label masked_stack tversky activity frozen_penalty no_reduction warm_average");
  add("3.16.0", "masked_merges masked_stack tversky caffe torch tf torch_channels_first");
  return all;
}

class KerasFormulas : public KerasVersions, public ::testing::WithParamInterface<RecordedModel> {};

TEST_P(KerasFormulas, AreThoseOfTheFilesVersion) {
  const auto& [version, name] = GetParam();
  const std::string model = unpack(version, name);
  run(kNoLauncher, training(model));
  const std::vector<float> scores = recorded("scores");
  // Batch norm scores otherwise in training.
  if (!name.ends_with("batch_norm")) {
    EXPECT_NEAR(read_column("run/history.csv", "loss").at(0), scores.at(0), 1e-4 * scores[0]);
  }
  if (name == "multi_label") {
    EXPECT_NEAR(read_column("run/history.csv", "accuracy").at(0), scores.at(1), 1e-4);
  }
  if (scores.size() > 2) {
    EXPECT_NEAR(read_column("run/history.csv", "area").at(0), scores[2], 1e-4);
  }
  const std::vector<double> losses = read_column("run/history.csv", "loss");
  const char* for_keras = version.starts_with('3') ? "run/best.keras" : "run/best.keras.h5";
  expect_trained_alike(losses.back() == std::ranges::min(losses) ? for_keras : "run/last.h5");
}

INSTANTIATE_TEST_SUITE_P(Recorded, KerasFormulas, ::testing::ValuesIn(recorded_models()),
                         [](const auto& test) {
                           std::string name = test.param.second + "_" + test.param.first;
                           std::ranges::replace_if(
                               name, [](char c) { return c == '.' || c == '-'; }, '_');
                           return name;
                         });

TEST_F(KerasVersions, RandomCropPredictsAsItsVersionDoesWhereverItGoes) {
  for (const std::string version : {"2.10.0", "3.3.3", "3.7.0", "3.16.0"}) {
    SCOPED_TRACE(version);
    const std::string model = unpack(version, "random_crop");
    EXPECT_LE(relative_error(predict(model), recorded("before")), 1e-5);
    Names exporting{"export",    "--model",     model,     "--out",
                    "new.keras", "--overwrite", "--keras", "3.16"};
    if (version == "3.7.0") {
      EXPECT_TRUE(is_refused(start(kNoLauncher, exporting), {"RandomCrop", "--keras 3.7"}));
      exporting.back() = "3.7";
    }
    run(kNoLauncher, exporting);
    EXPECT_LE(relative_error(predict("new.keras"), recorded("before")), 1e-5);
  }
}

TEST_F(KerasVersions, ExportRefusesAVersionThatWouldPredictOtherwise) {
  using Case = std::tuple<const char*, const char*, const char*, const char*>;
  for (const auto& [version, name, other, out] :
       {Case{"2.3.1", "up_sampling", "2.3.1", "new.h5"},
        Case{"2.10.0", "masked_merges", "2.15", "new.h5"},
        Case{"2.10.0", "masked_rescaling", "2.15", "new.h5"}}) {
    SCOPED_TRACE(name);
    const Names exporting{"export", "--model", unpack(version, name), "--overwrite", "--out"};
    EXPECT_TRUE(is_refused(start(kNoLauncher, exporting + Names{"new.keras"}),
                           {std::string("--keras ") + other}));
    run(kNoLauncher, exporting + Names{out, "--keras", other});
    EXPECT_LE(relative_error(predict(out), recorded("before")), 1e-5);
  }
  run(kNoLauncher, {"export", "--model", unpack("2.10.0", "masked_loss"), "--out", "same.keras"});
}

TEST_F(KerasVersions, SumsOverTheBatchSpanTheRanks) {
  for (const auto& [version, name] :
       {RecordedModel{"3.7.0", "activity"}, {"2.10.0", "masked_loss"}}) {
    run(2, training(unpack(version, name)) + Names{"--overwrite"});
    expect_trained_alike("run/last.h5");
  }
}

TEST_F(KerasVersions, AFrozenLayerKeepsItsRegularizer) {
  run(kNoLauncher, training(unpack("3.15.1", "frozen_penalty")));
  EXPECT_THAT(ZipArchive(path("run/best.keras")).read("config.json", kMostBytes),
              HasSubstr("kernel_regularizer"));
  const double frozen = read_column("run/history.csv", "loss").at(0);
  run(kNoLauncher, training("frozen_penalty.keras") + Names{"--overwrite", "--freeze", "!*"});
  EXPECT_GT(read_column("run/history.csv", "loss").at(0), frozen + 0.5);
}

TEST_F(KerasVersions, JsonWithoutAVersionIsRefusedOnlyWhereThatMatters) {
  const std::string model = unpack("3.7.0", "activity");
  write("model.json", ZipArchive(path(model)).read("config.json", kMostBytes));
  const Names job = training("model.json") + Names{"--weights", model};
  EXPECT_TRUE(is_refused(start(kNoLauncher, job), {"which version", "--keras 3.15.1"}));
  run(kNoLauncher, job + Names{"--keras", "3.7.0"});
  expect_trained_alike("run/last.h5");
  run(kNoLauncher, {"export", "--model", "model.json", "--out", "same.keras"});
}

TEST_F(KerasVersions, ARunResumesWithTheFormulasThatItBeganWith) {
  const std::string model = unpack("3.7.0", "activity");
  write("model.json", ZipArchive(path(model)).read("config.json", kMostBytes));
  const Names job = training("model.json") + Names{"--weights", model, "--resume", "--keras"};
  run(kNoLauncher, job + Names{"3.7.0", "--epochs", "1"});
  run(kNoLauncher, job + Names{"3.15.1"});
  expect_trained_alike("run/last.h5");
}

TEST_F(KerasVersions, ACrossEntropyOnALinearOutputMustSayWhatItTakes) {
  unpack("3.16.0", "tversky");
  write("linear.yaml", "[{Input: {shape: [5]}}, {Dense: {units: 1}}]");
  const Names job = training("linear.yaml") + Names{"--overwrite", "--loss"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, job + Names{"bce"}), {"{bce: {from_logits: true}}"}));
  run(kNoLauncher, job + Names{"{bce: {from_logits: true}}"});
  run(kNoLauncher, job + Names{"{bce: {from_logits: false}}"});
}

}  // namespace
}  // namespace trainer::testing
