#include "report/accounting.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/neural/convolution.h"
#include "plan/cost.h"
#include "report/verdict.h"

namespace trainer {
namespace {

using Detail = Timeline::Detail;

/// The first steps also load kernels and touch memory.
constexpr std::int64_t kColdSteps = 2;

std::string label_of(const Node& node) {
  std::string name(node.operation.traits().name);
  if (const auto* p = node.operation.as<Convolution>()) {
    if (p->pass == Convolution::Pass::input_gradient) name += "_input_gradient";
    if (p->pass == Convolution::Pass::weight_gradient) name += "_weight_gradient";
  }
  return name;
}

Profile::Cost cost_of(const Timeline::Span& span) {
  return {span.seconds, flop_count(*span.node), static_cast<double>(span.workload.bytes)};
}

}  // namespace

Accounting::Accounting(Loop& loop, bool traces) : engine_(loop.engine()), traces_(traces) {
  if (traces) loop.runner().set_tracer(&tracer_);
  const Session& session = engine_.session();
  if (const GpuPlatform* gpus = session.gpu_platform()) {
    nvml_.emplace(gpus->list()[session.gpu_index()].uuid);
  }
  // All ranks leave a collective at nearly the same moment, which gives them one clock.
  session.world().together([] {});
  wall_.restart();
  since_activity_.restart();
  tracer_.restart();
}

void Accounting::on_activity(Activity next) {
  seconds_[cause_] += since_activity_.seconds();
  since_activity_.restart();
  cause_ = next == Activity::training
               ? Cause::launch
               : (next == Activity::validation ? Cause::validation : Cause::checkpoints);
}

void Accounting::before_step(Loop& /*loop*/, kernels::StepInput& /*input*/, Detail& detail) {
  constexpr std::int64_t kInterval = 256;
  const std::int64_t step = submitted_++;
  const bool is_early = traces_ ? step < Tracer::kSteps : step == kColdSteps;
  const bool is_sampled = step % kInterval == kInterval - 1 ||
                          (step > kColdSteps && step % 8 == 3 && step < 32 && !engine_.captures());
  detail = is_early || is_sampled ? Detail::operations : Detail::waits;
}

void Accounting::after_step(Loop& loop, const StepResult& result) {
  const EpochIterator::Step& step = result.step;
  constexpr std::size_t kRecentSteps = 1024;
  add_spans(step);
  if (++steps_ == Tracer::kSteps) loop.runner().set_tracer(nullptr);
  if (engine_.workload().bytes > workload_.bytes) workload_ = engine_.workload();
  local_samples_ += step.local_samples;
  loader_seconds_ += step.loader_seconds;
  pace_.samples += step.global_samples;
  pace_.seconds += recent_steps_.emplace_back(result.seconds);
  if (recent_steps_.size() > kRecentSteps) recent_steps_.pop_front();

  if (!nvml_ || since_nvml_.seconds() < 1) return;
  since_nvml_.restart();
  if (const std::optional<double> fraction = nvml_->busy_fraction()) {
    nvml_sum_ += *fraction;
    nvml_readings_ += 1;
  }
}

void Accounting::add_spans(const EpochIterator::Step& step) {
  const std::vector<Timeline::Span>& spans = step.timeline->spans();
  const bool is_detailed = step.timeline->detail() == Detail::operations;
  Times spent;
  for (const Timeline::Span& span : spans) {
    const bool is_collective = span.activity == Timeline::Activity::collective;
    spent[is_collective
              ? Cause::communication
              : (span.activity == Timeline::Activity::upload ? Cause::input : Cause::compute)] +=
        span.seconds;
    if (is_detailed && span.node && steps_ >= kColdSteps && !is_collective) {
      profile_.add(span.node->layer, label_of(*span.node), cost_of(span));
    }
  }
  const double busy = spent[Cause::compute] + spent[Cause::communication];
  if (is_detailed) {
    if (steps_ >= kColdSteps) profile_.end_step();
    collective_fraction_ = spent[Cause::communication] / std::max(busy, 1e-12);
    launches_ = spans.size();
    if (is_tracing()) add_to_trace(step, spans);
  } else if (engine_.captures()) {
    // A replayed step cannot be timed inside.
    spent[Cause::communication] = busy * collective_fraction_;
    spent[Cause::compute] = busy - spent[Cause::communication];
  }
  for (const Cause cause : {Cause::compute, Cause::communication, Cause::input}) {
    seconds_[cause] += spent[cause];
  }
  device_seconds_ += spent.total();

  // A GPU that is done as soon as its last kernel is queued has been waiting for each. But a host
  // that takes longer than this for a launch is held up by a full queue.
  constexpr double kLongestLaunch = 20e-6;
  if (nvml_ && step.submit_seconds < kLongestLaunch * static_cast<double>(launches_)) {
    launch_bound_seconds_ +=
        std::clamp(step.submit_seconds - step.collect_seconds, 0.0, spent[Cause::compute]);
  }
}

void Accounting::add_to_trace(const EpochIterator::Step& step,
                              const std::vector<Timeline::Span>& spans) {
  double start = std::max(step.traced_start, traced_until_);
  for (const Timeline::Span& span : spans) {
    if (span.activity == Timeline::Activity::upload) {
      tracer_.add({"copy", "upload", "", start, span.seconds});
    }
    if (span.node) {
      tracer_.add({span.activity == Timeline::Activity::collective ? "collective" : "compute",
                   label_of(*span.node), span.node->layer, start, span.seconds,
                   span.workload.launches, span.workload.bytes});
    }
    start += span.seconds;
  }
  traced_until_ = start;
}

double Accounting::median_step_seconds() const {
  if (recent_steps_.empty()) return 0;
  std::vector<double> sorted(recent_steps_.begin(), recent_steps_.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

std::vector<RankSummary> Accounting::gather() const {
  // The device's idle time within steps is the loader's fault as far as the host waited for that.
  Times mine = seconds_;
  mine[cause_] += since_activity_.seconds();
  const double idle = std::max(mine[Cause::launch] - device_seconds_, 0.0);
  const double starved = std::min(idle, loader_seconds_);
  mine[Cause::input] += starved;
  mine[Cause::launch] = idle - starved + launch_bound_seconds_;
  mine[Cause::compute] -= launch_bound_seconds_;

  const Session& session = engine_.session();
  Names figures{std::to_string(local_samples_), std::to_string(engine_.planned_bytes()),
                std::to_string(session.device().peak_bytes()), fmt::format("{}", wall_seconds()),
                fmt::format("{}", nvml_sum_ / nvml_readings_)};
  const std::size_t first_count = figures.size();
  for (const std::int64_t count :
       {workload_.launches, workload_.bytes, workload_.own_launches, workload_.own_bytes}) {
    figures.push_back(std::to_string(count));
  }
  const std::size_t first_time = figures.size();
  for (const double seconds : mine.values) figures.push_back(fmt::format("{}", seconds));

  std::vector<RankSummary> ranks;
  const std::vector<Names> all = session.world().all_gather(figures);
  for (std::size_t r = 0; r < all.size(); ++r) {
    ranks.push_back({session.ranks()[r]});
    ranks[r].samples = std::stoll(all[r][0]);
    ranks[r].planned_bytes = std::stoll(all[r][1]);
    ranks[r].peak_bytes = std::stoll(all[r][2]);
    ranks[r].wall_seconds = parse_number(all[r][3]).value_or(0);
    ranks[r].nvml_busy_fraction = parse_number(all[r][4]);
    ranks[r].launches_per_step = std::stoll(all[r][first_count]);
    ranks[r].bytes_per_step = std::stoll(all[r][first_count + 1]);
    ranks[r].own_launches_per_step = std::stoll(all[r][first_count + 2]);
    ranks[r].own_bytes_per_step = std::stoll(all[r][first_count + 3]);
    for (std::size_t c = 0; c < kCauseNames.size(); ++c) {
      ranks[r].seconds.values[c] = parse_number(all[r][first_time + c]).value_or(0);
    }
  }
  separate_stragglers(ranks);
  return ranks;
}

std::string Accounting::gather_trace() const {
  World& world = engine_.session().world();
  const std::string title = fmt::format("rank {} ({}, {})", world.rank(), world.host(),
                                        engine_.session().device().info().id);
  Names ranks;
  for (const Names& rank : world.all_gather({trace_events(world.rank(), title, tracer_.spans())})) {
    ranks.push_back(rank[0]);
  }
  return trace_document(ranks);
}

}  // namespace trainer
