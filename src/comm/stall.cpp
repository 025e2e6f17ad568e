#include "comm/stall.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace trainer {
namespace {

using State = std::optional<RankState>;

constexpr const char* kAfterwards =
    " --resume goes on from the last checkpoint, and --stall-timeout allows more time.";

std::string at_step(std::int64_t step) {
  return step == 0 ? "before the first step" : fmt::format("in step {}", step);
}

/// Such as "rank 1 (host n2) has", or nothing.
std::string subject_of(Names ranks) {
  constexpr std::size_t kMostNamed = 4;
  if (ranks.size() < 2) return ranks.empty() ? "" : ranks[0] + " has";
  const std::size_t more = ranks.size() - std::min(ranks.size(), kMostNamed);
  ranks.resize(ranks.size() - more);
  return join(ranks) + (more > 0 ? fmt::format(" and {} more have", more) : " have");
}

}  // namespace

Error diagnose_stall(const std::vector<State>& states, const std::vector<std::string>& hosts,
                     double seconds) {
  const auto who = [&](const std::function<bool(const State&)>& is_meant) {
    Names ranks;
    for (std::size_t r = 0; r < states.size(); ++r) {
      if (is_meant(states[r])) ranks.push_back(fmt::format("rank {} (host {})", r, hosts[r]));
    }
    return subject_of(std::move(ranks));
  };
  const auto in_phase = [&](std::string_view phase) {
    return who([&](const State& state) { return state && state->phase == phase; });
  };
  const auto stall = [&](const std::string& cause, const char* remedy) {
    return RunError(fmt::format("{} for {:g} s.", cause, seconds),
                    std::string(remedy) + kAfterwards);
  };

  const RankState& witness = **std::ranges::find_if(states, &State::has_value);
  if (const std::string silent = who(std::not_fn(&State::has_value)); !silent.empty()) {
    const std::string goal = witness.phase == "the other ranks" || witness.step == 0
                                 ? "joined the other ranks " + at_step(witness.step)
                                 : fmt::format("reached the all-reduce of step {}", witness.step);
    return stall(fmt::format("{} not answered, nor {},", silent, goal),
                 "It is frozen, or cut off. Check that host and its network.");
  }
  const auto step_of = [&](std::string_view phase) {
    return at_step((*std::ranges::find(states, phase, [](const State& one) {
                     return std::string_view(one->phase);
                   }))->step);
  };
  if (const std::string ranks = in_phase("the loader"); !ranks.empty()) {
    return stall(fmt::format("{} had no sample from the loader {}", ranks, step_of("the loader")),
                 "A read of the data blocks. Check its file system from that host.");
  }
  for (const std::string_view phase : {"the disk", ""}) {
    if (const std::string ranks = in_phase(phase); !ranks.empty()) {
      return stall(
          fmt::format("{} been blocked by {} {}", ranks,
                      phase.empty() ? "a file or a driver" : "a checkpoint", step_of(phase)),
          "Check the file systems of the data and of --out from that host.");
    }
  }
  std::int64_t earliest = witness.step;
  for (const State& state : states) earliest = std::min(earliest, state->step);
  const auto is_behind = [&](const State& state) { return state->step == earliest; };
  if (!std::ranges::all_of(states, is_behind)) {
    return stall(fmt::format("{} been behind the others, {},", who(is_behind), at_step(earliest)),
                 "Check that host's GPUs with nvidia-smi, and its kernel log.");
  }
  return stall(
      fmt::format("{} waited for {} {}", in_phase(witness.phase), witness.phase, at_step(earliest)),
      "All ranks answer. Check the GPUs, and the all-reduce's network (NCCL_DEBUG=WARN).");
}

}  // namespace trainer
