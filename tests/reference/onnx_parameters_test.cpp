// Exactly a module's parameters train, as onnx_parameters.py recorded them in PyTorch.

#include "formats/onnx.h"
#include "formats/zip.h"
#include "interop/onnx/import/model.h"
#include "model/model.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class OnnxParameters : public RunTest {
 public:
  void SetUp() override {
    const ZipArchive zip(source_file("tests/reference/onnx_files/parameters.zip"));
    for (const ZipArchive::Entry& entry : zip.entries()) {
      write(entry.name, zip.read(entry.name, entry.size));
    }
  }

  Outcome train(const std::string& file, const std::string& job_line = "",
                int ranks = kNoLauncher) {
    module_ = split(file, '_')[0];
    write("job.yaml", "loss: mse\noptimizer: sgd\nlearning-rate: 0.1\nepochs: 3\n" + job_line);
    return start(ranks, {"job.yaml", "--model", file + ".onnx", "--data", module_ + ".npz", "--out",
                         "run", "--overwrite"});
  }

  /// Of the last run's outputs.
  double distance_from_pytorch() const {
    run(kNoLauncher,
        {"predict", "--model", "run/last.h5", "--data", module_ + ".npz", "--out", "outputs.npy"});
    return relative_error(read_npy("outputs.npy").values, read_npy(module_ + ".npy").values);
  }

  void expect_as_pytorch(const std::string& file, const std::string& job_line = "",
                         int ranks = kNoLauncher) {
    const Outcome outcome = train(file, job_line, ranks);
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_LE(distance_from_pytorch(), 1e-5) << file << '\n' << outcome.err;
  }

 private:
  std::string module_;
};

TEST_F(OnnxParameters, TrainAndBuffersDoNotWithEitherExporter) {
  for (const char* file : {"patches_script", "patches_script_folded", "patches_dynamo_folded"}) {
    expect_as_pytorch(file);
  }
  expect_as_pytorch("patches_dynamo", "", 2);
}

TEST_F(OnnxParameters, TrainThroughArithmetic) {
  expect_as_pytorch("computed_script");
  expect_as_pytorch("computed_dynamo");
}

TEST_F(OnnxParameters, AGuessIsListedAndCanBeOverruledBothWays) {
  const Outcome guessed = train("misnamed_script");
  EXPECT_THAT(guessed.err, HasSubstr("parameters, and train: gamma."));
  EXPECT_THAT(guessed.err, HasSubstr("buffers, and stay fixed: mask."));
  EXPECT_GT(distance_from_pytorch(), 1e-3);
  expect_as_pytorch("misnamed_script", "freeze: [gamma, '!mask']");
  // The newer exporter tells, and then no pattern thaws a buffer.
  EXPECT_THAT(train("misnamed_dynamo_folded", "freeze: ['!*']").err, Not(HasSubstr("buffers")));
  EXPECT_LE(distance_from_pytorch(), 1e-5);
}

TEST_F(OnnxParameters, ATiedMatrixTrainsAsOne) {
  for (const char* file :
       {"tied_script", "tied_script_folded", "tied_dynamo", "tied_dynamo_folded"}) {
    expect_as_pytorch(file);
  }
}

TEST_F(OnnxParameters, WhatTheExporterHasComputedTrainsAsItStands) {
  const Outcome folded = train("computed_dynamo_folded");
  EXPECT_EQ(folded.code, 0);
  EXPECT_THAT(folded.err, HasSubstr("optimize=False"));
}

TEST_F(OnnxParameters, TensorFlowsVariablesTrainAndItsLiteralsDoNot) {
  const Names names{"model/norm/sub/y:0", "model/dense/MatMul/ReadVariableOp:0",
                    "model/places/add/ReadVariableOp:0", "model/scale/mul/y:0"};
  onnx::Graph graph{"model", {{.name = "x", .shape = Shape{kFree, 2, 2}}}, {{"x1234"}}};
  std::string last = "x";
  for (const char* op : {"Sub", "MatMul", "Add", "Mul"}) {
    const std::string& name = names[graph.nodes.size()];
    graph.initializers.push_back({.name = name, .shape = {2, 2}, .floats = spread_values(4, 0)});
    graph.nodes.push_back({op, {last, name}, {last + std::to_string(graph.nodes.size() + 1)}});
    last = graph.nodes.back().outputs[0];
  }
  onnx::write(path("flow.onnx"), {.opset = 15, .producer = "tf2onnx", .graph = graph});
  const auto imported =
      onnx::importing::import_model(path("flow.onnx"), [](auto&&...) { return std::nullopt; });
  const Model model(imported.definition);
  Names trained;
  for (const Variable& variable : model.variables()) {
    if (variable.role == Variable::Role::trainable) {
      trained.push_back(imported.weights.at(variable.path).origin.name);
    }
  }
  EXPECT_EQ(trained, (Names{names[1], names[2]}));
}

}  // namespace
}  // namespace trainer::testing
