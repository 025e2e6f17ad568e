// What each rank gets from the way that it was started.

#include "comm/cores.h"
#include "support/run_test.h"

namespace trainer::testing {
namespace {

class Launch : public RunTest {
 protected:
  void SetUp() override { write_small_job(16); }

  Outcome mpirun(const Names& words) const {
    return run_process(Names{mpirun_program(), "--oversubscribe"} + words, folder(),
                       mpi_variables() + variables);
  }
};

TEST_F(Launch, TheFirstLinesSayWhatEachRankGot) {
  const Names lines = split(run(3, {"job.yaml", "--threads", "2"}).err, '\n');
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_THAT(lines.at(rank),
                ::testing::MatchesRegex("Rank " + std::to_string(rank) +
                                        " of 3: host .+, cpu .+, .+iB of host memory, 2 threads"));
  }
  EXPECT_THAT(lines.at(3), HasSubstr("running on the CPU, because"));
}

TEST_F(Launch, ABoundRankTakesOneThreadAndNamesTheFlag) {
  if (permitted_cores().size() < 2) GTEST_SKIP() << "There is only one core.";
  const Outcome bound = mpirun({"-np", "1", "--bind-to", "core", trainer_program(), "job.yaml"});
  EXPECT_THAT(bound.err, HasSubstr(", 1 thread\n"));
  EXPECT_THAT(bound.err, HasSubstr("--bind-to none"));
  EXPECT_THAT(run(1, {"job.yaml"}).err, Not(HasSubstr("--bind-to none")));
}

TEST_F(Launch, IdleThreadsSpinBrieflyUnlessTheUserHasChosen) {
  // libgomp prints its settings at each start, and those of the last one hold.
  const auto spins_with = [&](const Names& choice) {
    const Names clean{"-u", "GOMP_SPINCOUNT", "-u", "OMP_WAIT_POLICY", "OMP_DISPLAY_ENV=verbose"};
    const std::string settings =
        run_process({trainer_program(), "--version"}, folder(), clean + choice).err;
    return split(settings.substr(settings.rfind("GOMP_SPINCOUNT")), '\'').at(1);
  };
  EXPECT_EQ(spins_with({}), "1000");
  EXPECT_EQ(spins_with({"GOMP_SPINCOUNT=77"}), "77");
  EXPECT_EQ(spins_with({"OMP_WAIT_POLICY=passive"}), "0");
}

TEST_F(Launch, CopiesFromSrunWithoutPmixAreRefusedBeforeAnyWrite) {
  variables = variables + Names{"SLURM_STEP_NUM_TASKS=4", "SLURM_NTASKS=4", "SLURM_PROCID=0"};
  EXPECT_TRUE(
      is_refused(start(kNoLauncher, {"job.yaml", "--out", "run"}), {"4 copies", "--mpi=pmix"}));
  variables.emplace_back("SLURM_PROCID=2");
  const Outcome other = start(kNoLauncher, {"job.yaml", "--out", "run"});
  EXPECT_EQ(other.code, 2);
  EXPECT_EQ(other.err, "");
  EXPECT_FALSE(has("run"));
}

TEST_F(Launch, OneProcessInABatchScriptIsAJobOfOneRank) {
  variables = variables + Names{"SLURM_NTASKS=4", "SLURM_PROCID=0"};
  EXPECT_THAT(run(kNoLauncher, {"job.yaml"}).err, HasSubstr("Rank 0 of 1"));
}

TEST_F(Launch, ARankThatNeverArrivesEndsTheJobWithTheSettingsToTry) {
  variables.emplace_back("TRAINER_CONNECT_TIMEOUT=1");
  EXPECT_TRUE(fails_with(
      mpirun({"-np", "1", trainer_program(), "job.yaml", ":", "-np", "1", "sleep", "60"}), 1,
      {"within 1 s", "btl_tcp_if_include"}));
}

TEST_F(Launch, AFileThatOneRankLacksIsReportedWithThatRank) {
  EXPECT_TRUE(is_refused(mpirun({"-np", "2", trainer_program(), "job.yaml", ":", "-np", "1",
                                 trainer_program(), "job.yaml", "--data", "absent.h5"}),
                         {"rank 2", "absent.h5"}));
}

TEST_F(Launch, RanksThatReadDifferentDataAreRefused) {
  write_hdf5("other.h5",
             {{"x", random_tensor({16, 6, 6, 2}, 9)}, {"y", random_labels({16}, 3, 2)}});
  EXPECT_TRUE(is_refused(mpirun({"-np", "1", trainer_program(), "job.yaml", ":", "-np", "1",
                                 trainer_program(), "job.yaml", "--data", "other.h5"}),
                         {"rank 1", "other data"}));
}

TEST_F(Launch, RanksWithDifferentSettingsAreRefused) {
  EXPECT_TRUE(is_refused(mpirun({"-np", "1", trainer_program(), "job.yaml", "--threads", "1", ":",
                                 "-np", "1", trainer_program(), "job.yaml", "--epochs", "3"}),
                         {"rank 1", "'epochs'"}));
}

TEST_F(Launch, WithoutADriverNoNvidiaLibraryIsLoaded) {
  if (std::filesystem::exists("/proc/driver/nvidia") || std::filesystem::exists("/dev/dxg")) {
    GTEST_SKIP() << "This machine has a driver.";
  }
  EXPECT_TRUE(
      is_refused(start(2, {"job.yaml", "--device", "cuda"}), {"no NVIDIA driver", "--device cpu"}));
  variables.emplace_back("LD_DEBUG=files");
  const std::string loaded = run(kNoLauncher, {"job.yaml"}).err;
  EXPECT_THAT(loaded, HasSubstr("libdnnl"));
  for (const char* library : {"libtrainer_cuda", "libcudart", "libcublas", "libcudnn", "libnccl"}) {
    EXPECT_THAT(loaded, Not(HasSubstr(library)));
  }
}

TEST_F(Launch, DoctorChecksTheCpuAndTheAllReduceWhereThereIsNoGpu) {
  const Config report = parse_json(run(2, {"doctor", "--json"}).out);
  EXPECT_TRUE(report.at("ok").boolean());
  Names found;
  for (const Config& finding : report.at("findings").items) {
    found.push_back(finding.at("check").text + " " + finding.at("status").text);
    EXPECT_EQ(finding.find("remedy") == nullptr, finding.at("status").text == "ok");
  }
  EXPECT_THAT(found, ::testing::IsSupersetOf({"versions ok", "gpu note", "placement ok",
                                              "gradients ok", "all-reduce ok"}));

  const Outcome demanding = start(kNoLauncher, {"doctor", "--device", "cuda"});
  EXPECT_EQ(demanding.code, 1);
  EXPECT_THAT(demanding.out, HasSubstr("failed"));
}

}  // namespace
}  // namespace trainer::testing
