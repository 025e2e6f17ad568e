// The whole program, on simulated GPUs.

#include "cli/commands.h"
#include "cli/short_spins.h"

int main(int count, char** words) {
  trainer::restart_with_short_spins(words);
  return trainer::run_program({words, words + count}, [] {
    return std::unique_ptr<trainer::GpuPlatform>(trainer_create_gpu_platform());
  });
}
