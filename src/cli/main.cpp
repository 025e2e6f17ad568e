#include "cli/commands.h"

int main(int count, char** words) {
  return trainer::run_program({words, words + count}, trainer::load_cuda_module);
}
