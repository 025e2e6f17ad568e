#include "interop/keras/versions.h"

#include <fmt/format.h>

#include "formats/yaml.h"
#include "interop/keras/import/compilation.h"
#include "interop/keras/import/departures.h"
#include "interop/keras/json.h"
#include "step/optimizer.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class KerasArguments : public ::testing::Test, public Workspace {
 public:
  /// A Sequential of that version, whose layers follow an input of shape (4, 4, 1).
  keras::KerasFile file_of(const std::string& version, const std::string& layers,
                           const std::string& input = "",
                           const std::string& compiled = "{}") const {
    const std::string json = fmt::format(
        R"({{"class_name": "Sequential", "keras_version": "{}", "compile_config": {}, "config": {{
            "layers": [{{"class_name": "InputLayer", "config": {{"name": "x", {}
                         "batch_input_shape": [null, 4, 4, 1]}}}}, {}]}}}})",
        version, compiled, input, layers);
    return keras::KerasFile::open(write("model.json", json)).value();
  }

  static std::string refusal(const keras::KerasFile& file) {
    return refusal_of([&] { const Model model(keras::import_model(file).description); });
  }

  keras::Compilation compilation(const std::string& version, const std::string& compiled) const {
    const keras::KerasFile file =
        file_of(version, R"({"class_name": "Flatten", "config": {}})", "", compiled);
    return keras::import_compilation(file, keras::import_model(file));
  }

  static Names departures(const char* version, const std::string& layers, const char* job = "{}") {
    return keras::departures(Model(RunTest::parse_json(layers)), RunTest::parse_json(job),
                             keras::Version::parse(version), {true});
  }
};

TEST_F(KerasArguments, VersionsAreInTheOrderOfTheirRelease) {
  const Names versions = split(
      "2.0.8 2.2.4 2.3.1 2.1.6-tf 2.2.4-tf1.14 2.2.4-tf1.15 2.2.4-tf 2.3.0-tf "
      "2.4.0 2.9 2.10.0 2 3.0.1 3.0.2 3.9.2 3.16 3.16.1 3",
      ' ');
  for (std::size_t i = 1; i < versions.size(); ++i) {
    EXPECT_LT(keras::Version::parse(versions[i - 1]).order(),
              keras::Version::parse(versions[i]).order())
        << versions[i];
  }
}

TEST_F(KerasArguments, TheLayersTellWhichTensorFlowHasSavedThem) {
  const auto version = [&](const char* initializer, const char* input) {
    return file_of("2.2.4-tf",
                   fmt::format(R"({{"class_name": "Dense", "config": {{"units": 1,
        "bias_initializer": {{"class_name": "Zeros", "config": {{{}}}}}}}}})",
                               initializer),
                   input)
        .version.text;
  };
  EXPECT_EQ(version(R"("dtype": "float32")", R"("sparse": false,)"), "2.2.4-tf1.14");
  EXPECT_EQ(version(R"("dtype": "float32")", R"("sparse": false, "ragged": false,)"),
            "2.2.4-tf1.15");
  EXPECT_EQ(version("", R"("sparse": false,)"), "2.2.4-tf");
}

TEST_F(KerasArguments, ThatWouldChangeALayerAreRefused) {
  const char* flatten = R"({"class_name": "Flatten", "config": {"future_option": null}})";
  EXPECT_EQ(refusal(file_of("3.15.1", flatten, R"("sparse": true, "dtype": "int32",)")), "");
  EXPECT_THAT(refusal(file_of("3.15.1", flatten, R"("ragged": true,)")), HasSubstr("ragged"));
  using Case = std::pair<const char*, const char*>;
  for (const auto& [layer, word] :
       {Case{R"({"class_name": "Softmax", "config": {"axis": null}})", "axis"},
        {R"({"class_name": "Dense", "config": {"units": 1, "dtype": "int8_from_float32"}})",
         "dtype"},
        {R"({"class_name": "TimeDistributed", "config": {"future_option": 1,
                "layer": {"class_name": "Flatten", "config": {}}}})",
         "future_option"},
        {R"({"class_name": "Sequential", "config": {"future_option": 1,
                "layers": [{"class_name": "Flatten", "config": {}}]}})",
         "future_option"}}) {
    EXPECT_THAT(refusal(file_of("3.15.1", layer)), HasSubstr(word));
  }
}

TEST_F(KerasArguments, OfTheCompilationAreKeptOrRefused) {
  const std::string settings = to_yaml(compilation("2.10.0", R"({"run_eagerly": true,
      "loss": {"class_name": "LossFunctionWrapper", "config": {"fn": "huber", "delta": 3, "reduction": null}},
      "metrics": [{"class_name": "MeanMetricWrapper", "config": {"name": "error", "fn": "mae"}}, "mse"],
      "weighted_metrics": ["mse"]})")
                                           .settings);
  for (const char* kept : {"delta: 3", "reduction: none", "name: error", "name: weighted_mse"}) {
    EXPECT_THAT(settings, HasSubstr(kept));
  }
  EXPECT_THAT(compilation("3.15.1", R"({"loss": "mse", "future_option": 1})").obstacle,
              HasSubstr("future_option"));
  const Config optimizer =
      compilation("3.15.1",
                  R"({"optimizer": {"class_name": "SGD", "config": {"future_option": false}}})")
          .settings.at("optimizer");
  EXPECT_THAT(refusal_of([&] { Optimizer::parse(optimizer); }), HasSubstr("future_option"));
}

TEST_F(KerasArguments, WhereKerasIgnoresTheModelALineSaysSoOnce) {
  using ::testing::ElementsAre;
  const std::string dropout =
      "[{Input: {shape: [3]}}, {Dropout: {rate: 0.5, training: true}},"
      " {Dropout: {rate: 0.5, training: true}}, {Dense: {units: 3, activation: sigmoid}}]";
  EXPECT_THAT(departures("3.15.1", dropout, "{loss: bce}"),
              ElementsAre(HasSubstr("training=True")));
  EXPECT_THAT(departures("2.15.0", dropout, "{loss: categorical_crossentropy}"),
              ElementsAre(HasSubstr("puts a softmax")));
  EXPECT_THAT(departures("2.3.1", dropout, "{loss: categorical_crossentropy}"), ElementsAre());
  const auto decoder = [](const char* first) {
    return fmt::format(
        "[{{Input: {{shape: [2], name: h}}}}, {{Input: {{shape: [4, 3]}}}},"
        " {{{}: {{name: x}}}}, {{GRU: {{units: 2, inputs: [x, h]}}}}]",
        first);
  };
  EXPECT_THAT(departures("3.15.1", decoder("Masking")), ElementsAre(HasSubstr("initial_state")));
  EXPECT_THAT(departures("3.15.1", decoder("Identity")), ElementsAre());
}

TEST_F(KerasArguments, AnImageOutputMustCoverTheSamePartInPrediction) {
  const auto crop = [&](const char* version) {
    return refusal(file_of(
        version,
        R"({"class_name": "RandomCrop", "config": {"name": "crop", "height": 2, "width": 2}})"));
  };
  EXPECT_THAT(crop("2.15.0"), HasSubstr("replace: {crop: {inference: center}}"));
  EXPECT_EQ(crop("3.15.1"), "");
}

}  // namespace
}  // namespace trainer::testing
