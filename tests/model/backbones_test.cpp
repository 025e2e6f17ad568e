// Backbones, patterns, and the files that their weights come in.

#include "model/backbones.h"

#include <algorithm>
#include <random>

#include "formats/safetensors.h"
#include "formats/yaml.h"
#include "model/edits.h"
#include "model/model.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

Config yaml(const std::string& text) { return parse_yaml(text, "model.yaml"); }

ModelDescription description_of(const std::string& layers) {
  auto model = ModelDescription::read(yaml("- Input: {shape: [32, 32, 3]}\n- " + layers));
  expand_backbones(model);
  return model;
}

/// The operations that lead to the model's output.
Names operations_of(const std::string& layers) {
  Graph graph;
  graph.place(Model(description_of(layers)).lower(graph, {}).outputs[0], {});
  graph.prune();
  Names names;
  for (const Node& node : graph.nodes()) names.emplace_back(node.operation.traits().name);
  return names;
}

TEST(Backbones, HaveTimmsParameterCounts) {
  using Count = std::pair<const char*, std::int64_t>;
  for (const Count& count :
       {Count{"ResNet18", 11'689'512}, {"ResNet34", 21'797'672}, {"ResNet50", 25'557'032}}) {
    const Model model(description_of(count.first));
    std::int64_t trained = 0;
    for (const Variable& variable : model.variables()) {
      if (variable.role == Variable::Role::trainable) trained += element_count(variable.shape);
    }
    EXPECT_EQ(trained, count.second);
  }
}

TEST(Backbones, TheLayerAfterAPyramidGetsAllStages) {
  const Model model(description_of(
      "ResNet18: {width: 2, pyramid: true}\n"
      "- Expression: {formula: 'x4 + max(x1, axis=(1, 2, 3), keepdims=True) + "
      "max(x2, axis=(1, 2, 3), keepdims=True) + max(x3, axis=(1, 2, 3), keepdims=True)'}"));
  EXPECT_EQ(model.describe().back().inputs,
            (std::vector<Shape>{{8, 8, 2}, {4, 4, 4}, {2, 2, 8}, {1, 1, 16}}));
}

TEST(Backbones, MayReadEachFrameOfAClip) {
  const Model model(
      yaml("- Input: {shape: [3, 32, 32, 3]}\n- TimeDistributed: {name: frames, layer: {ResNet18: "
           "{width: 2, include_top: false, pooling: max, weights: w}}}"));
  EXPECT_EQ(model.outputs()[0].shape, (Shape{3, 16}));
  EXPECT_EQ(backbones_of(model.description()).at(0).path, "frames");
  EXPECT_EQ(model.variables()[0].path, "frames/conv1/kernel");
}

TEST(Backbones, MistakesAreRefusedByTheirLine) {
  const std::vector<std::pair<std::string, Names>> mistakes{
      {"Resnet18", {"'ResNet18'"}},
      {"ResNet18: {weight: w}", {"'weights'"}},
      {"ResNet18: {weights: imagenet}", {"download-weights.sh"}},
      {"ResNet18: {include_top: false, classes: 3}", {"classes", "no effect"}},
      {"ResNet18: {pyramid: true, include_top: true}", {"pyramid", "no effect"}},
      {"ResNet18: {pooling: avg}", {"pooling", "include_top: false"}},
      {"Rescaling: {scale: 1/255}\n- ResNet18", {"'rescaling'", "white: 1"}},
      {"Dense: {units: 1}\n- ResNet18", {"'resnet18'", "(32, 32, 1)", "3 channels"}}};
  for (const auto& mistake : mistakes) {
    const std::string refusal = refusal_of([&] { Model(description_of(mistake.first)); });
    EXPECT_THAT(refusal, HasSubstr("model.yaml:"));
    for (const std::string& word : mistake.second) EXPECT_THAT(refusal, HasSubstr(word));
  }
}

TEST(Backbones, PaddingIsCopiedOnlyWhereAWindowCannotDoIt) {
  const auto copies = [](const std::string& layers) {
    return std::ranges::count(operations_of(layers), "pad");
  };
  EXPECT_EQ(copies("ResNet50: {width: 2}"), 0);
  EXPECT_EQ(copies("ZeroPadding2D\n- DepthwiseConv2D: {kernel_size: 3}"), 0);
  EXPECT_EQ(copies("ZeroPadding2D\n- Conv2D: {filters: 2, kernel_size: 1}"), 1);
  EXPECT_EQ(copies("ZeroPadding2D\n- MaxPooling2D"), 1);  // Zeros may win.
  EXPECT_EQ(copies("ReLU\n- ZeroPadding2D\n- AveragePooling2D"), 1);
}

TEST(Patterns, FreezeByNamePathOrTypeWithExceptions) {
  const auto trained = [](const std::string& patterns) {
    ModelDescription description = description_of("ResNet18: {name: net, width: 2}");
    freeze_layers(description, yaml(patterns));
    const Model model(description);
    Names paths;
    for (const Variable& variable : model.variables()) {
      if (variable.role != Variable::Role::frozen) paths.push_back(variable.path);
    }
    return paths;
  };
  EXPECT_EQ(trained("['*bn*']").size(), 22U);  // 20 kernels, and the head.
  EXPECT_EQ(trained("[BatchNormalization]"), trained("['*bn*']"));
  EXPECT_EQ(trained("[net, '!fc']"), (Names{"net/fc/kernel", "net/fc/bias"}));
  EXPECT_EQ(trained("['*', '!layer4.1.*', '*bn2', '*.bn1', '*conv1']"),
            Names{"net/layer4.1.conv2/kernel"});
  EXPECT_THAT(refusal_of([&] { trained("['!head']"); }), HasSubstr("fits none"));
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string refusal_of_file(const Path& path) {
  return refusal_of([&] {
    const SafetensorsFile file(path);
    for (const auto& entry : file.arrays()) {
      std::vector<float> values(std::min<std::int64_t>(element_count(entry.second.shape), 1000));
      file.read(entry.first, values);
    }
  });
}

TEST(Safetensors, BadFilesAreRefusedWithTheCause) {
  const auto one = [](const std::string& type, const std::string& shape, const std::string& ends) {
    return safetensors(R"({"a":{"dtype":")" + type + R"(","shape":[)" + shape +
                           R"(],"data_offsets":[)" + ends + "]}}",
                       "12345678");
  };
  const Workspace workspace;
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{
           {"", "does not start"},
           {std::string("\0\0\0\x10\0\0\0\0{", 9), "limit is 16"},
           {safetensors("{}   ").substr(0, 11), "within its header"},
           {safetensors("{" + std::string(100'000, '[')), "nested"},
           {safetensors("{]"), "not valid JSON"},
           {safetensors(R"({"a":3})"), "lacks"},
           {one("F32", "-2", "0,8"), "lacks"},
           {one("F32", "1,1,1,1,1,1,1,1,2", "0,8"), "at most 8"},
           {one("F32", "3", "0,12"), "ends before"},
           {one("F32", "4294967296,4294967296", "0,0"), "not as many"},
           {one("U8", "8", "0,8"), "'U8'"}}) {
    EXPECT_THAT(refusal_of_file(workspace.write("w", bad.first)), HasSubstr(bad.second));
  }
}

TEST(Safetensors, AnyFileReadsBackAndAnyDamageIsRefusedOrHarmless) {
  const Workspace workspace;
  std::mt19937 random(1);
  for (unsigned round = 0; round < 200; ++round) {
    Shape shape(random() % 4);
    for (std::int64_t& size : shape) size = static_cast<std::int64_t>(random() % 4);
    const Tensor tensor = random_tensor(shape, round);
    const std::string name = "\"[[[\\" + std::to_string(round);
    write_safetensors(workspace.path("w"),
                      {{"first", {1}, std::vector{1.0F}}, {name, shape, tensor.values}});
    const SafetensorsFile file(workspace.path("w"));
    std::vector<float> values(tensor.values.size());
    file.read(name, values);
    EXPECT_EQ(file.arrays().at(name).shape, shape);
    EXPECT_EQ(values, tensor.values);

    std::string bytes = workspace.read("w");
    EXPECT_NE(refusal_of_file(workspace.write("cut", bytes.substr(0, random() % bytes.size()))),
              "");
    bytes[random() % bytes.size()] = "019[]{}\",\\-\0"[random() % 12];
    EXPECT_NO_THROW(refusal_of_file(workspace.write("damaged", bytes)));
  }
}

}  // namespace
}  // namespace trainer::testing
