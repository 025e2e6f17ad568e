#include "report/circumstances.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "comm/cores.h"

namespace trainer {
namespace {

/// "PNG" for "a.png".
std::string kind_of(const Path& file) {
  std::string extension = file.extension().string();
  if (extension.empty()) return "";
  for (char& letter : extension) {
    letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  }
  return extension == ".GZ" || extension == ".NII" ? "NIfTI" : extension.substr(1);
}

/// Rank 0's control group stands for those of the other hosts.
Circumstances::Crowd densest_host(const RankReports& ranks) {
  const auto quota = static_cast<int>(std::ceil(processor_quota().value_or(1e6)));
  Circumstances::Crowd densest;
  for (const RankReport& rank : ranks) {
    std::set<int> cores;
    int count = 0;
    for (const RankReport& other : ranks) {
      if (other.host_id != rank.host_id) continue;
      cores.insert(other.cores.begin(), other.cores.end());
      ++count;
    }
    const int usable = std::clamp(static_cast<int>(cores.size()), 1, std::max(quota, 1));
    if (count * densest.cores > densest.ranks * usable) densest = {rank.host, count, usable};
  }
  return densest;
}

}  // namespace

Circumstances circumstances_of(Loop& loop, const Accounting& accounting, bool has_cache) {
  const Session& session = loop.session();
  const StepSpec& spec = loop.spec();
  const TaskData::Facts facts = loop.data().training->facts();
  const Launcher& launcher = session.world().launcher();
  const bool on_gpus = session.gpu_platform() != nullptr;
  const std::string file_kind = kind_of(facts.first_file);
  const bool in_first_epoch = accounting.pace().samples <= loop.data().training->dataset().size();
  std::int64_t trainable = 0;
  for (const Variable& variable : spec.model.variables()) {
    if (variable.role == Variable::Role::trainable) trainable += element_count(variable.shape);
  }
  const char* unbinding = launcher.is_srun ? "srun --cpu-bind=none" : "mpirun --bind-to none";
  return {.steps = accounting.steps() > 0 ? loop.progress().step : 0,
          .on_gpus = on_gpus,
          .batch_size = spec.batch_size,
          .samples = facts.distinct_samples,
          .gradient_bytes = trainable * sizeof(float),
          .reduces_through_host = on_gpus && !session.uses_nccl(),
          .has_wide_floats = session.precision() == Precision::tf32,
          .replays_steps = loop.engine().captures(),
          .validates_on_all = loop.settings().validates_on_all,
          .split_follows_speed = spec.memory.split_by == MemorySettings::SplitBy::measured,
          .crowd = on_gpus ? Circumstances::Crowd{} : densest_host(session.reports()),
          .file_kind = file_kind,
          .has_transforms = facts.is_augmented,
          .fills_cache = !file_kind.empty() && in_first_epoch && has_cache,
          .loader_busy_fraction = loop.runner().loader_busy_fraction(),
          .cores = static_cast<int>(session.reports()[0].cores.size()),
          .permitted_cores = static_cast<int>(permitted_cores().size()),
          .unbinding = launcher.speaks_mpi ? unbinding : "",
          .script_loader = facts.loader,
          .script_advice = facts.loader_advice};
}

}  // namespace trainer
