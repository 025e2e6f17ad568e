#include "runtime/unused_hardware.h"

#include <fmt/format.h>

#include <set>

namespace trainer {

std::optional<std::string> unused_gpu_advice(const RankReports& ranks, std::int64_t visible_gpus,
                                             const Launcher& launcher, const std::string& command) {
  const std::int64_t used = std::ssize(ranks_on_host(ranks, ranks[0].host_id));
  if (used >= visible_gpus) return std::nullopt;
  std::string better =
      fmt::format("mpirun --map-by ppr:{}:node --bind-to none {}", visible_gpus, command);
  if (used == std::ssize(ranks)) {
    better = fmt::format("mpirun -np {} --bind-to none {}", visible_gpus, command);
  }
  if (!launcher.speaks_mpi) better = command + " --gpus all";
  if (launcher.is_srun) {
    better = fmt::format("srun --mpi=pmix --ntasks-per-node={} {}", visible_gpus, command);
  }
  return fmt::format("only {} of the {} GPUs on {} {} used. To use them all: {}", used,
                     visible_gpus, ranks[0].host, used == 1 ? "is" : "are", better);
}

std::optional<std::string> unused_core_advice(const RankReports& ranks,
                                              const std::vector<int>& permitted,
                                              const Launcher& launcher) {
  const std::vector<int> neighbours = ranks_on_host(ranks, ranks[0].host_id);
  std::set<int> used;
  for (const int rank : neighbours) used.insert(ranks[rank].cores.begin(), ranks[rank].cores.end());
  if (!launcher.speaks_mpi || used.size() >= permitted.size()) return std::nullopt;
  return fmt::format(
      "the launcher holds the ranks on {} to {} of its {} cores. To use them all: {}.",
      ranks[0].host, used.size(), permitted.size(),
      launcher.is_srun ? "srun --cpu-bind=none" : "mpirun --bind-to none");
}

}  // namespace trainer
