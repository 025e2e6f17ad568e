// Whole runs on cards that are old, small or faulty, and the flags that change what a card does.

#include "device/cpu/cpu_device.h"
#include "gpu/gpu_under_test.h"
#include "simulated_gpu/tests/simulated_run.h"
#include "support/filters_job.h"

namespace trainer::testing {
namespace {

using ::testing::IsEmpty;
using Floats = std::vector<float>;

class Cards : public SimulatedRun {
 public:
  std::string precision_on(const std::string& cards) {
    variables.push_back("SIMULATED_GPUS=" + cards);
    run(2, job({"--max-steps", "1"}));
    return read_json("gpu/summary.json").at("precision").text;
  }
};

TEST_F(Cards, NoOrderOfStreamsOrThreadsChangesABit) {
  // The fallback to MPI would hide a race that spoils the test sum.
  const Names flags = fp32 + Names{"--collectives", "nccl"};
  run(2, job(flags));
  EXPECT_LE(error_against_cpu(), 1e-4);
  const Floats first = read_weights("gpu/last.h5");
  for (const int seed : {1, 2, 3, 4}) {
    variables.push_back("SIMULATED_SEED=" + std::to_string(seed));
    variables.emplace_back(seed % 2 == 0 ? "SIMULATED_THREAD_ORDER=forward"
                                         : "SIMULATED_THREAD_ORDER=reverse");
    run(2, job(seed > 2 ? flags + Names{"--cuda-graph"} : flags));
    EXPECT_EQ(read_weights("gpu/last.h5"), first) << "seed " << seed;
  }
}

TEST_F(Cards, OneWithoutChannelsLastIsAnnouncedAndGivesTheSameResult) {
  const Outcome outcome = start_each({{}, {"SIMULATED_FAULTS=no-channels-last"}}, job(fp32));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(outcome.err,
              HasSubstr("no channels-last algorithm for some convolutions on Simulated GPU 86"));
  EXPECT_LE(error_against_cpu(), 1e-4);
}

TEST_F(Cards, OneWithoutADeterministicAlgorithmIsAnnouncedAndStillTrains) {
  variables.emplace_back("SIMULATED_GPUS=86");
  variables.emplace_back("SIMULATED_FAULTS=no-repeatable");
  EXPECT_THAT(run(kNoLauncher, job(fp32)).err, HasSubstr("no deterministic algorithm"));
  EXPECT_LE(error_against_cpu(), 1e-4);
  EXPECT_THAT(run(kNoLauncher, {"doctor"}).out, HasSubstr("All checks passed"));
}

TEST_F(Cards, WithAnOlderNcclBothChannelsShareAStream) {
  EXPECT_THAT(run(2, job(fp32)).err, Not(HasSubstr("NCCL 2.26")));
  variables.emplace_back("SIMULATED_FAULTS=nccl-version=22105");
  EXPECT_THAT(run(2, job(fp32 + Names{"--collectives", "nccl", "--cuda-graph"})).err,
              HasSubstr("NCCL 2.26"));
  EXPECT_LE(error_against_cpu(), 1e-4);
}

TEST_F(Cards, TheCasesWouldShowTf32PassingForFp32) {
  const auto gpu = load_gpus_under_test()->open(0, {Precision::tf32});
  const auto cpu = open_cpu_device({});
  Names caught;
  for (const Case& problem : operation_cases()) {
    if (!problem.name.ends_with("full_mantissa")) continue;
    if (parity_error(problem, *gpu, Precision::fp32, *cpu) > parity_tolerance(Precision::fp32)) {
      caught.push_back(problem.name);
    }
  }
  EXPECT_THAT(caught, ::testing::SizeIs(2));
}

TEST_F(Cards, PascalTrainsWithAnOlderCudnn) {
  variables = variables + Names{"SIMULATED_GPUS=61:4096", "SIMULATED_CUDNN_VERSION=91002"};
  run(kNoLauncher, job({"--device", "cuda"}));
  EXPECT_LE(error_against_cpu(), 1e-4);
}

TEST_F(Cards, OneThatIsTooOldIsRefusedByName) {
  variables = variables + Names{"SIMULATED_GPUS=86,61", "SIMULATED_CUDNN_VERSION=91100"};
  EXPECT_TRUE(is_refused(start(2, job()), {"rank 1", "Simulated GPU 61", "capability 6.1",
                                           "cuDNN 9.11.0", "7.5 or newer", "CUDA 12"}));
  variables = variables + Names{"SIMULATED_GPUS=52", "SIMULATED_CUDNN_VERSION=91002"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()),
                         {"Simulated GPU 52", "capability 5.2", "cuDNN 9.10.2", "6.0 or newer"}));
}

TEST_F(Cards, LibrariesThatAreTooOldAreRefusedByName) {
  variables = variables + Names{"SIMULATED_GPUS=90,120", "SIMULATED_FAULTS=cuda-version=12060"};
  EXPECT_TRUE(is_refused(start(2, job()), {"rank 1", "Simulated GPU 120", "CUDA 12.8 or newer",
                                           "for CUDA 12.6", "LD_LIBRARY_PATH"}));
  variables.emplace_back("SIMULATED_CUDNN_VERSION=90701");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()), {"cuDNN 9.7.1", "9.8 or newer"}));
}

TEST_F(Cards, OneThatTheBuildHasNoKernelsForIsRefusedByName) {
  // The last two are served by their family's machine code, and by PTX.
  variables.emplace_back("SIMULATED_GPUS=110,89,130");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job()),
                         {"Simulated GPU 110", "100-real, 120", "CUDA_ARCHITECTURES=110"}));
  run(kNoLauncher, job({"--gpus", "1,2", "--max-steps", "1"}));
}

TEST_F(Cards, APrecisionThatOneLacksIsRefused) {
  variables.emplace_back("SIMULATED_GPUS=75");
  for (const char* precision : {"tf32", "bf16"}) {
    EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--precision", precision})),
                           {"Simulated GPU 75", precision, "8.0 or newer", "fp16 or fp32"}));
  }
  variables = variables + Names{"SIMULATED_GPUS=61", "SIMULATED_CUDNN_VERSION=91002"};
  EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--precision", "fp16"})),
                         {"7.0 or newer", "--precision fp32"}));
}

TEST_F(Cards, TheDefaultIsTf32OnlyWhereAllHaveIt) {
  EXPECT_EQ(precision_on("80,90"), "tf32");
  EXPECT_GT(error_against_cpu({"--max-steps", "1"}), 1e-6);
  EXPECT_EQ(precision_on("86,75"), "fp32");
  EXPECT_LE(error_against_cpu({"--max-steps", "1"}), 1e-6);
}

TEST_F(Cards, TooLittleMemoryOnOneIsRefusedWithTheSizes) {
  write("wide.yaml",
        "[{Input: {shape: [6, 6, 2]}}, Flatten, {Dense: {units: 10000}},"
        " {Dense: {units: 3, activation: softmax}}]");
  variables.emplace_back("SIMULATED_GPUS=86,86:6");
  EXPECT_TRUE(is_refused(start(2, job({"--model", "wide.yaml"})),
                         {"rank 1", "the 4.5 MiB", "smallest limit", "'dense'"}));
}

TEST_F(Cards, AnOldDriverIsNamed) {
  variables.emplace_back("SIMULATED_FAULTS=old-driver");
  EXPECT_TRUE(is_refused(start(kNoLauncher, job({"--device", "cuda"})),
                         {"driver serves CUDA 11.4", "Update the driver"}));
  EXPECT_THAT(run(kNoLauncher, job()).err, HasSubstr("on the CPU, because the NVIDIA driver"));
  const Outcome doctor = start(kNoLauncher, {"doctor"});
  EXPECT_EQ(doctor.code, 1);
  EXPECT_THAT(doctor.out, HasSubstr("driver for CUDA 11.4"));
}

TEST_F(Cards, EnginesAreTimedOnlyUnderTuneAndOnceAShape) {
  run(kNoLauncher, job(fp32));
  EXPECT_THAT(take_trace("wait for an event"), IsEmpty());
  const auto timings = [&](const char* epochs) {
    run(kNoLauncher,
        job(fp32 + Names{"--tune", "--cuda-graph", "--validation", "held.h5", "--epochs", epochs}));
    return take_trace("wait for an event").size();
  };
  const std::size_t in_two_epochs = timings("2");
  EXPECT_GT(in_two_epochs, 0);
  EXPECT_EQ(timings("1"), in_two_epochs);
  EXPECT_LE(error_against_cpu(), 1e-4);
}

TEST_F(Cards, OnlyARunCompilesEnginesAndItGoesOnWhereCudnnCannot) {
  write_filters_job(*this);
  run(kNoLauncher, {"plan", "job.yaml"});
  EXPECT_THAT(take_trace("engine compiled"), IsEmpty());
  EXPECT_THAT(run(kNoLauncher, {"job.yaml", "--out", "fused"}).err,
              Not(HasSubstr("cannot compile")));
  EXPECT_THAT(take_trace("engine compiled"), Not(IsEmpty()));

  variables.emplace_back("SIMULATED_FAULTS=no-run-time-engines");
  EXPECT_THAT(run(kNoLauncher, {"job.yaml", "--out", "apart"}).err, HasSubstr("cannot compile"));
  EXPECT_EQ(read_weights("apart/last.h5"), read_weights("fused/last.h5"));
}

TEST_F(Cards, StepsAreReplayedOnlyUnderCudaGraph) {
  run(kNoLauncher, job());
  EXPECT_THAT(take_trace("graph launch"), IsEmpty());
  run(2, job({"--cuda-graph"}));
  // On each rank, all seven steps but the first of each of the two shapes, and one that is timed.
  EXPECT_EQ(take_trace("graph launch").size(), 2 * 4);
}

TEST_F(Cards, AStepNeverWaitsForTheCardAndLaunchesLittle) {
  variables.emplace_back("TRAINER_SELF_CHECK=off");  // Only a first run has its kernels.
  const auto count = [&](const char* steps, const char* event) {
    run(kNoLauncher, job({"--max-steps", steps}));
    return take_trace(event).size();
  };
  EXPECT_EQ(count("5", "synchronisation"), count("4", "synchronisation"));
  EXPECT_THAT(count("5", "kernel") - count("4", "kernel"),
              ::testing::AllOf(::testing::Gt(0), ::testing::Le(50)));
}

TEST_F(Cards, AnFp16OverflowOnOneRankMakesAllSkipTheStepAndHalveTheScale) {
  // The target of 100 falls to rank 1 in the first step, and its scaled gradient exceeds 65504.
  // The last layer computes in fp32, so it cannot be the dense one.
  write("line.yaml", R"(
model:
  - Input: {shape: [1]}
  - Dense: {units: 1, use_bias: false, kernel_initializer: zeros}
  - Rescaling: {scale: 1}
loss: mean_squared_error
optimizer: sgd
learning-rate: 0.125
batch-size: 4
no-shuffle: true
)");
  const Floats x{1, 1, 1, 1, 1, 1, 1, 1};
  write_hdf5("line.h5", {{"x", {{8, 1}, x}}, {"y", {{8, 1}, {1, 1, 1, 100, 1, 1, 1, 1}}}});
  const Outcome outcome =
      run(2, {"line.yaml", "--data", "line.h5", "--precision", "fp16", "--out", "gpu"});
  EXPECT_THAT(outcome.err, HasSubstr("overflowed in 1 step"));
  EXPECT_THAT(outcome.err, HasSubstr("loss scale is now 16384"));
  // One update from zero, along a gradient of -2. Ranks with different scales would miss it.
  EXPECT_EQ(read_weights("gpu/last.h5"), Floats{0.25F});
}

TEST_F(Cards, TheDoctorPassesGoodOnes) {
  variables.emplace_back("SIMULATED_GPUS=86,75");
  const std::string report = run(kNoLauncher, {"doctor"}).out;
  EXPECT_THAT(cards_used(), ::testing::ElementsAre(0, 1));
  for (const char* finding :
       {"rank 0, cuda:0 in bf16 against the CPU", "bf16 needs 8.0 or newer",
        "rank 1, cuda:1, CUDA graphs", "with NCCL: right", "All checks passed"}) {
    EXPECT_THAT(report, HasSubstr(finding));
  }
}

TEST_F(Cards, TheDoctorFailsOnAFaultyOneAndOnFaultyNccl) {
  variables = variables + Names{"SIMULATED_GPUS=61,61", "SIMULATED_CUDNN_VERSION=91002"};
  const Outcome outcome = start_each({{}, {"SIMULATED_FAULTS=wrong-convolutions,nccl-wrong-sums"}},
                                     {"doctor", "--json"});
  ASSERT_EQ(outcome.code, 1) << outcome.err;
  const Config report = parse_json(outcome.out);
  Names failures;
  for (const Config& finding : report.at("findings").items) {
    if (finding.at("status").text == "failed") failures.push_back(finding.at("detail").text);
  }
  EXPECT_THAT(failures, ::testing::UnorderedElementsAre(
                            HasSubstr("rank 1, cuda:1 in fp32 against the CPU"),
                            HasSubstr("rank 1, cuda:1 in fp32 against plain loops"),
                            HasSubstr("a test all-reduce gave")));
}

}  // namespace
}  // namespace trainer::testing
