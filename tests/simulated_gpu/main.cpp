// The whole program, on simulated GPUs.

#include <cstdlib>

#include "cli/commands.h"
#include "cli/short_spins.h"
#include "simulated_gpu/settings.h"

int main(int count, char** words) {
  trainer::restart_with_short_spins(words);
  // A card that computes nothing can prove nothing.
  if (!simulated_gpu::settings().computes) setenv("TRAINER_SELF_CHECK", "off", 1);
  return trainer::run_program({words, words + count}, [] {
    return std::unique_ptr<trainer::GpuPlatform>(trainer_create_gpu_platform());
  });
}
