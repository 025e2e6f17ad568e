// The whole program, on simulated GPUs.

#include "cli/commands.h"

int main(int count, char** words) {
  return trainer::run_program({words, words + count}, [] {
    return std::unique_ptr<trainer::GpuPlatform>(trainer_create_gpu_platform());
  });
}
