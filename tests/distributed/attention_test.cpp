#include <fmt/format.h>

#include "support/memory_jobs.h"
#include "support/transformer_job.h"

namespace trainer::testing {
namespace {

class AttentionLayer : public RunTest {
 public:
  /// Two blocks of grouped, causal attention with a mask and a learnt bias for each key. The last
  /// batch has one sample, which leaves ranks without any.
  void write_job(std::int64_t tokens, double dropout) const {
    write_hdf5("data.h5",
               {{"x", random_tensor({17, tokens, 4, 4}, 1)}, {"y", random_tensor({17, 2}, 2)}});
    std::string job = fmt::format(R"(model:
  - Input: {{shape: [{}, 4, 4], name: x0}}
  - Expression: {{formula: "x[:, :, 0, 0] > -0.5", name: mask}}
  - Dense: {{units: 1, inputs: x0}}
  - Permute: {{dims: [2, 3, 1], name: bias}}
)",
                                  tokens);
    for (int block = 0; block < 2; ++block) {
      job += fmt::format(R"(  - Dense: {{units: 4, inputs: x{0}, name: q{0}}}
  - Expression: {{formula: "x[:, :, :2]", inputs: x{0}, name: k{0}}}
  - Dense: {{units: 4, name: v{0}}}
  - ScaledDotProductAttention:
      {{inputs: [q{0}, k{0}, v{0}, mask, bias], use_mask: true, use_bias: true, causal: true,
       dropout: {2}, name: x{1}}}
)",
                         block, block + 1, dropout);
    }
    write("job.yaml", job + R"(  - GlobalAveragePooling2D
  - Dense: {units: 2}
data: data.h5
loss: mean_squared_error
optimizer: sgd
learning-rate: 0.5
batch-size: 8
threads: 1
)");
  }

  std::vector<float> train(int ranks, const Names& flags = {}) const {
    run(ranks, Names{"job.yaml", "--out", "run", "--overwrite"} + flags);
    return read_weights("run/last.h5");
  }

  std::int64_t planned_at(std::int64_t tokens) const {
    write_job(tokens, 0.25);
    return planned_bytes(parse_json(run(kNoLauncher, {"plan", "job.yaml", "--json"}).out));
  }
};

TEST_F(AttentionLayer, DropoutIsTheSameOnAnyNumberOfRanks) {
  write_job(7, 0);
  const std::vector<float> without = train(kNoLauncher);
  write_job(7, 0.25);
  const std::vector<float> alone = train(kNoLauncher);
  EXPECT_GT(relative_error(alone, without), 1e-3);
  EXPECT_LE(relative_error(train(3), alone), 1e-6);
}

TEST_F(AttentionLayer, SavingMemoryLeavesTheResult) {
  write_job(128, 0.25);
  const std::vector<float> whole = train(kNoLauncher);
  const std::int64_t limit = planned_bytes(read_json("run/summary.json")) * 3 / 4;
  EXPECT_LE(relative_error(train(kNoLauncher, {"--memory-limit", std::to_string(limit)}), whole),
            1e-6);
  expect_within(read_json("run/summary.json"), {limit});
  EXPECT_EQ(train(kNoLauncher, {"--recompute", "on"}), whole);
  EXPECT_THAT(read("run/train.log"), HasSubstr("recomputing"));
}

TEST_F(AttentionLayer, RewrittenAndConstrainedWeightsSurviveMicroBatchesAndResuming) {
  write_transformer_job(*this);
  const std::vector<float> whole = train(kNoLauncher, {"--epochs", "2"});
  EXPECT_LE(relative_error(train(2, {"--epochs", "2", "--micro-batch", "3"}), whole), 1e-5);
  train(kNoLauncher, {"--epochs", "2", "--max-steps", "2"});
  run(kNoLauncher, {"job.yaml", "--out", "run", "--epochs", "2", "--resume"});
  EXPECT_EQ(read_weights("run/last.h5"), whole);
}

TEST_F(AttentionLayer, WeightDecayLeavesOutWhatIsExcluded) {
  write_hdf5("data.h5", {{"x", random_tensor({4, 1}, 1)}, {"y", random_tensor({4, 1}, 2)}});
  write("job.yaml", R"(
model:
  - Input: {shape: [1]}
  - Dense: {units: 1, kernel_initializer: ones, bias_initializer: ones}
data: data.h5
loss: {Expression: {formula: "mean(y_pred, axis=-1) * 0"}}
)");
  const auto decaying = [](const std::string& excluded) {
    return Names{"--optimizer",
                 "{AdamW: {learning_rate: 0.5, weight_decay: 0.5, exclude_from_weight_decay: " +
                     excluded + "}}"};
  };
  EXPECT_THAT(train(kNoLauncher, decaying("[bias]")), ::testing::UnorderedElementsAre(0.75F, 1.0F));
  EXPECT_TRUE(is_refused(start(kNoLauncher, Names{"job.yaml"} + decaying("[gamma]")),
                         {"'gamma'", "dense/bias"}));
}

TEST_F(AttentionLayer, PlannedMemoryIsLinearInTheLength) {
  EXPECT_LE(planned_at(4096), 9 * planned_at(512));
}

TEST_F(AttentionLayer, MistakesAreRefusedWithARemedy) {
  const auto export_with = [&](const std::string& arguments) {
    write("model.yaml", R"(
outputs: [narrow, flat, scaled_dot_product_attention]
layers:
- Input: {shape: [5, 3, 4], name: x}
- Dense: {units: 2, name: narrow}
- Expression: {formula: "x[:, :, :2]", inputs: x, name: two_heads}
- Flatten: {name: flat}
- ScaledDotProductAttention: {)" +
                            arguments + "}\n");
    return start(kNoLauncher, {"export", "--model", "model.yaml", "--out", "model.keras"});
  };
  for (const auto& [arguments, words] : std::vector<std::pair<std::string, Names>>{
           {"inputs: [x, x, x, x]", {"4 inputs", "use_mask"}},
           {"inputs: [flat, flat, flat]", {"(length, heads, width)"}},
           {"inputs: [x, narrow, x]", {"(5, 3, 2)", "the query's width"}},
           {"inputs: [x, x, two_heads]", {"the key's sizes"}},
           {"inputs: [x, two_heads, two_heads]", {"multiple"}},
           {"inputs: [x, x, x, flat], use_mask: true", {"mask of shape (40)", "(5)", "(3, 5, 5)"}},
           {"inputs: [x, x, x, x], use_bias: true", {"bias of shape (5, 3, 4)", "(3, 5, 5)"}},
           {"inputs: [x, x, x]", {"no such layer", ".onnx"}}}) {
    EXPECT_TRUE(is_refused(export_with(arguments), words)) << arguments;
  }
}

}  // namespace
}  // namespace trainer::testing
