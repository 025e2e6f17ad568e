// What a command leaves behind when it is cut short, or cannot write.

#include <fmt/format.h>

#include "base/drafts.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

namespace fs = std::filesystem;

class Extensions : public RunTest {
 public:
  Extensions() { write_small_job(16); }

  /// The program is $0.
  Outcome shell(const std::string& script) const {
    return run_process({"bash", "-c", script, trainer_program()}, folder(), variables);
  }
  std::ptrdiff_t drafts() const {
    return std::ranges::count_if(fs::directory_iterator(folder()), [](const auto& entry) {
      return entry.path().filename().string().find(".draft-") != std::string::npos;
    });
  }
};

TEST_F(Extensions, AResultThatCannotBePrintedIsAFailure) {
  run(kNoLauncher, {"job.yaml", "--out", "run"});
  for (const char* command : {"plan job.yaml", "evaluate --model run/last.h5 --data data.h5"}) {
    EXPECT_TRUE(fails_with(shell(fmt::format("\"$0\" {} --json >/dev/full", command)), 1,
                           {"standard output", "No space"}));
  }
}

TEST_F(Extensions, AHangUpSavesEvenIfTheTerminalIsGoneButNotUnderNohup) {
  const auto hang_up = [&](const std::string& prefix, const std::string& out) {
    return shell(
        fmt::format("{0} \"$0\" job.yaml --epochs 100000 --out {1} 2> >(head -n 1) &\n"
                    "until [ -e {1}/last.h5 ]; do sleep 0.01; done\n"
                    "kill -HUP $!; sleep 0.3; kill -TERM $!; wait $!",
                    prefix, out));
  };
  EXPECT_EQ(hang_up("env --default-signal=HUP", "run").code, 75);
  EXPECT_EQ(read_json("run/summary.json").at("status").text, "interrupted");
  EXPECT_THAT(read("run/train.log"), HasSubstr("SIGHUP"));
  EXPECT_EQ(hang_up("nohup", "kept").code, 75);
  EXPECT_THAT(read("kept/train.log"), Not(HasSubstr("SIGHUP")));
}

TEST_F(Extensions, AKilledCommandLeavesNoDraftForGood) {
  write("slow.yaml",
        "[{Input: {shape: [6, 6, 2]}}, {UpSampling2D: {size: 20}}, {Conv2D: {filters: 64, "
        "kernel_size: 9}}, {Conv2D: {filters: 64, kernel_size: 9}}, GlobalMaxPooling2D]");
  write_hdf5("many.h5", {{"x", random_tensor({2000, 6, 6, 2}, 1)}});
  run(kNoLauncher, {"export", "--model", "slow.yaml", "--out", "m.keras"});
  const auto end_with = [&](const std::string& signal) {
    shell(
        "\"$0\" predict --model m.keras --data many.h5 --batch-size 1 --out p.npy &\n"
        "until ls .p.npy.draft-* || ! kill -0 $!; do sleep 0.01; done; kill -" +
        signal + " $!; wait");
    return drafts();
  };
  EXPECT_EQ(end_with("TERM"), 0);
  EXPECT_EQ(end_with("KILL"), 1);

  const Path live = draft_path(path("live.npy"));
  File::create(live);
  const Path elsewhere = write(".old.npy.draft-7-0", "");
  const Path old = write(".old.npy.draft-8-0", "");
  fs::last_write_time(old, fs::last_write_time(old) - std::chrono::hours(2));
  run(kNoLauncher, {"export", "--model", "slow.yaml", "--out", "other.keras"});
  EXPECT_EQ(drafts(), 2);
  EXPECT_TRUE(fs::exists(live) && fs::exists(elsewhere));
}

}  // namespace
}  // namespace trainer::testing
