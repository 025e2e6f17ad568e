// Exported files against ONNX's own checker, and read back. onnx_export.py also runs them in ONNX
// Runtime.

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include "formats/hdf5/file.h"
#include "formats/onnx.h"
#include "formats/yaml.h"
#include "formats/zip.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;

class OnnxExport : public RunTest {
 public:
  /// Also checks the file, with the types and shapes of all its values.
  onnx::Graph exported(const std::string& model, const Names& flags = {}) const {
    run(kNoLauncher, Names{"export", "--model", model, "--out", "model.onnx"} + flags);
    ::onnx::ModelProto proto;
    EXPECT_TRUE(proto.ParseFromString(read("model.onnx")));
    ::onnx::checker::check_model(proto);
    const ::onnx::ShapeInferenceOptions strict(true, 1);
    ::onnx::shape_inference::InferShapes(proto, ::onnx::OpSchemaRegistry::Instance(), strict);
    return onnx::read(path("model.onnx")).graph;
  }

  void unpack(const std::string& model) const {
    const ZipArchive zip(source_file("tests/reference/keras_files/keras3.zip"));
    for (const ZipArchive::Entry& entry : zip.entries()) {
      if (entry.name.starts_with(model + ".")) write(entry.name, zip.read(entry.name, entry.size));
    }
  }

  Names arrays(const std::string& file, const std::string& prefix) const {
    Names names = Hdf5File::open(path(file)).array_names();
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    return names;
  }

  /// All outputs of a model, one after another.
  std::vector<float> predict(const std::string& model, const std::string& data) const {
    run(kNoLauncher, {"predict", "--model", model, "--data", data, "--inputs",
                      join(arrays(data, "x"), ","), "--out", "outputs.h5", "--overwrite"});
    return read_weights("outputs.h5", "predictions");
  }

  static Names operators(const onnx::Graph& graph) {
    Names types(graph.nodes.size());
    std::ranges::transform(graph.nodes, types.begin(), &onnx::Node::op_type);
    return types;
  }
};

TEST_F(OnnxExport, LayersComeBackWithKerasOutputs) {
  for (const std::string name :
       {"convolutions_1d", "convolutions_2d", "convolutions_3d", "channels_first", "activations",
        "normalizations", "merges", "arithmetic", "sequential"}) {
    SCOPED_TRACE(name);
    unpack(name);
    exported(name + ".keras");
    const std::string data = name + ".data";
    EXPECT_LE(relative_error(predict("model.onnx", data), read_weights(data, "before")), 1e-4);
  }
}

TEST_F(OnnxExport, ImportedFilesKeepTheirAxesAndOutputs) {
  for (const std::string name : {"unet", "residual", "lstm", "sequences"}) {
    SCOPED_TRACE(name);
    const std::string stem = source_file("tests/reference/onnx_files/") + name;
    const onnx::Graph original = onnx::read(stem + ".onnx").graph;
    EXPECT_EQ(without_batch(exported(stem + ".onnx").inputs.at(0).shape.value()),
              without_batch(original.inputs.at(0).shape.value()));
    EXPECT_LE(relative_error(predict("model.onnx", stem + ".h5"),
                             read_hdf5(stem + ".h5", "outputs").values),
              1e-4);
  }
}

TEST_F(OnnxExport, PreprocessingIsBuiltInOnRequest) {
  const std::string stem = source_file("tests/reference/onnx_files/unet");
  const std::string data = stem + ".h5";
  run(kNoLauncher, {"--model", stem + ".onnx", "--data", data, "--rescale", "3", "--standardize",
                    "--loss", "sparse_categorical_crossentropy", "--out", "run"});
  const std::vector<float> expected = predict("run/last.h5", data);
  // What other programs compute, which ignore the settings that the file carries.
  const auto error_of_graph = [&] {
    onnx::Model file = onnx::read(path("model.onnx"));
    file.metadata.clear();
    onnx::write(path("graph.onnx"), file);
    return relative_error(predict("graph.onnx", data), expected);
  };
  exported("run/last.h5", {"--with-preprocessing"});
  EXPECT_LE(relative_error(predict("model.onnx", data), expected), 1e-4);
  EXPECT_LE(error_of_graph(), 1e-4);
  exported("run/last.h5");
  EXPECT_LE(relative_error(predict("model.onnx", data), expected), 1e-4);
  EXPECT_GT(error_of_graph(), 1e-3);
}

TEST_F(OnnxExport, TheCheckerAcceptsWhatCannotBeImported) {
  for (const std::string name : {"recurrent", "masking", "nested"}) {
    SCOPED_TRACE(name);
    unpack(name);
    for (const onnx::Port& output : exported(name + ".keras").outputs) {
      EXPECT_EQ(output.symbols.at(0), "batch");
    }
  }
}

TEST_F(OnnxExport, FreeSizesStayFree) {
  for (const Config& each :
       read_yaml(source_file("tests/reference/onnx_files/export.yaml")).items) {
    SCOPED_TRACE(each.key);
    write("model.yaml", to_yaml(each.at("layers")));
    const Shape shape = exported("model.yaml").inputs.at(0).shape.value();
    const Config& declared = each.at("layers").items[0].at("Input").at("shape");
    for (std::size_t a = 0; a < declared.items.size(); ++a) {
      EXPECT_EQ(shape.at(a + 1),
                declared.items[a].is_null() ? kFree : declared.items[a].integer(1));
    }
  }
}

TEST_F(OnnxExport, APersonCanReadTheGraph) {
  write("model.yaml", R"(
    - Input: {name: image, shape: [null, null, 3]}
    - Conv2D: {name: first, filters: 4, kernel_size: 3, strides: 2, padding: same}
    - BatchNormalization: {name: norm}
    - ReLU
    - UpSampling2D
    - Conv2D: {filters: 4, kernel_size: 1}
    - GlobalAveragePooling2D
    - Dense: {name: classes, units: 2, activation: softmax})");
  const onnx::Graph graph = exported("model.yaml");
  EXPECT_THAT(operators(graph),
              ElementsAre("Transpose", "Conv", "BatchNormalization", "Relu", "Resize", "Conv",
                          "GlobalAveragePool", "Reshape", "Gemm", "Softmax"));
  EXPECT_THAT(graph.nodes.at(1).inputs, IsSupersetOf({"first/kernel", "first/bias"}));
  EXPECT_THAT(graph.nodes.at(2).inputs, IsSupersetOf({"norm/gamma", "norm/moving_variance"}));
  EXPECT_THAT(graph.inputs.at(0).symbols, ElementsAre("batch", "image_1", "image_2", ""));
  EXPECT_EQ(graph.outputs.at(0).name, "classes");
}

TEST_F(OnnxExport, SizesThatCannotStayFreeMustBeFixed) {
  for (const std::string layer :
       {"{GRU: {name: rigid, units: 3, unroll: true}}",
        "{Expression: {name: rigid, formula: 'x[:, ::2]'}}",
        "{Expression: {name: rigid, formula: 'argmax(x, 1)'}}",
        "{MaxPooling1D: {name: rigid, pool_size: 3, strides: 4, padding: same}}"}) {
    write("model.yaml", "[{Input: {shape: [null, 2]}}, " + layer + "]");
    EXPECT_TRUE(
        is_refused(start(kNoLauncher, {"export", "--model", "model.yaml", "--out", "model.onnx"}),
                   {"'rigid'", "--input-shape"}));
  }
  EXPECT_FALSE(has("model.onnx"));
  EXPECT_EQ(exported("model.yaml", {"--input-shape", "[5, 2]"}).inputs.at(0).shape,
            (Shape{kFree, 5, 2}));
}

TEST_F(OnnxExport, AnotherProgramsFileIsKept) {
  write("model.yaml", "[{Input: {shape: [2]}}, {Dense: {units: 3}}]");
  onnx::write(path("model.onnx"),
              {.opset = 17, .producer = "pytorch", .graph = exported("model.yaml")});
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"export", "--model", "model.yaml", "--out", "model.onnx"}),
                 {"--overwrite"}));
  EXPECT_EQ(onnx::read(path("model.onnx")).producer, "pytorch");
}

}  // namespace
}  // namespace trainer::testing
