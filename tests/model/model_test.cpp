#include "model/model.h"

#include <cmath>
#include <numeric>
#include <random>

#include "formats/yaml.h"
#include "model/edits.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

Model model_of(const std::string& layers) { return Model(parse_yaml(layers, "model.yaml")); }

TEST(Model, TheExampleHasKerasNamesShapesAndCount) {
  const Model model(read_yaml(source_file("examples/fashion-mnist/job.yaml")).at("model"));
  Names variables;
  for (const Variable& variable : model.variables()) {
    variables.push_back(variable.path + to_string(variable.shape));
  }
  EXPECT_THAT(variables,
              ::testing::ElementsAre("conv2d/kernel(3, 3, 1, 32)", "conv2d/bias(32)",
                                     "conv2d_1/kernel(3, 3, 32, 64)", "conv2d_1/bias(64)",
                                     "dense/kernel(3136, 128)", "dense/bias(128)",
                                     "dense_1/kernel(128, 10)", "dense_1/bias(10)"));
  EXPECT_EQ(model.parameter_count(), 421642);
}

TEST(Model, TakesKerasAliasesAndAnInputShapeOnTheFirstLayer) {
  EXPECT_EQ(
      model_of("[{Convolution2D: {filters: 2, kernel_size: 3, input_shape: [8, 8, 1]}}, MaxPool2D, "
               "{GlobalAvgPool2D: {keepdims: true}}]")
          .outputs()[0]
          .shape,
      (Shape{1, 1, 2}));
}

TEST(Model, MistakesAreRefusedWithLineCauseAndRemedy) {
  const std::vector<std::pair<std::string, Names>> mistakes{
      {"Conv2D: {filter: 4, kernel_size: 3}", {"model.yaml:2", "'filter'", "'filters'"}},
      {"Dense: {units: 4, activaton: relu}", {"'activaton'", "'activation'"}},
      {"Dense: {units:4}", {"space after the colon"}},
      {"Dense: 4", {"named arguments", "Dense: {units: 4}"}},
      {"relu", {"Activation: {activation: relu}"}},
      {"Dense: {units: 1, activation: softmax}", {"always 1"}},
      {"Dense:\n  units: 4", {"indented"}},
      {"Dense", {"needs the argument 'units'"}},
      {"Dense: {units: 4, activation: rellu}", {"'relu'"}},
      {"Dropout: {rate: 30}", {"rate is '30'", "below 1"}},
      {"Conv2D: {filters: 4, kernel_size: 9}",
       {"model.yaml:2", "'conv2d'", "(8, 8, 3)", "padding: same"}},
      {"Conv2D: {filters: 4, kernel_size: [3, 3, 3]}", {"a list of 2"}},
      {"Conv2D: {filters: 4, kernel_size: 3, groups: 2}", {"3 input channels", "divides both"}},
      {"Conv3D: {filters: 4, kernel_size: 3}", {"(depth, height, width, channels)", "(8, 8, 3)"}},
      {"Dense: {units: 2000000000}", {"limit"}},
      {"Add", {"'inputs'"}},
      {"Add: {inputs: [image, imgae]}", {"'imgae'", "'image'"}},
      {"MaxPooling2D: {name: small}\n- Add: {inputs: [image, small]}", {"(8, 8, 3) and (4, 4, 3)"}},
      {"Flatten: {name: image}", {"no earlier layer has"}},
      {"Flatten: {name: lost}\n- Flatten: {inputs: image}", {"nothing reads", "'lost'"}},
      {"Concatenate: {inputs: [image, image], axis: 0}", {"Axis 0 is the batch"}}};
  for (const auto& mistake : mistakes) {
    const std::string refusal = refusal_of(
        [&] { model_of("- Input: {shape: [8, 8, 3], name: image}\n- " + mistake.first); });
    for (const std::string& word : mistake.second) {
      EXPECT_THAT(refusal, HasSubstr(word)) << mistake.first;
    }
  }
}

Names paths_of(const Model& model, Variable::Role role) {
  Names paths;
  for (const Variable& variable : model.variables()) {
    if (variable.role == role) paths.push_back(variable.path);
  }
  return paths;
}

constexpr const char* kTwins = R"(
- Input: {shape: [null, 3], name: left}
- Input: {shape: [null, 3], name: right}
- Sequential: {name: branch, inputs: left, layers: [{Dense: {units: 4, use_bias: false}}, {Dense: {units: 2, use_bias: false}}]}
- Reuse: {layer: branch, inputs: right, name: twin}
- Subtract: {inputs: [branch, twin]}
- Dense: {units: 1, use_bias: false}
)";

TEST(Model, SharedLayersHaveOneSetOfWeightsAndFreeSizesStayFree) {
  const Model model = model_of(kTwins);
  EXPECT_EQ(paths_of(model, Variable::Role::trainable),
            (Names{"branch/dense/kernel", "branch/dense_1/kernel", "dense/kernel"}));
  EXPECT_EQ(model.outputs()[0].shape, (Shape{kFree, 1}));
  EXPECT_EQ(model.output_shapes({{7, 3}, {7, 3}})[0], (Shape{7, 1}));
  EXPECT_THAT(
      refusal_of([] { model_of("[{Input: {shape: [null, 3]}}, Flatten, {Dense: {units: 1}}]"); }),
      HasSubstr("--input-shape"));
}

TEST(Model, EditsFindLayersByNameOrPathAndKeepTheOthersNames) {
  ModelDescription layers = ModelDescription::read(parse_yaml(kTwins, "model.yaml"));
  const auto flag = [](const char* text) { return parse_yaml(text, "job.yaml"); };
  EXPECT_EQ(replace_layers(layers, flag("{branch/dense: [ReLU, ELU], dense: {units: 5}}")),
            (Names{"branch/dense", "dense"}));
  freeze_layers(layers, flag("[bra*]"));
  set_input_shapes(layers, flag("9,6"));
  const Model model(layers);
  EXPECT_EQ(paths_of(model, Variable::Role::frozen), Names{"branch/dense_1/kernel"});
  EXPECT_EQ(model.outputs()[0].shape, (Shape{9, 5}));
  EXPECT_THAT(refusal_of([&] { freeze_layers(layers, flag("decoder*")); }), HasSubstr("fits none"));
  EXPECT_THAT(refusal_of([&] { replace_layers(layers, flag("{twon: Identity}")); }),
              HasSubstr("'twin'"));
}

TEST(Model, FindsFreeSizesThatOnlyOneInEachStrideFits) {
  // The branches meet only where the size leaves 40 when it is divided by 48.
  const Model model = model_of(R"(
- Input: {shape: [null, 1], name: x}
- MaxPooling1D: {pool_size: 48}
- UpSampling1D: {size: 48, name: coarse}
- Cropping1D: {cropping: 20, inputs: x, name: fine}
- Add: {inputs: [coarse, fine]}
)");
  EXPECT_EQ(model.fitting_size(), 88);
  EXPECT_EQ(model.outputs()[0].shape, (Shape{kFree, 1}));
}

TEST(ModelDescription, WritesOneConfigForEachWayToSayTheSame) {
  const auto written = [](const std::string& text) {
    return to_yaml(ModelDescription::read(parse_yaml(text, "model.yaml")).to_config());
  };
  const std::string plain = written("[{Input: {shape: [2], name: x}}, {ReLU: {inputs: [x]}}, ELU]");
  EXPECT_EQ(written("{layers: [{Input: {name: x, shape: [2]}}, {ReLU: {inputs: x}}, {ELU: {}}]}"),
            plain);
  EXPECT_EQ(written(written(kTwins)), written(kTwins));
  EXPECT_EQ(model_of(written(kTwins)).parameter_count(), model_of(kTwins).parameter_count());
}

TEST(Initializer, OrthogonalMatricesAreOrthogonalEitherWayRound) {
  for (const Shape& shape : {Shape{5, 12}, Shape{12, 5}}) {
    std::vector<float> values(60);
    Initializer::orthogonal().fill(values, shape, 0, "kernel");
    const auto at = [&](int vector, int i) {
      return values[shape[0] == 5 ? vector * 12 + i : i * 5 + vector];
    };
    for (int pair = 0; pair < 25; ++pair) {
      float dot = 0;
      for (int i = 0; i < 12; ++i) dot += at(pair / 5, i) * at(pair % 5, i);
      EXPECT_NEAR(dot, pair / 5 == pair % 5 ? 1 : 0, 1e-5);
    }
  }
}

TEST(Model, AnyTypingMistakeGivesAModelOrARefusal) {
  const std::string whole =
      to_yaml(read_yaml(source_file("tests/reference/keras_files/images.yaml")).at("model"));
  const std::string keys = "0123456789-.,:[]{} \nae";
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = whole;
    text.replace(random() % text.size(), random() % 3, 1 + random() % 2,
                 keys[random() % keys.size()]);
    ASSERT_NO_THROW(refused += refusal_of([&] { model_of(text); }).empty() ? 0 : 1) << text;
  }
  EXPECT_GT(refused, 1000);
}

TEST(Initializer, DrawsKerasDistributions) {
  struct Expectation {
    const char* config;
    double mean, deviation, largest;
  };
  // The kernel's fan-in is 180, and its fan-out 900.
  const Shape shape{3, 3, 20, 100};
  const double he = std::sqrt(2.0 / 180);
  for (const Expectation& expected : std::vector<Expectation>{
           {"glorot_uniform", 0, std::sqrt(2.0 / 1080), std::sqrt(6.0 / 1080)},
           {"HeNormal", 0, he, 2 * he / 0.8796},
           {"lecun_uniform", 0, std::sqrt(1.0 / 180), std::sqrt(3.0 / 180)},
           {"{VarianceScaling: {scale: 4, mode: fan_out, distribution: uniform}}", 0, 2.0 / 30,
            std::sqrt(12.0) / 30},
           {"{RandomUniform: {minval: 1, maxval: 2}}", 1.5, std::sqrt(1.0 / 12), 2},
           {"truncated_normal", 0, 0.05 * 0.8796, 0.1},
           {"ones", 1, 0, 1}}) {
    std::vector<float> values(element_count(shape));
    Initializer::parse(parse_yaml(expected.config, "")).fill(values, shape, 0, "kernel");
    const double mean = std::reduce(values.begin(), values.end(), 0.0) / 18000;
    double variance = 0;
    for (const float value : values) variance += (value - mean) * (value - mean) / 18000;
    EXPECT_NEAR(mean, expected.mean, 0.03 * expected.deviation) << expected.config;
    EXPECT_NEAR(std::sqrt(variance), expected.deviation, 0.02 * expected.deviation)
        << expected.config;
    EXPECT_NEAR(std::ranges::max(values), expected.largest, 0.005 * expected.largest)
        << expected.config;
  }
}

}  // namespace
}  // namespace trainer::testing
