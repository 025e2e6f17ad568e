#include "comm/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"

namespace trainer {
namespace {

[[noreturn]] void refuse_crowded(const RankReports& ranks, const std::vector<int>& neighbours) {
  std::set<std::string> cards;
  std::set<int> hosts;
  for (const int rank : neighbours) cards.insert(ranks[rank].gpus.begin(), ranks[rank].gpus.end());
  for (const RankReport& rank : ranks) hosts.insert(rank.host_id);
  const std::string& host = ranks[neighbours.front()].host;
  if (cards.size() >= neighbours.size()) {
    throw InputError(fmt::format("some ranks on {} see only the same GPUs as others.", host),
                     "Let every rank see all of its host's GPUs, or give each one of its own, with "
                     "CUDA_VISIBLE_DEVICES.");
  }
  const std::string fitting =
      hosts.size() == 1
          ? fmt::format("-np {}", cards.size())
          : fmt::format("-np {} --map-by ppr:{}:node", cards.size() * hosts.size(), cards.size());
  throw InputError(
      fmt::format("{} ranks were started on {}, but they see {}, and each needs its own.",
                  neighbours.size(), host, counted(std::ssize(cards), "GPU")),
      fmt::format("Start with mpirun {}, or pass --device cpu.", fitting));
}

/// Finds a card for a rank, moving ranks that have another choice: an augmenting path.
class Matching {
 public:
  explicit Matching(const RankReports& ranks) : ranks_(ranks) {}

  bool add(int rank) {
    tried_.clear();
    return seat(rank);
  }
  const std::map<std::string, int>& holders() const { return holders_; }

 private:
  bool seat(int rank) {
    const Names& gpus = ranks_[rank].gpus;
    auto card = std::ranges::find_if(gpus, [&](const auto& id) { return !holders_.contains(id); });
    if (card == gpus.end()) {
      card = std::ranges::find_if(
          gpus, [&](const auto& id) { return tried_.insert(id).second && seat(holders_[id]); });
    }
    if (card != gpus.end()) holders_[*card] = rank;
    return card != gpus.end();
  }

  const RankReports& ranks_;
  std::map<std::string, int> holders_;
  std::set<std::string> tried_;
};

}  // namespace

bool all_have_gpus(const RankReports& ranks) {
  const auto has_none = [](const RankReport& rank) { return rank.gpus.empty(); };
  const auto without = std::ranges::find_if(ranks, has_none);
  const auto with = std::ranges::find_if_not(ranks, has_none);
  if (with == ranks.end() || without == ranks.end()) return without == ranks.end();
  throw InputError(fmt::format("rank {} (host {}) has a GPU, but rank {} (host {}) has none: {}.",
                               with - ranks.begin(), with->host, without - ranks.begin(),
                               without->host, without->why_no_gpu),
                   "Give every rank a GPU, or pass --device cpu.");
}

std::vector<int> ranks_on_host(const RankReports& ranks, int host_id) {
  std::vector<int> neighbours;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank].host_id == host_id) neighbours.push_back(rank);
  }
  return neighbours;
}

std::vector<int> assign_gpus(const RankReports& ranks) {
  std::vector<int> chosen(ranks.size(), -1);
  for (std::size_t first = 0; first < ranks.size(); ++first) {
    if (chosen[first] >= 0) continue;
    const std::vector<int> neighbours = ranks_on_host(ranks, ranks[first].host_id);
    Matching matching(ranks);
    for (const int rank : neighbours) {
      if (!matching.add(rank)) refuse_crowded(ranks, neighbours);
    }
    for (const auto& [card, rank] : matching.holders()) {
      const Names& gpus = ranks[rank].gpus;
      chosen[rank] = static_cast<int>(std::ranges::find(gpus, card) - gpus.begin());
    }
  }
  return chosen;
}

int thread_count(const RankReports& ranks, int rank, std::optional<double> quota) {
  const std::vector<int> neighbours = ranks_on_host(ranks, ranks[rank].host_id);
  std::map<int, int> users;
  for (const int neighbour : neighbours) {
    for (const int core : ranks[neighbour].cores) ++users[core];
  }
  double cores = 0;
  for (const int core : ranks[rank].cores) cores += 1.0 / users[core];
  if (quota) cores = std::min(cores, *quota / static_cast<double>(neighbours.size()));
  constexpr double kRounding = 1e-6;  // Three thirds make a core.
  return std::max(1, static_cast<int>(cores + kRounding));
}

}  // namespace trainer
