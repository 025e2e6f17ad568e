#include "cli/commands.h"
#include "cli/short_spins.h"

int main(int count, char** words) {
  trainer::restart_with_short_spins(words);
  return trainer::run_program({words, words + count}, trainer::load_cuda_module);
}
