// The real cuDNN's plans for cards that are not there, through the steps that a run would build.

#include <gmock/gmock.h>

#include "cli/command_line.h"
#include "device/machine.h"
#include "graph/operations/neural/attention.h"
#include "graph/operations/neural/convolution.h"
#include "job/job_reader.h"
#include "step/planner.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class DescribedCard : public RunTest, public ::testing::WithParamInterface<std::size_t> {
 public:
  void SetUp() override {
    try {
      platform_ = load_cuda_libraries();
    } catch (const InputError& error) {
      GTEST_SKIP() << error.what();
    }
    write("resnet50.yaml", "[{Input: {shape: [224, 224, 3]}}, ResNet50]");
  }

  void describe(Precision precision) {
    precision_ = precision;
    gpu = platform_->describe(GetParam(), {precision});
  }

  /// Each with the epilogue that cuDNN takes. Without `fuses`, no engine is asked about one.
  std::vector<Node> convolutions_of(const Path& model, int batch, bool fuses) const {
    Log log(false);
    Config settings = gather_settings(
        CommandLine::parse({"--model", model, "--data", ".", "--loss", "mean_squared_error"}), log);
    edit_model(settings);
    const Job job = read_job(settings, command_train);
    const StepSpec spec = step_spec_of(job);
    const StepCompiler compiler{
        .spec = spec,
        .precision = precision_,
        .abilities = gpu_abilities(),
        .fusion = fuses ? machine_of(*gpu).fusion : FusionTarget::unfused()};
    const Graph graph =
        compiler.training(with_capacity(job.task()->fields_without_data(), batch), {batch, batch});
    std::vector<Node> nodes;
    std::ranges::copy_if(graph.nodes(), std::back_inserter(nodes), [](const Node& node) {
      return node.operation.as<Convolution>() != nullptr;
    });
    return nodes;
  }

  std::optional<std::size_t> workspace_of(const Node& node) const {
    return gpu->workspace_bytes(*node.operation.as<Convolution>(), node.epilogue);
  }

  std::unique_ptr<DescribedGpu> gpu;

 private:
  std::unique_ptr<GpuPlatform> platform_;
  Precision precision_ = Precision::fp32;
};

TEST_P(DescribedCard, HasADeterministicEngineForEveryConvolutionOfTheReferenceNetworks) {
  const std::vector<std::pair<Path, int>> networks{
      {path("resnet50.yaml"), 128},
      {source_file("examples/unet/unet.json"), 8},
      {source_file("examples/siamese/siamese.json"), 128},
      {source_file("examples/fashion-mnist/fashion.json"), 128},
      {source_file("examples/vgg/vgg.json"), 32},
      {source_file("examples/cnn224/cnn224.json"), 16},
      {source_file("examples/conv3d/conv3d.json"), 8}};
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
    describe(precision);
    for (const auto& [model, batch] : networks) {
      const std::vector<Node> nodes = convolutions_of(model, batch, false);
      EXPECT_GE(nodes.size(), 5) << model;
      for (const Node& node : nodes) EXPECT_TRUE(workspace_of(node)) << model << node.layer;
      // An engine that is not deterministic, or not channels-last, would be announced.
      EXPECT_THAT(gpu->notices(), ::testing::IsEmpty()) << model << name_of(precision);
    }
  }
}

TEST_P(DescribedCard, TakesEpiloguesAndPaddedChannels) {
  write("small.yaml", R"(
- Input: {shape: [224, 224, 3]}
- Conv2D: {filters: 64, kernel_size: 7, strides: 2, padding: same, activation: relu}
- Conv2D: {filters: 64, kernel_size: 1}
)");
  describe(Precision::bf16);
  const Node stem = convolutions_of(path("small.yaml"), 128, true).at(0);
  EXPECT_EQ(stem.epilogue, (Epilogue{.has_bias = true, .has_relu = true}));

  // With three channels, cuDNN makes a copy of x with eight for itself.
  Convolution plain = *stem.operation.as<Convolution>();
  constexpr std::size_t kPaddedBytes = std::size_t{128} * 224 * 224 * 8 * 2;
  EXPECT_LT(gpu->workspace_bytes(plain, {}).value(), kPaddedBytes / 8);
  plain.zero_channels = 0;
  EXPECT_GE(gpu->workspace_bytes(plain, {}).value(), kPaddedBytes);
}

TEST_P(DescribedCard, RecognisesOurGraphsAsFusedAttention) {
  describe(Precision::bf16);
  for (const bool is_decoder : {false, true}) {
    for (const auto pass : {Attention::Pass::forward, Attention::Pass::backward}) {
      const Attention problem{.pass = pass,
                              .type = DataType::bf16,
                              .batch = 8,
                              .queries = 256,
                              .keys = 256,
                              .heads = 6,
                              .key_heads = is_decoder ? 2 : 6,
                              .width = 64,
                              .value_width = 64,
                              .scale = 0.125F,
                              .is_causal = is_decoder,
                              .has_bias = is_decoder,
                              .bias = {.batch = 8}};
      EXPECT_TRUE(gpu->workspace_bytes(problem))
          << is_decoder << static_cast<int>(pass) << join(gpu->notices());
    }
  }
}

TEST_P(DescribedCard, BoundsTheWorkspaceOfAttentionsBackwardPass) {
  describe(Precision::bf16);
  const Attention problem{.pass = Attention::Pass::backward,
                          .type = DataType::bf16,
                          .batch = 16,
                          .queries = 4096,
                          .keys = 4096,
                          .heads = 2,
                          .key_heads = 2,
                          .width = 64,
                          .value_width = 64};
  EXPECT_LT(gpu->workspace_bytes(problem).value(), 160U << 20U);
}

TEST_P(DescribedCard, IsWhatPlanAsksAbout) {
  const Outcome outcome =
      run(kNoLauncher, {"plan", "--model", source_file("examples/vgg/vgg.json"), "--precision",
                        "fp32", "--card", kDescribedCards.at(GetParam())});
  describe(Precision::fp32);
  EXPECT_THAT(outcome.out, HasSubstr(gpu->name()));
  EXPECT_THAT(outcome.err, Not(HasSubstr("estimates")));
}

INSTANTIATE_TEST_SUITE_P(Cudnn, DescribedCard,
                         ::testing::Range<std::size_t>(0, kDescribedCards.size()),
                         [](const auto& card) {
                           return std::string(kDescribedCards.at(card.param));
                         });

}  // namespace
}  // namespace trainer::testing
