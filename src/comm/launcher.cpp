#include "comm/launcher.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace trainer {
namespace {

int number_in(const char* variable, int fallback) {
  return static_cast<int>(parse_integer(environment(variable).value_or("")).value_or(fallback));
}

}  // namespace

Launcher Launcher::detect() {
  // Under mpirun, SLURM's variables describe mpirun's daemons and not the ranks.
  if (environment("OMPI_COMM_WORLD_SIZE")) {
    return {true, false, number_in("OMPI_COMM_WORLD_RANK", 0),
            number_in("OMPI_COMM_WORLD_SIZE", 1)};
  }
  const bool speaks_mpi = environment("PMIX_RANK") || environment("PMI_RANK");
  if (environment("SLURM_STEP_NUM_TASKS")) {
    return {speaks_mpi, true, number_in("SLURM_PROCID", 0), number_in("SLURM_STEP_NUM_TASKS", 1)};
  }
  return {speaks_mpi, false, number_in("PMI_RANK", 0), number_in("PMI_SIZE", 1)};
}

void Launcher::force_out() {
  const pid_t parent = getppid();
  const Names daemons{"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted"};
  const std::string name = first_line(fmt::format("/proc/{}/comm", parent));
  if (!environment("OMPI_COMM_WORLD_SIZE") ||
      std::ranges::count(daemons, split(name, '.')[0]) == 0) {
    return;
  }
  // After one signal it waits for all hosts. It takes a second one within 0.1 s for an echo.
  for (int round = 0; round < 2 && getppid() == parent; ++round) {
    kill(parent, SIGTERM);
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
  }
}

void Launcher::require_one_job(int mpi_size) const {
  if (mpi_size > 1 || copies == 1) return;
  throw InputError(fmt::format("{} started {} copies, but MPI does not join them: each would train "
                               "alone, as rank 0 of 1.",
                               is_srun ? "srun" : "the launcher", copies),
                   is_srun ? "Use 'srun --mpi=pmix', or mpirun inside the allocation."
                           : "Use the mpirun of the MPI library that trainer was built with.");
}

}  // namespace trainer
