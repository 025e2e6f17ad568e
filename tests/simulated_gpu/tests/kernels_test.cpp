// Kernels as fibers: what shows in which thread order, and what the sanitisers see.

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
    kernels::launch_map(stream, {1, count}, kernels::CopyColumns{{{from}, count}, {{to}, count}});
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
  for (const ThreadOrder order : {ThreadOrder::forward, ThreadOrder::reverse}) {
    settings().thread_order = order;
    for (const trainer::Case& problem : trainer::operation_cases()) {
      EXPECT_LE(parity_error(problem, *gpu, trainer::Precision::fp32, *cpu),
                parity_tolerance(trainer::Precision::fp32))
          << problem.name << (order == ThreadOrder::forward ? ", forward" : ", in reverse");
    }
  }
}

}  // namespace
}  // namespace simulated_gpu
