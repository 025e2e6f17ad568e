// Narrow ResNets against timm's, as generate_timm.py recorded them.

#include <fmt/format.h>

#include "formats/hdf5/tree.h"
#include "formats/safetensors.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

namespace fs = std::filesystem;

Path recorded(const std::string& name) {
  return source_file("tests/reference/timm/" + name + ".safetensors");
}

Tensor array_in(const Path& path, const std::string& name) {
  const SafetensorsFile file(path);
  Tensor tensor{file.arrays().at(name).shape};
  tensor.values.resize(element_count(tensor.shape));
  file.read(name, tensor.values);
  return tensor;
}

Tensor expected(const std::string& name) { return array_in(recorded("expected"), name); }

/// How each weight in the file differs from its start, in the order of their names.
std::vector<float> changes_in(const Path& path) {
  const SafetensorsFile start(recorded("resnet18"));
  std::vector<float> changes;
  for (const auto& entry : start.arrays()) {
    if (entry.first.ends_with("num_batches_tracked")) continue;
    const Tensor before = array_in(start.path(), entry.first);
    const Tensor after = array_in(path, entry.first);
    EXPECT_EQ(after.shape, before.shape) << entry.first;
    for (std::size_t i = 0; i < before.values.size(); ++i) {
      changes.push_back(after.values.at(i) - before.values[i]);
    }
  }
  return changes;
}

class FineTuning : public RunTest {
 public:
  FineTuning() {
    write_hdf5("data.h5", {{"x", expected("x")}, {"y", expected("y")}});
    fs::create_directory(path("job"));
    fs::copy_file(recorded("resnet18"), path("job/start.safetensors"));
  }

  /// The job lies in a folder of its own, beside its weights. `rest` follows the backbone's line.
  void write_job(const std::string& arguments, const std::string& rest = "", int depth = 18) const {
    write("job/job.yaml",
          fmt::format("data: ../data.h5\nloss: sparse_categorical_crossentropy\nbatch-size: 4\n"
                      "optimizer: {{SGD: {{learning_rate: 0.1}}}}\n"
                      "model:\n- Input: {{shape: [38, 45, 3]}}\n"
                      "- ResNet{}: {{name: net, width: 2, weights: start.safetensors, {}}}\n{}",
                      depth, arguments, rest));
  }

  Tensor predict(const Names& model) const {
    run(kNoLauncher, Names{"predict", "--data", "data.h5", "--out", "p.npy"} + model);
    return read_npy("p.npy");
  }

  Outcome train(const Names& flags = {}) const {
    return start(kNoLauncher, Names{"job/job.yaml"} + flags);
  }
};

const std::string kHeadless = "include_top: false, pooling: avg";
const std::string kHead = "- Dense: {name: head, units: 5, activation: softmax}\n";

TEST_F(FineTuning, EachDepthGivesTimmsLogits) {
  for (const int depth : {18, 34, 50}) {
    const std::string name = fmt::format("resnet{}", depth);
    fs::copy_file(recorded(name), path("job/start.safetensors"),
                  fs::copy_options::overwrite_existing);
    write_job("classes: 5, classifier_activation: linear", "", depth);
    EXPECT_LE(relative_error(predict({"--model", "job/job.yaml"}).values, expected(name).values),
              1e-4)
        << name;
  }
}

TEST_F(FineTuning, APyramidGivesTimmsFourStages) {
  write_job("pyramid: true");
  run(kNoLauncher, {"predict", "--model", "job/job.yaml", "--data", "data.h5", "--out", "p.h5"});
  const Names outputs{"net", "net_1", "net_2", "net_3"};
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Tensor stage = read_hdf5("p.h5", "predictions/" + outputs[k]);
    const Tensor truth = expected(fmt::format("stage{}", k));
    ASSERT_EQ(stage.shape, truth.shape);
    EXPECT_LE(relative_error(stage.values, truth.values), 1e-4);
  }
}

TEST_F(FineTuning, FrozenAndSlowedLayersTrainAsInPyTorchAndGoBackToIt) {
  write_job("classes: 5",
            "freeze: [net/conv1, layer2*, layer3.0.bn*]\n"
            "learning-rate-factors: {'net*': 0.25, fc: 1}\n");
  run(3, {"job/job.yaml", "--max-steps", "2", "--out", "run"});
  run(kNoLauncher,
      {"export", "--model", "run/last.h5", "--layout", "timm", "--out", "back.safetensors"});
  EXPECT_LE(relative_error(changes_in(path("back.safetensors")), changes_in(recorded("trained"))),
            1e-4);
}

TEST_F(FineTuning, ARunSaysWhatItLoadedAndNeedsTheFileOnlyOnce) {
  write_job(kHeadless, kHead);
  const Outcome first = run(2, {"job/job.yaml", "--max-steps", "1", "--out", "run"});
  EXPECT_THAT(first.err, HasSubstr("start.safetensors: 40 layers of 'net'"));
  EXPECT_THAT(first.err, HasSubstr("start.safetensors: 'fc'."));
  EXPECT_THAT(first.err, HasSubstr("afresh, without the file's weights: 'head'."));
  run(2, {"job/job.yaml", "--max-steps", "2", "--out", "unbroken"});

  fs::remove(path("job/start.safetensors"));
  EXPECT_TRUE(is_refused(train(), {"job.yaml:7", "download-weights.sh resnet18.a1_in1k"}));
  fs::rename(path("job"), path("moved"));
  run(2, {"moved/job.yaml", "--max-steps", "2", "--out", "run", "--resume"});
  EXPECT_EQ(read_weights("run/last.h5"), read_weights("unbroken/last.h5"));

  const std::vector<float> trained = predict({"--model", "run/last.h5"}).values;
  for (const char* file : {"w.safetensors", "w.keras"}) {
    run(kNoLauncher, {"export", "--model", "run/last.h5", "--out", file});
    EXPECT_EQ(predict({"--model", "moved/job.yaml", "--weights", file}).values, trained) << file;
  }
  EXPECT_LE(relative_error(predict({"--model", "w.keras"}).values, trained), 1e-6);
}

TEST_F(FineTuning, AnImportedModelGetsANewHeadAndTrainsOnlyThat) {
  write_job("classes: 5");
  run(kNoLauncher, {"export", "--model", "job/job.yaml", "--out", "model.keras"});
  const Outcome outcome =
      run(kNoLauncher, {"--model", "model.keras", "--data", "data.h5", "--loss",
                        "sparse_categorical_crossentropy", "--replace", "{fc: {units: 7}}",
                        "--freeze", "*,!fc", "--out", "run"});
  EXPECT_THAT(outcome.err, HasSubstr("afresh, without the file's weights: 'net/fc'."));
  const Tensor bias = read_hdf5("run/last.h5", "weights/net/fc/bias");
  EXPECT_EQ(bias.shape, Shape{7});
  EXPECT_NE(bias.values[0], 0);
  EXPECT_EQ(read_hdf5("run/last.h5", "weights/net/layer4.1.bn2/beta").values,
            array_in(recorded("resnet18"), "layer4.1.bn2.bias").values);
}

TEST_F(FineTuning, OtherClassesGetAFreshHeadButAnotherDepthIsRefused) {
  write_job("classes: 9");
  EXPECT_THAT(run(kNoLauncher, {"job/job.yaml"}).err,
              HasSubstr("afresh, without the file's weights: 'net/fc'."));
  write_job("classes: 5", "", 34);
  EXPECT_TRUE(is_refused(train(), {"do not fit", "net/layer1.2.conv1/kernel"}));
}

TEST_F(FineTuning, PixelsAreNotScaledTwice) {
  write_job("classes: 5, classifier_activation: linear");
  EXPECT_TRUE(is_refused(train({"--rescale", "1/255"}), {"'rescale'", "white: 1"}));
  EXPECT_TRUE(is_refused(train({"--standardize"}), {"'standardize'"}));
  const Tensor logits =
      predict({"--model", "job/job.yaml", "--rescale", "1/255", "--replace", "{net: {white: 1}}"});
  EXPECT_LE(relative_error(logits.values, expected("resnet18").values), 1e-4);
}

TEST_F(FineTuning, PixelsOnAnotherScaleNeedTheirWhite) {
  write_job("classes: 5, classifier_activation: softmax");
  const Tensor scores = predict({"--model", "job/job.yaml"});
  for (const int white : {65535, 1}) {
    Tensor x = expected("x");
    for (float& value : x.values) value *= static_cast<float>(white) / 255;
    write_hdf5("data.h5", {{"x", x}, {"y", expected("y")}});
    const std::string line = fmt::format("white: {}", white);
    EXPECT_TRUE(is_refused(train(), {"0 to 255", line}));
    const Names settled{"--model", "job/job.yaml", "--replace", "{net: {" + line + "}}"};
    EXPECT_LE(relative_error(predict(settled).values, scores.values), 1e-4);
  }
}

TEST_F(FineTuning, TheExampleRuns) {
  write_hdf5("faces.h5",
             {{"x", random_labels({5, 112, 92, 3}, 256, 1)}, {"y", random_labels({5}, 40, 2)}});
  const Outcome outcome = run(
      kNoLauncher, {source_file("examples/fine-tune/job.yaml"), "--data", "faces.h5", "--epochs",
                    "1", "--replace", "{backbone: {width: 2, weights: job/start.safetensors}}"});
  EXPECT_THAT(outcome.err, HasSubstr("40 layers of 'backbone'"));
}

TEST_F(FineTuning, AKerasMaskRcnnIsPointedToTheExample) {
  const std::string model = R"({"class_name": "Model", "keras_version": "2.0.8", "config": {
      "layers": [{"class_name": "ProposalLayer", "name": "ROI", "config": {}},
                 {"class_name": "TimeDistributed", "name": "mrcnn_mask", "config": {}}]}})";
  write("model.json", model);
  for (const std::string name : {"weights.h5", "whole.h5"}) {
    Hdf5Tree tree = Hdf5Tree::create(path(name));
    const Names layers{"mrcnn_class_logits", "mrcnn_mask"};
    tree.set_texts("/", "layer_names", layers);
    for (const std::string& layer : layers) {
      tree.add_group(layer);
      tree.write(layer + "/bias:0", {1}, std::vector{0.0F});
      tree.set_texts(layer, "weight_names", {"bias:0"});
    }
    if (name == "whole.h5") tree.set_text("/", "model_config", model);
    tree.close();
  }
  const Names words{"Keras Mask R-CNN", "examples/mask-rcnn"};
  for (const char* file : {"model.json", "weights.h5", "whole.h5"}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, {"plan", "--model", file}), words)) << file;
  }
  write_job("classes: 5");
  EXPECT_TRUE(is_refused(train({"--weights", "weights.h5"}), words));
}

}  // namespace
}  // namespace trainer::testing
