// Kernels as fibers: what shows in which thread order, and what the sanitisers see.

#include "check/case_runner.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "gpu/gpu_under_test.h"
#include "kernels/cuda/launch.h"
#include "simulated_gpu/kernel_language.h"
#include "simulated_gpu/tests/card_test.h"

namespace simulated_gpu {
namespace {

namespace kernels = trainer::kernels;

constexpr unsigned kThreads = 4;

/// Each thread takes the value of the thread `shift` places before it, if there is one.
__global__ void shift_values(float* values, int shift, bool has_barrier) {
  __shared__ float shared[kThreads];
  const auto self = static_cast<int>(threadIdx.x);
  shared[self] = values[self];
  if (has_barrier) __syncthreads();
  if (static_cast<unsigned>(self - shift) < kThreads) values[self] = shared[self - shift];
}

__global__ void diverge() {
  if (threadIdx.x > 0) __syncthreads();
}

/// Each group of `width` lanes adds up its values. Then the last block to end counts the blocks.
__global__ void add_in_groups(float* values, int width, unsigned* ended) {
  float* own = values + std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  float sum = *own;
  for (int step = width / 2; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step, width);
  __syncthreads();
  *own = __shfl_sync(~0U, sum, 0, width);
  if (threadIdx.x == 0 && atomicInc(ended, gridDim.x - 1) == gridDim.x - 1) {
    values[std::size_t{gridDim.x} * blockDim.x] = static_cast<float>(gridDim.x);
  }
}

enum class WarpFault { lane_ends, two_places, own_lane_missing, source_missing };

__global__ void misuse_warp(WarpFault fault) {
  const bool is_odd = threadIdx.x % 2 == 1;
  if (fault == WarpFault::lane_ends && is_odd) __syncwarp();
  if (fault == WarpFault::two_places && is_odd) __syncwarp();
  if (fault == WarpFault::two_places && !is_odd) __syncwarp();
  if (fault == WarpFault::own_lane_missing) __ballot_sync(1, 1);
  if (fault == WarpFault::source_missing && is_odd) __shfl_xor_sync(0xaaaaaaaaU, 1.0F, 1);
}

__global__ void copy_four(kernels::Values values, int from) {
  values.store(0, values.load<4>(from));
}

class SimulatedKernels : public CardTest {
 public:
  bool shifts_rightly(ThreadOrder order, int shift, bool has_barrier) {
    settings().thread_order = order;
    // Other values each time, so that what an earlier launch left in shared memory is wrong.
    const float v = first_value_ += 10;
    float* values = on_device({v, v + 1, v + 2, v + 3});
    launch(shift_values, 1, kThreads, stream, values, shift, has_barrier);
    return read(values, kThreads) ==
           (shift > 0 ? Floats{v, v, v + 1, v + 2} : Floats{v + 1, v + 2, v + 3, v + 3});
  }

  /// With one of the product's own kernels.
  Floats copy_columns(float* to, float* from, int count) {
    const kernels::Copy copy = kernels::copy_of_columns({1, count}, {{from}, count}, {{to}, count});
    kernels::launch_map(stream, copy.extent, copy.kernel);
    return read(to, 1);
  }

 private:
  float first_value_ = 0;
};

TEST_F(SimulatedKernels, AMissingBarrierShowsInOneOfTheTwoOrders) {
  for (const int shift : {1, -1}) {
    EXPECT_TRUE(shifts_rightly(ThreadOrder::forward, shift, true));
    EXPECT_TRUE(shifts_rightly(ThreadOrder::reverse, shift, true));
    EXPECT_EQ(shifts_rightly(ThreadOrder::forward, shift, false), shift > 0);
    EXPECT_EQ(shifts_rightly(ThreadOrder::reverse, shift, false), shift < 0);
  }
}

TEST_F(SimulatedKernels, RefuseABarrierThatSomeThreadsMiss) {
  EXPECT_REFUSED((launch(diverge, 1, kThreads, stream), read(on_device(1), 1)),
                 "only some threads");
}

TEST_F(SimulatedKernels, LanesOfAWarpExchangeValues) {
  constexpr int kCount = 128;
  for (const ThreadOrder order : {ThreadOrder::forward, ThreadOrder::reverse}) {
    settings().thread_order = order;
    for (const int width : {4, 32}) {
      Floats numbers(kCount + 1), expected(kCount + 1, 2);
      for (int i = 0; i < kCount; ++i) {
        const int sum = (i - i % width) * width + width * (width - 1) / 2;
        numbers[i] = static_cast<float>(i);
        expected[i] = static_cast<float>(sum);
      }
      float* values = on_device(numbers);
      launch(add_in_groups, 2, kCount / 2, stream, values, width,
             reinterpret_cast<unsigned*>(on_device(Floats{0})));
      EXPECT_EQ(read(values, kCount + 1), expected);
    }
  }
}

TEST_F(SimulatedKernels, RefuseAWarpThatDisagrees) {
  const auto run = [&](WarpFault fault) {
    launch(misuse_warp, 1, 32, stream, fault);
    read(on_device(1), 1);
  };
  EXPECT_REFUSED(run(WarpFault::lane_ends), "a lane which never joins");
  EXPECT_REFUSED(run(WarpFault::two_places), "at different places");
  EXPECT_REFUSED(run(WarpFault::own_lane_missing), "leaves out the calling lane");
  EXPECT_REFUSED(run(WarpFault::source_missing), "from a lane outside its mask");
}

TEST_F(SimulatedKernels, RefuseAnImpossibleLaunch) {
  EXPECT_REFUSED(launch(diverge, 0, 1, stream), "an empty launch");
  EXPECT_REFUSED(launch(diverge, 1, 1025, stream), "a block that is too large");
  EXPECT_REFUSED(launch(diverge, {1, 65536}, 1, stream), "a grid that is too large");
}

TEST_F(SimulatedKernels, RefuseAnOverrunOfSharedMemory) {
  float* values = on_device(kThreads + 1);
  EXPECT_REFUSED((launch(shift_values, 1, kThreads + 1, stream, values, 0, true), read(values, 1)),
                 "index 4 out of bounds");
}

// This program also holds the CPU back end, with unsanitised copies of the same kernels.
TEST_F(SimulatedKernels, TheProductsOwnAreSanitised) {
  float* four = on_device({1, 2, 3, 4});
  EXPECT_EQ(copy_columns(on_device(4), four, 4), Floats{1});
  EXPECT_REFUSED(copy_columns(on_device(5), four, 5), "AddressSanitizer: use-after-poison");
  auto* misaligned = reinterpret_cast<float*>(reinterpret_cast<char*>(four) + 2);
  EXPECT_REFUSED(copy_columns(on_device(1), misaligned, 1), "misaligned address");
}

TEST_F(SimulatedKernels, RefuseAWideAccessThatIsNotAligned) {
  float* values = on_device({1, 2, 3, 4, 5, 6, 7, 8});
  launch(copy_four, 1, 1, stream, kernels::Values{values}, 4);
  EXPECT_EQ(read(values, 2), (Floats{5, 6}));
  EXPECT_REFUSED((launch(copy_four, 1, 1, stream, kernels::Values{values}, 2), read(values, 1)),
                 "a wide access at a misaligned address");
}

#if __has_builtin(__builtin_clear_padding)
TEST_F(SimulatedKernels, RefuseAPointerToTheHostOrToAnotherCard) {
  Floats on_heap(1);
  float on_stack = 0;
  EXPECT_REFUSED(copy_columns(on_device(1), on_heap.data(), 1), "not device memory");
  EXPECT_REFUSED(copy_columns(on_device(1), &on_stack, 1), "not device memory");
  select(1);
  float* on_second = on_device(1);
  select(0);
  EXPECT_REFUSED(copy_columns(on_device(1), on_second, 1), "memory of card 1 while card 0");
}
#endif

TEST_F(SimulatedKernels, EveryOperationEqualsTheCpuInBothThreadOrders) {
  const auto gpu = trainer::testing::load_gpus_under_test()->open(0, {});
  const auto cpu = trainer::open_cpu_device({});
  request_kernels(trainer::operation_cases(), *gpu, trainer::Precision::fp32);
  for (const ThreadOrder order : {ThreadOrder::forward, ThreadOrder::reverse}) {
    settings().thread_order = order;
    for (const trainer::Case& problem : trainer::operation_cases()) {
      EXPECT_LE(parity_error(problem, *gpu, trainer::Precision::fp32, *cpu),
                parity_tolerance(trainer::Precision::fp32))
          << problem.name << (order == ThreadOrder::forward ? ", forward" : ", in reverse");
    }
  }
}

// Whichever block ends last adds the others' sums, and that must not show.
TEST_F(SimulatedKernels, TheOrderOfBlocksAndThreadsChangesNoBit) {
  const auto gpu = trainer::testing::load_gpus_under_test()->open(0, {});
  int compared = 0;
  for (const trainer::Case& problem : trainer::operation_cases()) {
    if (problem.name.find("_of_many_") == std::string::npos) continue;
    trainer::CaseRunner runner(problem, *gpu, trainer::DataType::f32,
                               trainer::CaseRunner::Memory::planned);
    // The cases' own values are so short that most sums of them are exact in any order.
    trainer::Arrays inputs = runner.inputs(0);
    for (float& value : inputs[0]) value *= 0.1234567F;
    settings().thread_order = ThreadOrder::forward;
    const trainer::CaseRunner::Results forward = runner.run(inputs);
    settings().thread_order = ThreadOrder::reverse;
    const trainer::CaseRunner::Results reverse = runner.run(inputs);
    EXPECT_EQ(forward.outputs, reverse.outputs) << problem.name;
    EXPECT_EQ(forward.gradients, reverse.gradients) << problem.name;
    ++compared;
  }
  EXPECT_GE(compared, 4);
}

}  // namespace
}  // namespace simulated_gpu
