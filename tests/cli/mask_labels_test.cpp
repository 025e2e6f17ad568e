#include "support/image_sets.h"

namespace trainer::testing {
namespace {

class MaskLabelJobs : public ImageSetTest {
 public:
  MaskLabelJobs() {
    write("job.yaml", R"(model:
  - Input: {shape: [24, 24, 1]}
  - Conv2D: {filters: 3, kernel_size: 1, activation: softmax}
rescale: 1/255
loss: sparse_categorical_crossentropy
epochs: 1
)");
  }

  double loss_on(const std::string& data, const Names& flags = {}) const {
    const Names command{"evaluate", "--model", "run/last.h5", "--json", "--data", data};
    return parse_json(run(kNoLauncher, command + flags).out).at("loss").number();
  }
};

TEST_F(MaskLabelJobs, TheProposedLineTrainsAndStaysWithTheModelAndThePack) {
  unpack("three_by_labels/");
  const std::string colours = "three_by_labels/colours", greys = "three_by_labels/greys";
  const Names train{"job.yaml", "--data", colours, "--out", "run"};
  const Outcome refusal = start(kNoLauncher, train);
  ASSERT_TRUE(is_refused(refusal, {"has the colour #"}));
  const Names labels{"--labels", labels_in(refusal.err)};
  run(2, train + labels);
  const double loss = loss_on(colours);

  run(kNoLauncher, Names{"pack", "--data", colours, "--out", "pack.h5"} + labels);
  run(kNoLauncher, {"job.yaml", "--data", "pack.h5", "--out", "packed"});
  EXPECT_NEAR(read_column("packed/history.csv", "loss")[0],
              read_column("run/history.csv", "loss")[0], 1e-5);

  // Other masks are matched to the model's classes by name.
  EXPECT_NEAR(loss_on(greys, {"--labels", "{255: class_2, 0: background, 128: class_1}"}), loss,
              1e-6);
  const Outcome other = start(kNoLauncher, {"evaluate", "--model", "run/last.h5", "--data", greys});
  EXPECT_NEAR(loss_on(greys, {"--labels", labels_in(other.err)}), loss, 1e-6);

  EXPECT_TRUE(is_refused(
      start(kNoLauncher,
            train + Names{"--resume", "--epochs", "2", "--labels",
                          R"({"#000000": background, "#800000": class_1, "#008000": class_2})"}),
      {"has changed"}));
}

}  // namespace
}  // namespace trainer::testing
