#include "simulated_gpu/settings.h"

#include <cudnn_version.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <random>

#include "base/text.h"

namespace simulated_gpu {
namespace {

using trainer::environment;
using trainer::Names;
using trainer::split;

std::int64_t number(const std::string& text) {
  const auto value = trainer::parse_integer(text);
  if (!value) refuse("a setting has '" + text + "' for a number");
  return *value;
}

std::string rank() { return environment("OMPI_COMM_WORLD_RANK").value_or("0"); }

std::vector<Card> read_cards() {
  std::vector<Card> cards;
  for (const std::string& text :
       split(environment("SIMULATED_GPUS").value_or("86,86,86,86"), ',')) {
    const Names fields = split(text, ':');
    Card& card = cards.emplace_back(Card{static_cast<int>(number(fields.at(0)))});
    if (fields.size() > 1) card.memory_bytes = static_cast<std::size_t>(number(fields[1])) << 20U;
  }
  return cards;
}

ThreadOrder read_thread_order() {
  const std::string order = environment("SIMULATED_THREAD_ORDER").value_or("seeded");
  if (order == "seeded") return ThreadOrder::seeded;
  require(order == "forward" || order == "reverse", "an unknown SIMULATED_THREAD_ORDER");
  return order == "forward" ? ThreadOrder::forward : ThreadOrder::reverse;
}

Faults read_faults() {
  Faults faults;
  const std::map<std::string, int*> known{{"old-driver", &faults.old_driver},
                                          {"cuda-version", &faults.cuda_version},
                                          {"nccl-version", &faults.nccl_version},
                                          {"nccl-memory", &faults.nccl_memory},
                                          {"no-channels-last", &faults.no_channels_last},
                                          {"no-repeatable", &faults.no_repeatable},
                                          {"no-run-time-engines", &faults.no_run_time_engines},
                                          {"wrong-convolutions", &faults.wrong_convolutions},
                                          {"wrong-epilogues", &faults.wrong_epilogues},
                                          {"wrong-attention", &faults.wrong_attention},
                                          {"large-reserve", &faults.large_reserve},
                                          {"nvrtc-fails", &faults.nvrtc_fails},
                                          {"wrong-kernels", &faults.wrong_kernels},
                                          {"nccl-init-fails", &faults.nccl_init_fails},
                                          {"nccl-init-hangs", &faults.nccl_init_hangs},
                                          {"nccl-wrong-sums", &faults.nccl_wrong_sums},
                                          {"nccl-abort-hangs", &faults.nccl_abort_hangs},
                                          {"nccl-error-at", &faults.nccl_error_at}};
  for (const std::string& text : split(environment("SIMULATED_FAULTS").value_or(""), ',')) {
    if (text.empty()) continue;
    const Names fields = split(text, '=');
    if (!known.contains(fields[0])) refuse("the unknown fault '" + text + "'");
    *known.at(fields[0]) = fields.size() > 1 ? static_cast<int>(number(fields[1])) : 1;
  }
  return faults;
}

std::mt19937_64& generator() {
  // Each rank makes other choices.
  static std::mt19937_64 instance(number(environment("SIMULATED_SEED").value_or("0")) * 1000 +
                                  number(rank()));
  return instance;
}

}  // namespace

Settings& settings() {
  static Settings instance{
      read_cards(),
      static_cast<std::size_t>(
          number(environment("SIMULATED_CUDNN_VERSION").value_or(std::to_string(CUDNN_VERSION)))),
      read_thread_order(), read_faults(), environment("SIMULATED_ARITHMETIC") != "off"};
  return instance;
}

void reseed(std::uint64_t seed) { generator().seed(seed); }

std::size_t random_below(std::size_t limit) { return generator()() % limit; }

void refuse(const std::string& misuse) {
  std::fputs(("The simulated GPU refuses " + misuse + ".\n").c_str(), stderr);
  std::_Exit(kRefusalExitCode);
}

std::vector<void*>& started_kernels() {
  static std::vector<void*> instance;
  return instance;
}

void trace(const std::string& event) {
  if (const auto path = environment("SIMULATED_TRACE")) {
    std::ofstream(*path, std::ios::app) << "rank " + rank() + ": " + event + "\n";
  }
}

}  // namespace simulated_gpu

// The sanitisers look these up. MPI and cuDNN keep memory to the end, so leaks say nothing. The
// fibers have no fake stacks, and recording a stack for each allocation is slow.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "exitcode=70:detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0";
}
extern "C" [[gnu::visibility("default")]] const char* __ubsan_default_options() {
  return "exitcode=70";
}
// NOLINTEND(readability-identifier-naming)
