#pragma once

// Who gets which GPU and how many threads. Every rank runs these on the same reports, and so
// reaches the same answer, or the same refusal.

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

namespace trainer {

/// What one rank has found on its host.
struct RankReport {
  int host_id = 0;
  std::string host;
  Names gpus;  ///< The UUIDs of those that it may take, in CUDA's order.
  std::string why_no_gpu;
  std::vector<int> cores;  ///< The physical cores that it may run on.
};

using RankReports = std::vector<RankReport>;

/// Whether the job runs on GPUs. Refuses one where only some ranks have any.
bool all_have_gpus(const RankReports& ranks);

/// For each rank, a position in its own list. No two ranks of a host get the same card.
std::vector<int> assign_gpus(const RankReports& ranks);

std::vector<int> ranks_on_host(const RankReports& ranks, int host_id);

/// How many of its cores a rank gets, counting the ranks that may run on them too. `quota` is a
/// limit for the whole host, in cores.
int thread_count(const RankReports& ranks, int rank, std::optional<double> quota);

}  // namespace trainer
