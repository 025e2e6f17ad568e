// Models that real Keras has saved, run and trained, as generate_models.py recorded it.

#include <fmt/format.h>

#include "formats/hdf5/file.h"
#include "formats/zip.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using Outputs = std::vector<std::vector<float>>;

class KerasFiles : public RunTest {
 public:
  /// Takes a model's files out of the archive of that Keras.
  void unpack(int version, const std::string& model) {
    const ZipArchive zip(
        source_file(fmt::format("tests/reference/keras_files/keras{}.zip", version)));
    for (const ZipArchive::Entry& entry : zip.entries()) {
      if (entry.name.starts_with(model + ".")) write(entry.name, zip.read(entry.name, entry.size));
    }
    data = model + ".data";
  }

  Names arrays(const std::string& file, const std::string& prefix) const {
    Names names = Hdf5File::open(path(file)).array_names();
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    return names;
  }

  Outputs read_all(const std::string& file, const std::string& prefix) const {
    Outputs all;
    for (const std::string& name : arrays(file, prefix)) {
      all.push_back(read_hdf5(file, name).values);
    }
    return all;
  }

  Names inputs() const { return {"--data", data, "--inputs", join(arrays(data, "x"), ",")}; }
  Names training() const {
    return inputs() + Names{"--targets",
                            join(arrays(data, "y"), ","),
                            "--batch-size",
                            "7",
                            "--no-shuffle",
                            "--epochs",
                            "2",
                            "--out",
                            "run"};
  }

  Outputs predict(const Names& model) const {
    run(kNoLauncher, Names{"predict", "--out", "outputs.h5", "--overwrite"} + model + inputs());
    return read_all("outputs.h5", "predictions");
  }

  static void expect_near(const Outputs& ours, const Outputs& theirs, double error = 1e-4) {
    ASSERT_EQ(ours.size(), theirs.size());
    for (std::size_t k = 0; k < ours.size(); ++k) {
      EXPECT_LE(relative_error(ours[k], theirs[k]), error);
    }
  }

  Outputs change_to(Outputs after) const {
    const Outputs before = read_all(data, "before");
    for (std::size_t k = 0; k < after.size(); ++k) {
      for (std::size_t i = 0; i < after[k].size(); ++i) after[k][i] -= before.at(k).at(i);
    }
    return after;
  }

  void expect_trained_alike(const std::string& model) const {
    expect_near(change_to(predict({"--model", model})), change_to(read_all(data, "after")), 1e-3);
  }

  std::string data;
};

class KerasModels : public KerasFiles,
                    public ::testing::WithParamInterface<std::tuple<int, const char*>> {};

TEST_P(KerasModels, PredictTrainAndComeBack) {
  const auto [version, name] = GetParam();
  unpack(version, name);
  const Names model{"--model", name + std::string(version == 2 ? ".h5" : ".keras")};
  expect_near(predict(model), read_all(data, "before"));

  const std::string result = version == 2 ? "run/best.keras.h5" : "run/best.keras";
  EXPECT_THAT(run(3, model + training()).err, ::testing::EndsWith(result + "\n"));
  const std::vector<double> losses = read_column("run/history.csv", "loss");
  expect_near({{losses.begin(), losses.end()}}, read_all(data, "loss"));
  // The loss falls, so the best model is the last.
  expect_trained_alike(result);
}

INSTANTIATE_TEST_SUITE_P(
    Saved, KerasModels,
    ::testing::Combine(::testing::Values(2, 3),
                       ::testing::Values("convolutions_1d", "convolutions_2d", "convolutions_3d",
                                         "channels_first", "activations", "normalizations",
                                         "merges", "arithmetic", "recurrent", "masking", "nested",
                                         "overlapping", "sequential", "attention",
                                         "masked_attention", "einsum_and_constraints", "frames")),
    [](const auto& test) {
      return fmt::format("{}_{}", std::get<1>(test.param), std::get<0>(test.param));
    });

TEST_F(KerasFiles, AllFormsOfOneModelAgree) {
  for (const int version : {2, 3}) {
    for (const std::string name : {"nested", "recurrent"}) {
      SCOPED_TRACE(name + std::to_string(version));
      unpack(version, name);
      const Outputs expected = read_all(data, "before");
      // Under a name that says nothing.
      write("model", read(name + (version == 2 ? ".keras" : ".h5")));
      expect_near(predict({"--model", "model"}), expected);
      const std::string weights = name + (version == 2 ? ".only.h5" : ".weights.h5");
      expect_near(predict({"--model", name + ".json", "--weights", weights}), expected);
    }
  }
}

TEST_F(KerasFiles, WeightsOfOtherNamesGoByOrder) {
  write("layers.yaml", R"(
- Input: {shape: [6, 5, 1]}
- Conv2D: {filters: 3, kernel_size: 2, activation: relu, name: a}
- BatchNormalization: {name: b}
- Flatten
- Dense: {units: 4, activation: tanh, name: c}
- Dense: {units: 3, activation: softmax, name: d}
)");
  for (const int version : {2, 3}) {
    unpack(version, "sequential");
    const std::string weights = version == 2 ? "sequential.h5" : "sequential.keras";
    expect_near(predict({"--model", "layers.yaml", "--weights", weights}),
                read_all(data, "before"));
  }
}

TEST_F(KerasFiles, CudnnLayersLoadAsLstmAndGru) {
  unpack(2, "cudnn");
  expect_near(predict({"--model", "cudnn.h5"}), read_all(data, "before"));
}

TEST_F(KerasFiles, TheOptimizerGoesOnWhereKerasLeftIt) {
  using Case = std::pair<int, std::string>;
  for (const auto& [version, file] :
       {Case{2, "warm_adam.keras"}, Case{2, "warm_old_adam.h5"}, Case{2, "warm_old_rmsprop.h5"},
        Case{2, "warm_rmsprop.h5"}, Case{3, "warm_adam.h5"}, Case{3, "warm_rmsprop.keras"}}) {
    SCOPED_TRACE(file);
    unpack(version, split(file, '.')[0]);
    const Outcome outcome = run(kNoLauncher, Names{"--model", file, "--overwrite"} + training());
    EXPECT_THAT(outcome.err, HasSubstr("goes on from its 3 steps"));
    expect_trained_alike("run/last.h5");
  }
}

TEST_F(KerasFiles, ARunResumesAndRepeatsWithoutApplyingItsEditsTwice) {
  unpack(3, "warm_adam");
  run(kNoLauncher, Names{"--model", "warm_adam.keras"} + training() + Names{"--epochs", "1"});
  std::filesystem::remove(path("warm_adam.keras"));
  run(2, {"--resume", "--out", "run", "--epochs", "2"});
  expect_trained_alike("run/best.keras");

  unpack(2, "sequential");
  const Names edits{
      "--model",
      "sequential.h5",
      "--freeze",
      "conv*",
      "--replace",
      "{dense: [{Dense: {units: 5}}, ReLU], head: {Dense: {units: 3, activation: softmax}}}"};
  EXPECT_THAT(run(kNoLauncher, edits + training() + Names{"--overwrite"}).err,
              HasSubstr("without the file's weights: 'dense/dense', 'head'"));
  EXPECT_FALSE(has("run/best.keras"));
  run(kNoLauncher, {"run/job.yaml", "--out", "again"});
  EXPECT_EQ(read_weights("again/last.h5"), read_weights("run/last.h5"));
  expect_near(predict({"--model", "again/best.keras.h5"}), predict({"--model", "run/best.h5"}));
}

TEST_F(KerasFiles, CodeThatTheFileLacksIsListedAndMended) {
  write("mend.yaml", R"yaml(
replace:
  halve: {Expression: {formula: x / 2}}
  hidden: {kernel_constraint: null}
  square: {Expression: {formula: x * x}}
)yaml");
  for (const int version : {2, 3}) {
    for (const std::string file : {"custom.h5", "custom.keras"}) {
      SCOPED_TRACE(file + std::to_string(version));
      unpack(version, "custom");
      const Names train = Names{"--model", file, "--overwrite"} + training();
      EXPECT_TRUE(
          is_refused(start(kNoLauncher, train), {"'halve'", "'square'", "replace:", "'dice'"}));
      EXPECT_TRUE(is_refused(start(kNoLauncher, Names{"mend.yaml"} + train),
                             {"--loss is missing", "'dice'", "Expression"}));
    }
    const Outcome outcome =
        run(kNoLauncher, Names{"mend.yaml", "--model", "custom.h5", "--overwrite", "--loss", "mse",
                               "--learning-rate", "0"} +
                             training());
    EXPECT_THAT(outcome.err, HasSubstr("the metric 'dice' is left out"));
    expect_near(predict({"--model", version == 2 ? "run/best.keras.h5" : "run/best.keras"}),
                read_all(data, "before"));
  }
}

TEST_F(KerasFiles, OtherKindsOfFileAreNamedWithTheRemedy) {
  unpack(3, "nested");
  const auto outcome = [&](const Names& model) { return start(kNoLauncher, model + training()); };
  EXPECT_TRUE(
      is_refused(outcome({"--model", "nested.weights.h5"}), {"Keras weights", "--weights"}));
  std::filesystem::create_directory(path("exported"));
  write("exported/saved_model.pb", "");
  EXPECT_TRUE(is_refused(outcome({"--model", "exported"}), {"SavedModel", "model.h5"}));
  write("old.json", R"({"class_name": "Sequential", "keras_version": "1.2.2", "config": []})");
  EXPECT_TRUE(is_refused(outcome({"--model", "old.json"}), {"Keras 1.2.2", "save it again"}));
}

TEST_F(KerasFiles, ExportListsAllWeightsThatDoNotFit) {
  unpack(3, "sequential");
  const Names wider{"export", "--model", "sequential.keras", "--input-shape", "7,5,2",
                    "--out",  "m.h5"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, wider),
                         {"(2, 2, 2, 3)", "(2, 2, 1, 3)", "new-layers: [conv2d, dense]"}));
  run(kNoLauncher, wider + Names{"--new-layers", "conv2d,dense"});
}

TEST_F(KerasFiles, ExportGivesSpatialDropoutOnlyWhatKerasTakes) {
  write("model.yaml",
        "[{Input: {shape: [4, 2]}}, {SpatialDropout1D: {rate: 0.5}}, {Dense: {units: 1}}]");
  run(kNoLauncher, {"export", "--model", "model.yaml", "--out", "model.keras"});
  const ZipArchive zip(path("model.keras"));
  const Config saved = parse_json(zip.read("config.json", 1U << 20U));
  const Config& dropout = saved.at("config").at("layers").items.at(1);
  ASSERT_EQ(dropout.at("class_name").text, "SpatialDropout1D");
  for (const Config& argument : dropout.at("config").items) {
    EXPECT_THAT(argument.key, ::testing::AnyOf("rate", "seed", "name", "dtype"));
  }
}

TEST_F(KerasFiles, ExportBuildsThePreprocessingIn) {
  unpack(2, "sequential");
  run(kNoLauncher,
      Names{"--model", "sequential.h5", "--rescale", "0.5", "--standardize"} + training());
  const Names from_best{"export", "--model", "run/best.h5", "--out"};
  EXPECT_THAT(run(kNoLauncher, from_best + Names{"model.keras"}).err, HasSubstr("times 0.5"));
  run(2, from_best + Names{"model.keras", "--with-preprocessing"});
  expect_near(predict({"--model", "model.keras"}), predict({"--model", "run/best.h5"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, from_best + Names{"sequential.h5"}), {"--overwrite"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, from_best + Names{"model.pt"}), {".keras"}));
}

}  // namespace
}  // namespace trainer::testing
