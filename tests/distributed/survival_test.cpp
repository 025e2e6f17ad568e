// Damaged checkpoints and time limits. Signals and stalls are in tests/cluster.

#include <ctime>

#include "formats/checkpoint.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Survival : public RunTest {
 public:
  Survival() { write_small_job(33); }

  static Names job(const std::string& out, const Names& flags) {
    return Names{"job.yaml", "--out", out, "--resume"} + flags;
  }
};

TEST_F(Survival, ADamagedCheckpointGivesWayToThePreviousOne) {
  run(kNoLauncher, job("whole", {"--epochs", "4"}));
  run(kNoLauncher, job("sound", {"--epochs", "3"}));
  const std::string sound = read("sound/last.h5");
  const auto flipped = [&](std::size_t at) {
    std::string bytes = sound;
    bytes[at] ^= 4;
    return bytes;
  };
  const float weight = read_weights("sound/last.h5").front();
  const std::size_t in_weights =
      sound.find(std::string_view(reinterpret_cast<const char*>(&weight), sizeof weight));
  for (const std::string& damaged : {sound.substr(0, sound.size() / 2), std::string(), flipped(1),
                                     flipped(in_weights), flipped(sound.find("running_totals"))}) {
    std::filesystem::remove_all(path("run"));
    std::filesystem::copy(path("sound"), path("run"));
    write("run/last.h5", damaged);
    EXPECT_THAT(run(kNoLauncher, job("run", {"--epochs", "4"})).err,
                HasSubstr("run/last.h5 is damaged, so the run goes back to run/previous.h5"));
    EXPECT_EQ(read_weights("run/last.h5"), read_weights("whole/last.h5"));
    EXPECT_EQ(read("run/history.csv"), read("whole/history.csv"));
    EXPECT_NO_THROW(CheckpointFile(path("run/previous.h5")).verify());
  }

  for (const char* name : {"run/last.h5", "run/previous.h5", "run/best.h5"}) write(name, "");
  EXPECT_TRUE(
      is_refused(start(2, job("run", {})), {"every checkpoint in run is damaged", "--overwrite"}));
}

TEST_F(Survival, ATimeLimitEndsInACheckpointThatResumesExactly) {
  const Names endless{"--epochs", "100000000", "--validation-split", "0.2"};
  EXPECT_EQ(start(2, job("run", endless + Names{"--time-limit", "1s"})).code, 75);
  EXPECT_EQ(read_json("run/summary.json").at("reason").text, "--time-limit");
  variables.push_back("SLURM_JOB_END_TIME=" + std::to_string(std::time(nullptr) + 4));
  EXPECT_EQ(start(2, job("run", endless)).code, 75);
  variables.pop_back();

  const Config summary = read_json("run/summary.json");
  EXPECT_EQ(summary.at("status").text, "interrupted");
  EXPECT_EQ(summary.at("reason").text, "the end of the SLURM job");
  const Names rest =
      endless + Names{"--max-steps", std::to_string(summary.at("steps").integer(1) + 3)};
  run(2, job("run", rest));
  run(2, job("whole", rest));
  EXPECT_EQ(read_weights("run/last.h5"), read_weights("whole/last.h5"));
  EXPECT_EQ(read("run/history.csv"), read("whole/history.csv"));
}

TEST_F(Survival, ATimeNeedsItsUnit) {
  for (const char* time : {"60", "-1s", "1:30", "s"}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, job("run", {std::string("--time-limit=") + time})),
                           {"--time-limit", "30s"}));
  }
}

}  // namespace
}  // namespace trainer::testing
