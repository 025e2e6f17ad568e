// Models that end without a sigmoid, as PyTorch's do, against the same models with one.

#include "formats/onnx.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Logits : public RunTest {
 public:
  Logits() {
    write_hdf5("data.h5", {{"x", random_tensor({40, 4}, 1)}, {"y", random_labels({40, 1}, 2, 2)}});
  }

  /// The second half of x times a matrix, and then `ending`, whose nodes read "y0", "y1" and so on.
  void write_model(const std::string& name, const std::vector<onnx::Node>& ending) const {
    const auto number = [](const char* label, std::int64_t value) {
      return onnx::Tensor{.name = label, .type = onnx::Type::int64, .integers = {value}};
    };
    onnx::Graph graph{
        .name = "graph",
        .inputs = {{.name = "x", .shape = Shape{1, 4}}},
        .outputs = {{.name = "y" + std::to_string(ending.size()), .shape = Shape{1, 1}}},
        .initializers = {number("half", 2),
                         number("last", -1),
                         {.name = "fc.weight", .shape = {2, 1}, .floats = {0.5F, -0.25F}},
                         {.name = "least", .floats = {1e-6F}}},
        .nodes = {{"SplitToSequence", {"x", "half"}, {"halves"}, {{"axis", std::int64_t{1}}}},
                  {"SequenceAt", {"halves", "last"}, {"part"}},
                  {"MatMul", {"part", "fc.weight"}, {"y0"}}}};
    graph.nodes.insert(graph.nodes.end(), ending.begin(), ending.end());
    onnx::write(path(name), {.opset = 17, .producer = "pytorch", .graph = graph});
  }

  std::vector<float> scores(const std::string& model) const {
    const Config all =
        parse_json(run(kNoLauncher, Names{"evaluate", "--model", model, "--json", "--metrics",
                                          "[BinaryAccuracy, BinaryIoU, Precision, Recall, AUC]"} +
                                        job)
                       .out);
    std::vector<float> numbers;
    for (const Config& score : all.items) {
      if (score.key != "samples") numbers.push_back(static_cast<float>(score.number()));
    }
    return numbers;
  }

  const Names job{"--data", "data.h5", "--loss", "[binary_crossentropy, Dice]"};
  const onnx::Node sigmoid{"Sigmoid", {"y0"}, {"y1"}};
};

TEST_F(Logits, APartOfASequenceIsThatPartOfTheInput) {
  write_model("logits.onnx", {});
  run(kNoLauncher, {"predict", "--model", "logits.onnx", "--data", "data.h5", "--out", "y.npy"});
  const std::vector<float> x = read_hdf5("data.h5", "x").values;
  std::vector<float> expected(40);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = 0.5F * x[4 * i + 2] - 0.25F * x[4 * i + 3];
  }
  EXPECT_LE(relative_error(read_npy("y.npy").values, expected), 1e-6);
}

TEST_F(Logits, GetTheLossesAndScoresOfTheirProbabilities) {
  write_model("sigmoid.onnx", {sigmoid});
  write_model("logits.onnx", {});
  write_model("clamped.onnx", {sigmoid, {"Clip", {"y1", "least"}, {"y2"}}});
  run(kNoLauncher, Names{"--model", "logits.onnx", "--learning-rate", "0", "--out", "run"} + job);
  const std::vector<float> expected = scores("sigmoid.onnx");
  for (const char* model : {"logits.onnx", "clamped.onnx", "run/last.h5"}) {
    EXPECT_LE(relative_error(scores(model), expected), 1e-5) << model;
  }
}

}  // namespace
}  // namespace trainer::testing
