#include "support/run_test.h"

namespace trainer::testing {
namespace {

using LoaderInThePlan = RunTest;

TEST_F(LoaderInThePlan, HostMemoryCoversCropsAndTheJoiningOfTiles) {
  constexpr std::int64_t kPixels = 400 * 300;
  write_hdf5("data.h5", {{"x", random_tensor({2, 400, 300, 1}, 1)},
                         {"y", random_labels({2, 400, 300}, 5, 2)}});
  write("job.yaml",
        "model:\n"
        "  - Input: {shape: [16, 16, 1]}\n"
        "  - Conv2D: {filters: 5, kernel_size: 1, activation: softmax}\n"
        "loss: sparse_categorical_crossentropy\n"
        "augment: [RandomCrop: {height: 16, width: 16}]\n"
        "data: data.h5\ncache-dir: cache\nbatch-size: 1\nloader-threads: 4\n");
  const auto rank_in_plan = [&](const Names& flags) {
    return parse_json(run(kNoLauncher, Names{"plan", "job.yaml", "--json"} + flags).out)
        .at("ranks")
        .items.at(0);
  };
  const auto bytes = [](const Config& rank, const char* key) {
    return rank.at(key).integer(0, INT64_MAX);
  };
  const Config alone = rank_in_plan({});
  EXPECT_GT(bytes(alone, "loader_bytes"), bytes(alone, "decoding_bytes"));
  EXPECT_EQ(bytes(alone, "joining_bytes"), 0);

  const Config validated = rank_in_plan({"--validation-split", "0.5"});
  // Five sums and a weight for each pixel, and then its five scores and its label.
  EXPECT_GE(bytes(validated, "joining_bytes"), kPixels * 12 * 4);
  EXPECT_GE(bytes(validated, "host_bytes") - bytes(alone, "host_bytes"),
            bytes(validated, "joining_bytes"));
}

}  // namespace
}  // namespace trainer::testing
