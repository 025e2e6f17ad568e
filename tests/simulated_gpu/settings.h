#pragma once

// The machine that is played, and how the simulator speaks up. One thread drives it at a time.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace simulated_gpu {

struct Card {
  int capability = 86;
  std::size_t memory_bytes = std::size_t{8} << 30U;
};

enum class ThreadOrder { seeded, forward, reverse };

/// SIMULATED_FAULTS lists these with hyphens, as in "no-channels-last,nccl-error-at=5".
struct Faults {
  int old_driver = 0;
  int cuda_version = 0;  ///< Of the runtime, such as 12060.
  int nccl_version = 22809;
  int nccl_memory = 0;  ///< The MiB that a communicator takes at its first all-reduce.
  int no_channels_last = 0;
  int no_repeatable = 0;
  int no_run_time_engines = 0;  ///< cuDNN lists them, and then fails to compile them.
  int wrong_convolutions = 0;
  int wrong_epilogues = 0;
  int wrong_attention = 0;
  int large_reserve = 0;  ///< Recurrent layers ask for more than the product plans.
  int nvrtc_fails = 0;
  int wrong_kernels = 0;  ///< Generated kernels give wrong values.
  int nccl_init_fails = 0;
  int nccl_init_hangs = 0;
  int nccl_wrong_sums = 0;  ///< From this many bytes on.
  int nccl_abort_hangs = 0;
  int nccl_error_at = 0;  ///< This all-reduce of a communicator, counted from 1, never ends.
};

struct Settings {
  std::vector<Card> cards;    ///< SIMULATED_GPUS: capability[:MiB] for each, as in "86,61:4096".
  std::size_t cudnn_version;  ///< SIMULATED_CUDNN_VERSION: as cudnnGetVersion gives it.
  ThreadOrder thread_order;   ///< SIMULATED_THREAD_ORDER: seeded, forward or reverse.
  Faults faults;
  /// SIMULATED_ARITHMETIC=off skips every kernel, so that large models can show their memory.
  bool computes = true;
  /// Kernels go to NVIDIA's compiler, for a test that reads them. They then cannot be loaded.
  bool has_real_nvrtc = false;
};

/// Read from the environment at first use. A test may change them.
Settings& settings();

/// Every choice that hardware leaves open comes from these. They start from SIMULATED_SEED.
void reseed(std::uint64_t seed);
std::size_t random_below(std::size_t limit);
inline bool one_in(std::size_t cases) { return random_below(cases) == 0; }

/// Also a sanitiser's. The product never uses it.
inline constexpr int kRefusalExitCode = 70;

/// Ends the process. An error code would not do: the product may ignore it, or fall back.
[[noreturn]] void refuse(const std::string& misuse);

inline void require(bool holds, const char* misuse) {
  if (!holds) refuse(misuse);
}

/// The precompiled kernels that were started, if `has_real_nvrtc`.
std::vector<void*>& started_kernels();

/// Appends "rank R: <event>" to the file that SIMULATED_TRACE names, if any.
void trace(const std::string& event);

}  // namespace simulated_gpu
