#include "tasks/opener.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "comm/cores.h"
#include "model/backbones.h"
#include "runtime/stopping.h"

namespace trainer {

void require_same_data(const std::string& fingerprint, World& world) {
  const std::vector<Names> ranks = world.all_gather({fingerprint, world.host()});
  for (std::size_t rank = 1; rank < ranks.size(); ++rank) {
    if (ranks[rank][0] == ranks[0][0]) continue;
    throw SharedError(InputError(
        fmt::format("rank {} (host {}) reads other data than rank 0 (host {}).", rank,
                    ranks[rank][1], ranks[0][1]),
        "Give every host the same, whole files. Each rank picks its own samples from them."));
  }
}

Part part_of(const World& world, Log& log) {
  constexpr double kSecondsBetweenLines = 5;
  const auto show = [&log, &world, stopwatch = std::make_shared<Stopwatch>()](
                        std::string_view things, std::int64_t done) {
    stop_if_signalled();
    if (stopwatch->seconds() < kSecondsBetweenLines) return;
    stopwatch->restart();
    log.say(fmt::format("Looking through the data: {} {} so far{}", with_commas(done), things,
                        world.size() > 1 ? " on rank 0" : ""));
  };
  return {world.rank(), world.size(), show};
}

int loader_threads(const DataSettings& data, World& world) {
  constexpr std::int64_t kMost = 16;
  const std::vector<int> cores = bound_cores();
  const Names mine{std::to_string(world.host_id()), fmt::format("{}", fmt::join(cores, " "))};
  const std::int64_t sharers = std::ranges::count(world.all_gather(mine), mine);
  const auto usable =
      std::min(std::ssize(cores), static_cast<std::int64_t>(processor_quota().value_or(1e6)));
  return data.loader_threads.value_or(
      static_cast<int>(std::clamp<std::int64_t>(usable / sharers, 1, kMost)));
}

void report_skipped(const Names& causes, Log& log) {
  constexpr std::size_t kMostShown = 20;
  if (causes.empty()) return;
  log.note(fmt::format("{} skipped{}:", counted(std::ssize(causes), "bad sample"),
                       causes.size() > kMostShown ? ", of which these are the first" : ""));
  for (std::size_t i = 0; i < std::min(causes.size(), kMostShown); ++i) log.say("  " + causes[i]);
}

void require_backbone_pixels(const TaskSpec& spec, const ModelInput& input, const Probes& probes) {
  // The job's own weights may have learnt from any scale, and a formula may convert it.
  if (!input.takes_raw_pixels || input.shape.size() < 3 || !spec.start.weights.empty() ||
      std::ranges::count(spec.model.describe(), "Expression", &LayerShapes::type) > 0) {
    return;
  }
  const float most = (probes.all_bytes ? 255 : probes.most) * spec.data.rescale;
  const bool is_faint = most > 0 && most < 16;
  if (!is_faint && most < 512) return;
  for (const Backbone& backbone : backbones_of(spec.model.description())) {
    if (!backbone.takes_raw_pixels || backbone.weights.empty()) continue;
    throw InputError(
        fmt::format("{}: {} has learnt from pixels of 0 to 255, but gets values from {:g} to {:g}.",
                    backbone.place, backbone.type, probes.least * spec.data.rescale, most),
        is_faint ? "Give it the value of white, such as 'white: 1', or 'normalize: false' for "
                   "values that are normalised already."
                 : "Give it the value of white, such as 'white: 65535' for 16 bits or 'white: "
                   "4095' for 12.");
  }
}

std::vector<std::int64_t> gather_bad_samples(const std::vector<BadSample>& mine,
                                             const Source& source, std::int64_t total, World& world,
                                             Log& log) {
  Names words;
  for (const BadSample& bad : mine) {
    words.insert(words.end(), {std::to_string(bad.sample), bad.cause});
  }
  std::vector<std::int64_t> samples;
  Names causes = source.skipped;
  for (const Names& found : world.all_gather(words)) {
    for (std::size_t i = 0; i + 1 < found.size(); i += 2) {
      samples.push_back(std::stoll(found[i]));
      causes.push_back(found[i + 1]);
    }
  }
  if (std::ssize(samples) == total) {
    throw SharedError(InputError(
        fmt::format("every sample of {} is bad. The last: {}", source.path.string(), causes.back()),
        "Leave out --skip-bad-samples to see the remedy."));
  }
  report_skipped(causes, log);
  return samples;
}

}  // namespace trainer
