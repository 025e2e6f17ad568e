// Imported ONNX files against ONNX Runtime and PyTorch, as onnx_import.py recorded them.

#include <random>

#include "formats/images/png_writer.h"
#include "formats/onnx.h"
#include "interop/onnx/import/model.h"
#include "model/model.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

std::string fixture(const std::string& name) {
  return source_file("tests/reference/onnx_files/") + name;
}

class OnnxImport : public RunTest {
 public:
  void expect_outputs(const std::string& model, const std::string& data, const std::string& array) {
    run(kNoLauncher, {"predict", "--model", model, "--data", data, "--out", "outputs.npy"});
    const Tensor expected = read_hdf5(data, array);
    EXPECT_EQ(read_npy("outputs.npy").shape, expected.shape);
    EXPECT_LE(relative_error(read_npy("outputs.npy").values, expected.values), 1e-4);
  }

  Outcome train(int ranks, const std::string& name, Names more = {}) {
    more.insert(
        more.end(),
        {"--model", fixture(name + ".onnx"), "--data", fixture(name + ".h5"), "--loss",
         name == "oddities" ? "mse" : "sparse_categorical_crossentropy", "--optimizer", "sgd",
         "--learning-rate", "0.1", "--epochs", "3", "--batch-size", "5", "--out", "run"});
    return run(ranks, more);
  }

  Outcome plan(const std::string& model, Names more = {}) {
    more.insert(more.begin(), {"plan", "--model", model});
    return start(kNoLauncher, more);
  }
};

class OnnxFile : public OnnxImport, public ::testing::WithParamInterface<const char*> {};
class PyTorchFile : public OnnxFile {};

TEST_P(OnnxFile, PredictsAsOnnxRuntime) {
  const std::string stem = fixture(GetParam());
  expect_outputs(stem + ".onnx", stem + ".h5", "outputs");
}

TEST_P(PyTorchFile, TrainsAsPyTorch) {
  train(2, GetParam());
  expect_outputs("run/last.h5", fixture(GetParam()) + ".h5", "trained");
}

const auto kByName = [](const auto& file) { return file.param; };
INSTANTIATE_TEST_SUITE_P(Recorded, OnnxFile,
                         ::testing::Values("residual", "residual_folded", "unet", "lstm",
                                           "lstm_dynamo", "sequences", "oddities", "opset_7",
                                           "keras_images", "keras_sequences", "keras_loop"),
                         kByName);
INSTANTIATE_TEST_SUITE_P(Recorded, PyTorchFile,
                         ::testing::Values("residual", "unet", "lstm", "sequences", "oddities"),
                         kByName);

onnx::importing::ImportedModel imported(const Path& file) {
  return onnx::importing::import_model(file, [](auto&&...) { return std::nullopt; });
}

TEST_F(OnnxImport, TurnsNothingBetweenLayersAndKeepsFreeSizesFree) {
  const Model model(imported(fixture("unet.onnx")).definition);
  EXPECT_EQ(model.inputs()[0].shape, (Shape{kFree, kFree, 3}));
  EXPECT_EQ(model.outputs()[0].name, "head");
  EXPECT_EQ(std::ranges::count(model.describe(), "Permute", &LayerShapes::type), 0);
}

TEST_F(OnnxImport, SharesWeightsAmongTheStepsOfALoop) {
  const auto parameters = [](const char* name) {
    return Model(imported(fixture(name)).definition).parameter_count();
  };
  // One model, whose GRU is a node in one file and a Loop in the other.
  EXPECT_EQ(parameters("keras_loop.onnx"), parameters("keras_sequences.onnx"));
  train(kNoLauncher, "keras_loop");
  const std::vector<double> losses = read_column("run/history.csv", "loss");
  EXPECT_LT(losses.back(), losses.front());
}

TEST_F(OnnxImport, NamesLayersAfterModulesSoThatTheyCanBeFrozenAndReplaced) {
  for (const char* name : {"residual", "residual_folded"}) {
    write("job.yaml", "freeze: [conv1, layer1*]\nreplace: {fc: {units: 7}}\noverwrite: true\n");
    EXPECT_THAT(train(kNoLauncher, name, {"job.yaml"}).err, HasSubstr("from_logits"));
    const auto weights = imported(fixture(name) + ".onnx").weights;
    const auto trained = [&](const std::string& path) {
      return read_hdf5("run/last.h5", "weights/" + path);
    };
    EXPECT_EQ(trained("layer1.3/kernel").values, weights.at("layer1.3/kernel").values());
    EXPECT_NE(trained("gate/kernel").values, weights.at("gate/kernel").values());
    EXPECT_EQ(trained("fc/kernel").shape, (Shape{16, 7}));
  }
}

TEST_F(OnnxImport, ArrangesImagesToFit) {
  const Shape size{8, 12};
  std::vector<std::uint8_t> pixels(size[0] * size[1] * 3);
  Tensor planes{{1, 3, size[0], size[1]}, std::vector<float>(pixels.size())};
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = static_cast<std::uint8_t>(i * 37);
    planes.values[i % 3 * (pixels.size() / 3) + i / 3] = pixels[i];
  }
  std::filesystem::create_directory(path("images"));
  write("images/one.png", encode_rgb_png(pixels, 12, 8));
  write_hdf5("planes.h5", {{"x", planes}});
  for (const std::string data : {"images", "planes.h5"}) {
    run(kNoLauncher, {"predict", "--model", fixture("unet.onnx"), "--data", data, "--rescale",
                      "1/255", "--out", data + ".npy"});
  }
  EXPECT_LE(relative_error(read_npy("images.npy").values, read_npy("planes.h5.npy").values), 1e-6);
}

TEST_F(OnnxImport, ListsAllUnsupportedOperatorsWhateverTheFileIsCalled) {
  std::filesystem::copy(fixture("unsupported.onnx"), path("model.h5"));
  EXPECT_TRUE(is_refused(plan("model.h5"), {"model.h5", "'Hardmax'", "1 more node", "'LRN'"}));
}

TEST_F(OnnxImport, ReadsExternalDataOnlyFromBesideTheFile) {
  namespace fs = std::filesystem;
  const std::string data = "residual_folded.onnx.data";
  fs::create_directory(path("model"));
  fs::copy(fixture("residual_folded.onnx"), path("model/net.onnx"));
  EXPECT_TRUE(is_refused(plan("model/net.onnx"), {data, "not beside it"}));
  fs::copy(fixture(data), path(data));
  fs::create_symlink("../" + data, path("model") / data);
  EXPECT_TRUE(is_refused(plan("model/net.onnx"), {data, "out of the model's folder"}));
  fs::remove(path("model") / data);
  write("model/" + data, read(data).substr(0, 100));
  EXPECT_TRUE(is_refused(plan("model/net.onnx"), {data, "does not hold"}));
}

TEST_F(OnnxImport, AsksForSizesThatTheLayersDependOn) {
  onnx::Model model = onnx::read(fixture("opset_7.onnx"));
  model.graph.inputs[0].shape = {1, 1, kFree, kFree};
  onnx::write(path("free.onnx"), model);
  EXPECT_TRUE(is_refused(plan("free.onnx"), {"free sizes", "--input-shape"}));
  run(kNoLauncher, {"predict", "--model", "free.onnx", "--input-shape", "1,8,8", "--data",
                    fixture("opset_7.h5"), "--out", "outputs.npy"});
  model.opset = 6;
  onnx::write(path("old.onnx"), model);
  EXPECT_TRUE(is_refused(plan("old.onnx"), {"opset 6", "7 to 21"}));
}

TEST_F(OnnxImport, ImportsOrRefusesDamagedFiles) {
  std::mt19937 random(1);
  int refusals = 0;
  for (const char* name : {"opset_7.onnx", "oddities.onnx", "lstm.onnx", "keras_images.onnx"}) {
    const onnx::Model sound = onnx::read(fixture(name));
    for (int trial = 0; trial < 60; ++trial) {
      onnx::Model model = sound;
      const auto any = [&](auto& list) -> auto& { return list[random() % list.size()]; };
      onnx::Node& node = any(model.graph.nodes);
      if (trial % 3 == 0) node.op_type = any(sound.graph.nodes).op_type;
      if (trial % 3 == 1) node.inputs = any(sound.graph.nodes).inputs;
      for (auto& [key, value] : node.attributes) {
        auto* tensor = std::get_if<onnx::Tensor>(&value);
        auto* list = tensor ? &tensor->integers : std::get_if<onnx::Integers>(&value);
        if (trial % 3 != 2 || !list || list->empty()) continue;
        const onnx::Integers extremes{0, -1, 7, INT64_MAX, INT64_MIN, 1 << 30};
        any(*list) = any(extremes);
      }
      onnx::write(path("damaged.onnx"), model);
      refusals +=
          refusal_of([&] { Model(imported(path("damaged.onnx")).definition); }).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refusals, 60);
  write("cut.onnx", read("damaged.onnx").substr(0, 500));
  EXPECT_TRUE(is_refused(plan("cut.onnx"), {"cut.onnx", "damaged or incomplete"}));
}

}  // namespace
}  // namespace trainer::testing
