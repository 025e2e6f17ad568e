#include "report/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace trainer {
namespace {

using Ranks = std::vector<RankSummary>;

constexpr std::int64_t kFewestSteps = 20;
/// A smaller loss is not worth a user's attention.
constexpr double kNotableFraction = 0.15;
/// How much larger a batch is advised. Steps cannot gain more than they grow.
constexpr int kBatchFactor = 4;

/// What is gained if this fraction of the time vanishes.
double gain_without(double fraction) { return 1 / std::max(1 - fraction, 1e-3); }

class BottleneckFinder {
 public:
  BottleneckFinder(const Ranks& ranks, const Circumstances& run)
      : ranks_(ranks),
        run_(run),
        slowest_(
            std::ranges::min_element(
                ranks, {}, [](const RankSummary& rank) { return rank.seconds[Cause::straggler]; }) -
            ranks.begin()),
        devices_(run.on_gpus ? "GPUs" : "ranks") {
    double total = 0;
    for (const RankSummary& rank : ranks) total += rank.seconds.total();
    for (const RankSummary& rank : ranks) {
      for (std::size_t c = 0; c < kCauseNames.size() && total > 0; ++c) {
        fractions_.values[c] += rank.seconds.values[c] / total;
      }
    }
  }

  Verdict verdict() const {
    Verdict verdict = run_.steps < kFewestSteps ? Verdict{} : decide();
    verdict.fractions = fractions_;
    return verdict;
  }

 private:
  /// Ranks that wait for one that waits for its data are limited by input too.
  Times losses() const {
    Times lost = fractions_;
    const Times& slowest = ranks_[slowest_].seconds;
    const double passed_on = std::clamp(
        slowest[Cause::input] / slowest.total() - lost[Cause::input], 0.0, lost[Cause::straggler]);
    lost[Cause::input] += passed_on;
    lost[Cause::straggler] -= passed_on;
    lost[Cause::validation] += std::exchange(lost[Cause::checkpoints], 0);
    lost[Cause::compute] = kNotableFraction;
    return lost;
  }

  Cause worst() const {
    const Times lost = losses();
    return static_cast<Cause>(std::ranges::max_element(lost.values) - lost.values.begin());
  }

  Verdict decide() const {
    const Cause cause = worst();
    // A rank that has no core is late for every all-reduce, which looks like a slow network.
    if (run_.crowd.ranks > run_.crowd.cores && cause != Cause::input &&
        (cause != Cause::validation || !is_the_limit(cause))) {
      return crowded();
    }
    if (cause == Cause::compute || is_the_limit(cause)) return about(cause);
    Verdict verdict = compute();
    verdict.finding +=
        fmt::format(" The largest loss is {}, with {}.",
                    kCauseNames[static_cast<std::size_t>(cause)], percent(losses()[cause]));
    return verdict;
  }

  /// A loss that is small beside the useful work limits nothing. The time that ranks wait for a
  /// straggler is at most half of theirs, so it has a lower bar.
  bool is_the_limit(Cause cause) const {
    return cause == Cause::straggler || 2 * losses()[cause] >= fractions_[Cause::compute];
  }

  Verdict crowded() const {
    const Circumstances::Crowd& crowd = run_.crowd;
    const double waiting = fractions_[Cause::communication] + fractions_[Cause::straggler];
    return {Cause::compute,
            {},
            fmt::format("Limited by compute: {} ranks share {} on {}, so they wait for their turn.",
                        crowd.ranks, counted(crowd.cores, "core"), crowd.host),
            fmt::format("Start only {} there, or give each a core or a GPU",
                        counted(crowd.cores, "rank")),
            gain_without(waiting)};
  }

  Verdict about(Cause cause) const {
    switch (cause) {
      case Cause::input: return input();
      case Cause::communication: return communication();
      case Cause::straggler: return straggler();
      case Cause::validation: return validation();
      case Cause::launch: return launch();
      default: return compute();
    }
  }

  /// "the GPUs wait", or "the rank waits".
  std::string they(const char* plural, const char* singular) const {
    return ranks_.size() > 1 ? fmt::format("the {} {}", devices_, plural)
                             : fmt::format("the {} {}", run_.on_gpus ? "GPU" : "rank", singular);
  }

  Verdict compute() const {
    Verdict verdict{Cause::compute,
                    {},
                    fmt::format("Limited by compute: {} {} of the time, which is good.",
                                they("compute", "computes"), percent(fractions_[Cause::compute]))};
    verdict.advice = run_.on_gpus ? "More GPUs will help. Use twice as many"
                                  : "More hardware will help. Use a GPU, or twice the cores";
    verdict.most_gain = gain_without(fractions_[Cause::compute] / 2);
    if (run_.has_wide_floats) {
      verdict.advice = "--precision bf16 may help. So will twice as many " +
                       std::string(run_.on_gpus ? "GPUs" : "cores");
    }
    return verdict;
  }

  std::string loader_work() const {
    if (!run_.script_loader.empty()) return run_.script_loader;
    if (run_.loader_busy_fraction < 0.25) return "the disk";
    const std::string decoding =
        run_.file_kind.empty() ? "reading samples" : run_.file_kind + " decoding";
    return run_.has_transforms ? decoding + " and augmentation" : decoding;
  }

  /// By what factor unbound ranks would have more cores.
  double unbound_cores() const {
    const auto held = static_cast<double>(run_.cores * ranks_.size());
    return run_.unbinding.empty() ? 1 : run_.permitted_cores / held;
  }

  Verdict with_larger_batch(Verdict verdict, const char* purpose) const {
    const std::int64_t larger = std::min(kBatchFactor * run_.batch_size, run_.samples);
    if (run_.batch_size >= run_.samples) {
      verdict.advice =
          fmt::format("A batch holds all of the data, which is too little for {}",
                      ranks_.size() > 1 ? "so many ranks. Use fewer" : "this hardware");
      return verdict;
    }
    verdict.advice =
        fmt::format("More {} will not help. {}, with --batch-size {}", devices_, purpose, larger);
    verdict.most_gain = std::min(
        verdict.most_gain, static_cast<double>(larger) / static_cast<double>(run_.batch_size));
    return verdict;
  }

  std::string input_advice() const {
    if (unbound_cores() > 1) {
      return fmt::format("Give each rank more cores (it has {} of {}: {})", run_.cores,
                         run_.permitted_cores, run_.unbinding);
    }
    if (!run_.script_loader.empty()) return run_.script_advice;
    if (run_.fills_cache) {
      return "Later epochs read decoded samples from the cache: keep it (--cache-dir)";
    }
    if (run_.loader_busy_fraction < 0.25) {
      return run_.file_kind.empty() ? "Copy the data to the host's own disk"
                                    : "Make one file of the data with 'trainer pack'";
    }
    if (!run_.file_kind.empty() && !run_.has_transforms) {
      return "Let the cache hold all decoded samples (--cache-size)";
    }
    return fmt::format("Give each rank more cores (it has {})", run_.cores);
  }

  Verdict input() const {
    const double fraction = losses()[Cause::input];
    return {Cause::input,
            {},
            fmt::format("Limited by input: {} {} of the time, mostly for {}.",
                        they("wait", "waits"), percent(fraction), loader_work()),
            fmt::format("More GPUs will not help. {}", input_advice()),
            unbound_cores() > 1 ? std::min(gain_without(fraction), unbound_cores())
                                : gain_without(fraction)};
  }

  Verdict communication() const {
    const double fraction = fractions_[Cause::communication];
    const Verdict verdict{
        Cause::communication,
        {},
        fmt::format("Limited by communication: the {} wait {} of the time for the all-reduce, with "
                    "{} of gradients a step.",
                    devices_, percent(fraction), format_bytes(run_.gradient_bytes)),
        "The all-reduce goes through the host. Use NCCL ('trainer doctor' says why it is not used)",
        gain_without(fraction)};
    return run_.reduces_through_host ? verdict
                                     : with_larger_batch(verdict, "All-reduce less often");
  }

  Verdict straggler() const {
    const auto speed = [](const RankSummary& rank) {
      return static_cast<double>(rank.samples) / std::max(rank.seconds[Cause::compute], 1e-9);
    };
    const RankSummary& slow = ranks_[slowest_];
    double all = 0, samples = 0;
    for (const RankSummary& rank : ranks_) {
      all += speed(rank);
      samples += static_cast<double>(rank.samples);
    }
    const double others = (all - speed(slow)) / static_cast<double>(ranks_.size() - 1);
    const double saved = std::max(slow.seconds[Cause::compute] - samples / all, 0.0);
    return {Cause::straggler,
            {},
            fmt::format("Limited by a straggler: the others wait for rank {} (host {}, {}), which "
                        "computes at {} of their speed.",
                        slowest_, slow.host, slow.device,
                        percent(speed(slow) / std::max(others, 1e-9))),
            run_.split_follows_speed ? "See what else runs there, or give it less with --shares"
                                     : "Give it less of each batch, with --shares auto",
            gain_without(std::max(saved / slow.seconds.total(), fractions_[Cause::straggler]))};
  }

  Verdict validation() const {
    const double fraction = fractions_[Cause::validation], saving = fractions_[Cause::checkpoints];
    if (saving > fraction) {
      return {Cause::validation,
              {},
              fmt::format("Limited by the work between steps: checkpoints take {} of the time.",
                          percent(saving)),
              "Save less often, with longer epochs (--repeat) or a larger --checkpoint-every",
              gain_without(saving)};
    }
    Verdict verdict{
        Cause::validation,
        {},
        fmt::format("Limited by validation: it takes {} of the time", percent(fraction)),
        "Validate on fewer samples, or less often, with longer epochs (--repeat)",
        gain_without(fraction)};
    const bool leaves_ranks_idle = ranks_.size() > 1 && !run_.validates_on_all;
    verdict.finding += leaves_ranks_idle ? ", and only rank 0 works on it." : ".";
    if (!leaves_ranks_idle) return verdict;
    verdict.advice = "Share it out, with --validate-on all";
    verdict.most_gain = gain_without(fraction * (1 - 1 / static_cast<double>(ranks_.size())));
    return verdict;
  }

  Verdict launch() const {
    const double fraction = fractions_[Cause::launch];
    const Verdict verdict{
        Cause::launch,
        {},
        fmt::format("Limited by launch overhead: the steps are so small that starting their "
                    "work takes {} of the time.",
                    percent(fraction)),
        "More GPUs will not help. Replay each step whole, with --cuda-graph",
        gain_without(fraction)};
    return run_.on_gpus && !run_.replays_steps ? verdict
                                               : with_larger_batch(verdict, "Take larger steps");
  }

  const Ranks& ranks_;
  const Circumstances& run_;
  std::size_t slowest_;
  const char* devices_;
  Times fractions_;
};

}  // namespace

std::string percent(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

void separate_stragglers(Ranks& ranks) {
  double least = ranks[0].seconds[Cause::communication];
  for (const RankSummary& rank : ranks) least = std::min(least, rank.seconds[Cause::communication]);
  for (RankSummary& rank : ranks) {
    rank.seconds[Cause::straggler] =
        std::exchange(rank.seconds[Cause::communication], least) - least;
  }
}

Verdict find_bottleneck(const Ranks& ranks, const Circumstances& run) {
  Verdict verdict = BottleneckFinder(ranks, run).verdict();
  if (verdict.bottleneck) verdict.advice += fmt::format("; at most {:.1f}x.", verdict.most_gain);
  return verdict;
}

Names describe_times(const Summary& summary) {
  constexpr const char* kRow = "{:>4}  {:<7}{:>12}{:>25}{:>6}{:>7}{:>6}{:>7}{:>7}";
  Names lines{fmt::format(kRow, "rank", "device", "samples", "memory", "busy", "input", "comm",
                          "peers", "other")};
  for (const RankSummary& rank : summary.ranks) {
    const auto fraction = [&](std::initializer_list<Cause> causes) {
      double seconds = 0;
      for (const Cause cause : causes) seconds += rank.seconds[cause];
      return percent(seconds / std::max(rank.seconds.total(), 1e-9));
    };
    lines.push_back(
        fmt::format(kRow, lines.size() - 1, rank.device, with_commas(rank.samples),
                    format_bytes(rank.peak_bytes) + " of " + format_bytes(rank.memory_bytes),
                    fraction({Cause::compute}), fraction({Cause::input}),
                    fraction({Cause::communication}), fraction({Cause::straggler}),
                    fraction({Cause::validation, Cause::checkpoints, Cause::launch})));
    if (rank.nvml_busy_fraction) {
      lines.back() += "  NVML: " + percent(*rank.nvml_busy_fraction) + " busy";
    }
  }
  lines.insert(lines.end(), {summary.verdict.finding, summary.verdict.advice});
  return lines;
}

}  // namespace trainer
