#include "cli/short_spins.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace trainer {

void restart_with_short_spins(char** words) {
  if (environment("GOMP_SPINCOUNT") || environment("OMP_WAIT_POLICY")) return;
  // Started as "ld.so trainer", the process would find the loader's path in place of its own.
  if (getauxval(AT_BASE) == 0) return;

  // By its real name, which is the one that ps and pkill go by.
  std::error_code error;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", error);
  // Tens of microseconds, which is about what falling asleep and waking up would cost.
  if (!error && setenv("GOMP_SPINCOUNT", "1000", 1) == 0) execv(program.c_str(), words);
}

}  // namespace trainer
