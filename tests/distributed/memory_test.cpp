// A limit changes the speed, not the result.

#include <regex>

#include "support/memory_jobs.h"

namespace trainer::testing {
namespace {

class Memory : public RunTest {
 public:
  std::vector<float> train(int ranks, const std::string& out, const Names& flags = {}) const {
    run(ranks, Names{"job.yaml", "--out", out, "--threads", "1"} + flags);
    return read_weights(out + "/last.h5");
  }
  Config plan(const Names& flags = {}) const {
    return parse_json(
        run(kNoLauncher, Names{"plan", "job.yaml", "--json", "--threads", "1"} + flags).out);
  }
  static Names limit(std::int64_t bytes) { return {"--memory-limit", std::to_string(bytes)}; }
  static std::string found_in(const std::string& text, const char* pattern) {
    std::smatch match;
    EXPECT_TRUE(std::regex_search(text, match, std::regex(pattern))) << text;
    return match[1];
  }
};

TEST_F(Memory, MicroBatchesGiveTheWholeBatchsStepAndScores) {
  write_mask_job(*this);
  const std::vector<float> whole = train(kNoLauncher, "whole");
  for (const auto& [ranks, size] : {std::pair{kNoLauncher, "1"}, {kNoLauncher, "7"}, {3, "5"}}) {
    const std::string out = std::string("micro") + size;
    EXPECT_LE(relative_error(train(ranks, out, {"--micro-batch", size}), whole), 1e-6) << out;
    for (const char* column : {"loss", "accuracy", "val_loss"}) {
      EXPECT_NEAR(read_column(out + "/history.csv", column)[0],
                  read_column("whole/history.csv", column)[0], 1e-5);
    }
  }
  EXPECT_THAT(read("micro7/train.log"), HasSubstr("3 micro-batches of up to 7"));
}

TEST_F(Memory, ThePlanIsWhatTheRunAllocatesWithOrWithoutALimit) {
  write_mask_job(*this);
  const std::vector<float> whole = train(kNoLauncher, "whole");
  const std::int64_t unlimited = planned_bytes(read_json("whole/summary.json"));
  EXPECT_EQ(planned_bytes(plan()), unlimited);

  const std::int64_t half = unlimited / 2;
  EXPECT_LE(relative_error(train(kNoLauncher, "half", limit(half)), whole), 1e-6);
  expect_within(read_json("half/summary.json"), {half});
  const Config planned = plan(limit(half));
  EXPECT_EQ(planned_bytes(planned), planned_bytes(read_json("half/summary.json")));
  EXPECT_EQ(planned.at("fits").text, "true");
  EXPECT_LT(planned.at("ranks").items[0].at("micro_batch").integer(1), 16);

  const std::int64_t largest = planned.at("largest_plain_batch").integer(1);
  const auto savings_at = [&](std::int64_t batch) {
    return plan(limit(half) + Names{"--batch-size", std::to_string(batch)})
        .at("ranks")
        .items[0]
        .at("savings")
        .text;
  };
  EXPECT_EQ(savings_at(largest), "");
  EXPECT_NE(savings_at(largest + 1), "");
}

TEST_F(Memory, RanksWithUnlikeLimitsEachKeepTheirs) {
  write_mask_job(*this);
  const std::vector<float> whole = train(kNoLauncher, "whole");
  const std::int64_t unlimited = planned_bytes(read_json("whole/summary.json"));
  const std::vector<std::int64_t> limits{unlimited * 3 / 10, unlimited * 6 / 10};
  const Names flags{"--memory-limit", std::to_string(limits[0]) + "," + std::to_string(limits[1])};
  EXPECT_LE(relative_error(train(2, "two", flags + Names{"--validate-on", "all"}), whole), 1e-6);
  expect_within(read_json("two/summary.json"), limits);
}

TEST_F(Memory, BatchNormIsRecomputedToTheSameBitsMovingStatisticsIncluded) {
  write_deep_job(*this, 16);
  const std::vector<float> whole = train(2, "whole");
  const std::int64_t allowed = planned_bytes(read_json("whole/summary.json")) * 6 / 10;
  EXPECT_EQ(train(2, "tight", limit(allowed)), whole);
  expect_within(read_json("tight/summary.json"), {allowed, allowed});
  EXPECT_THAT(read("tight/train.log"), HasSubstr("Memory plan: recomputing"));
  EXPECT_EQ(train(2, "forced", {"--recompute", "on", "--offload", "on"}), whole);
  EXPECT_THAT(read("forced/train.log"), HasSubstr("offloading"));
}

TEST_F(Memory, ARefusalNamesALimitAndAGroupThatWork) {
  write_deep_job(*this, 16);
  const Names tight = limit(planned_bytes(plan()) / 6);
  const Outcome refused =
      start(kNoLauncher, Names{"job.yaml", "--out", "none", "--threads", "1"} + tight);
  EXPECT_TRUE(is_refused(refused, {"smallest limit", "cost most", "changes the result"}));
  EXPECT_FALSE(has("none"));
  EXPECT_EQ(plan(tight).at("fits").text, "false");

  const std::string smallest = found_in(refused.err, R"(works is (\d+)KiB)");
  train(kNoLauncher, "smallest", {"--memory-limit", smallest + "KiB"});
  EXPECT_EQ(plan(limit(std::stoll(smallest) * 1024 - 1024)).at("fits").text, "false");
  train(kNoLauncher, "groups",
        tight + Names{"--batch-norm-group", found_in(refused.err, R"(-group (\d+))")});

  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"job.yaml", "--micro-batch", "4"}), {"--batch-norm-group 4"}));
  EXPECT_TRUE(is_refused(
      start(kNoLauncher, {"job.yaml", "--recompute", "off", "--memory-limit", smallest + "KiB"}),
      {"Leaving out --recompute"}));
  EXPECT_TRUE(is_refused(start(2, {"job.yaml", "--memory-limit", "1GiB,1GiB,1GiB"}),
                         {"3 values", "2 ranks"}));
  EXPECT_TRUE(is_refused(start(kNoLauncher, {"job.yaml", "--memory-limit", "lots"}), {"8GiB"}));
}

TEST_F(Memory, BatchNormGroupsAreLikeRanksWithLocalStatistics) {
  write_deep_job(*this, 4);
  const Names two_steps{"--max-steps", "2"};
  const std::vector<float> local = train(4, "local", two_steps + Names{"--batch-norm", "local"});
  EXPECT_LE(relative_error(
                train(kNoLauncher, "groups", two_steps + Names{"--batch-norm-group", "4"}), local),
            1e-6);
  EXPECT_GT(relative_error(train(kNoLauncher, "sync", two_steps), local), 1e-4);
}

TEST_F(Memory, SharesAreAnnouncedAndAResumeKeepsThemWithItsMicroBatches) {
  write_mask_job(*this);
  const Names split{"--shares", "3,0,1", "--micro-batch", "5"};
  const std::vector<float> unbroken = train(3, "unbroken", split);
  EXPECT_LE(relative_error(unbroken, train(kNoLauncher, "alone")), 1e-6);
  EXPECT_THAT(read("unbroken/train.log"), HasSubstr("Local batches: 12, 0, 4"));
  EXPECT_EQ(read_json("unbroken/summary.json").at("ranks").items[0].at("samples").text, "28");

  train(3, "broken", split + Names{"--max-steps", "1"});
  EXPECT_EQ(train(3, "broken", {"--resume"}), unbroken);

  EXPECT_LE(relative_error(train(2, "measured", {"--shares", "auto"}), unbroken), 1e-6);
  EXPECT_THAT(read("measured/train.log"), HasSubstr("Local batches"));
}

TEST_F(Memory, PredictionTakesSmallerBatchesToFit) {
  write_mask_job(*this);
  train(kNoLauncher, "run");
  const Names predict{"predict", "--model", "run/last.h5", "--data", "data.h5", "--out"};
  run(kNoLauncher, predict + Names{"whole.npy"});
  const std::int64_t one = planned_bytes(plan({"--batch-size", "1"}));
  EXPECT_THAT(run(2, predict + Names{"tight.npy", "--threads", "1"} + limit(one)).err,
              HasSubstr("in batches of"));
  EXPECT_LE(relative_error(read_npy("tight.npy").values, read_npy("whole.npy").values), 1e-6);
}

TEST_F(Memory, PlanListsLayersWithoutDataOrAGpu) {
  write("model.yaml", R"(
- Input: {shape: [null, null, 3]}
- Conv2D: {filters: 8, kernel_size: 3, name: edges}
- GlobalMaxPooling2D
- Dense: {units: 2, activation: softmax}
)");
  const Names model{"plan", "--model", "model.yaml", "--device", "cuda"};
  const Outcome free = run(kNoLauncher, model);
  EXPECT_THAT(free.out, ::testing::ContainsRegex("edges +Conv2D +\\(None, None, 8\\) +224\n"));
  EXPECT_THAT(free.err, HasSubstr("--input-shape"));

  const Config sized = parse_json(
      run(kNoLauncher, model + Names{"--input-shape", "12,12,3", "--ranks", "3", "--json"}).out);
  EXPECT_EQ(sized.at("parameters").text, "242");
  EXPECT_EQ(sized.find("fits"), nullptr);
  EXPECT_EQ(sized.at("layers").items[1].at("flops").number(), 2 * 10 * 10 * 27 * 8);
  ASSERT_EQ(sized.at("ranks").items.size(), 3U);
  EXPECT_EQ(sized.at("ranks").items[2].at("micro_batch").text, "10");
  EXPECT_GT(sized.at("ranks").items[0].at("reserve_bytes").number(), 0);
}

}  // namespace
}  // namespace trainer::testing
