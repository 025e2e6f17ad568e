#include "runtime/run_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/host_memory.h"
#include "device/machine.h"
#include "runtime/speed_trial.h"
#include "step/balancing.h"
#include "step/channel_sizes.h"
#include "step/memory_advice.h"

namespace trainer {
namespace {

using SplitBy = MemorySettings::SplitBy;

std::vector<double> gather(World& world, const std::function<double()>& mine) {
  std::vector<double> values(world.size());
  world.together([&] { values[world.rank()] = mine(); });
  world.all_reduce(values);
  return values;
}

bool all_agree(World& world, const std::function<bool()>& mine) {
  return std::ranges::min(gather(world, [&] { return mine() ? 1 : 0; })) > 0;
}

/// NCCL takes memory of its own as it connects, and nothing tells how much beforehand.
void connect_nccl(Session& session, const StepCompiler& compiler, const Dataset& data,
                  StepPlanner::Inference kind) {
  if (!session.uses_nccl() || session.world().size() == 1) return;
  ChannelSizes sizes;
  session.world().together([&] { sizes = channel_sizes(compiler, data.fields(), kind); });
  if (sizes.gradients > 0) session.channel(Session::Purpose::gradients, sizes.gradients);
  if (sizes.statistics > 0) session.channel(Session::Purpose::statistics, sizes.statistics);
}

class TrainingPlanner {
 public:
  TrainingPlanner(Session& session, StepPlanner& planner, const Dataset& data)
      : session_(session),
        world_(session.world()),
        planner_(planner),
        settings_(planner.compiler().spec.memory),
        fields_(data.fields()),
        problem_{settings_, fields_, std::min(planner.compiler().spec.batch_size, data.size()),
                 world_.size(), [this](const Question& question) {
                   return gather(world_, [&] { return question(planner_, world_.rank()); });
                 }} {}

  StepSplit decide(StepSplit saved) {
    const bool may_shard = can_shard(planner_.compiler().spec, world_.size());
    const bool must_shard = may_shard && settings_.sharding == Use::always;
    saved.is_sharded = shard_if(must_shard || (may_shard && saved.is_sharded));
    if (still_serves(saved)) return saved;

    bool is_sharded = shard_if(must_shard);
    BatchSplit planned = stated_split(problem_);
    std::optional<PlannedStep> step;
    const bool is_roomy = all_agree(world_, [&] {
      step = planner_.choose(fields_, local_batch_in(planned));
      return step && planner_.slowdown(*step, fields_, local_batch_in(planned)) == 0;
    });
    if (may_shard && !must_shard && !is_roomy && gains_from_sharding(problem_)) {
      is_sharded = shard_if(true);
      planned.clear();
    }
    const BatchSplit local_batches = choose_split();
    Method method;
    world_.together([&] {
      const LocalBatch local_batch = local_batch_in(local_batches);
      if (local_batches != planned) step = planner_.choose(fields_, local_batch);
      if (!step) throw refuse_training(planner_, fields_, local_batch, world_.rank());
      method = step->method;
    });
    const auto of_all = [&](std::int64_t mine) {
      const std::vector<double> all = gather(world_, [&] { return static_cast<double>(mine); });
      return BatchSplit(all.begin(), all.end());
    };
    return {local_batches, of_all(method.micro_batch), of_all(*method.small_workspaces ? 1 : 0),
            is_sharded};
  }

  Method method_in(const StepSplit& split) const {
    const bool any_splits =
        !std::ranges::equal(split.micro_batches, split.local_batches, std::greater_equal{});
    return {split.micro_batches[world_.rank()], split.small_workspaces[world_.rank()] != 0,
            any_splits};
  }

  void announce(const StepSplit& split, const std::string& savings) {
    if (split.local_batches != even_split(problem_.batch_size, world_.size()) || !speeds_.empty()) {
      const std::string basis =
          speeds_.empty() ? "" : fmt::format(", for {:.4g} samples/s", fmt::join(speeds_, ", "));
      session_.log().say(
          fmt::format("Local batches: {}{}", fmt::join(split.local_batches, ", "), basis));
    }
    const std::vector<Names> ranks = world_.all_gather({savings});
    Names parts;
    for (std::size_t r = 0; r < ranks.size(); ++r) {
      if (!ranks[r][0].empty()) parts.push_back(fmt::format("rank {}: {}", r, ranks[r][0]));
    }
    if (parts.empty()) return;
    const bool is_uniform = std::ranges::count(ranks, ranks[0]) == std::ssize(ranks);
    session_.log().say("Memory plan: " + (is_uniform ? savings : join(parts, ". ")));
  }

 private:
  bool shard_if(bool is_wanted) {
    planner_.set_shard(is_wanted ? Shard{world_.rank(), world_.size()} : Shard{});
    return is_wanted;
  }

  LocalBatch local_batch_in(const BatchSplit& local_batches) const {
    return {local_batches[world_.rank()], problem_.batch_size, world_.size() > 1};
  }

  bool still_serves(const StepSplit& saved) {
    const auto has_all = [&](const BatchSplit& list) { return std::ssize(list) == world_.size(); };
    if (!has_all(saved.local_batches) || !has_all(saved.micro_batches) ||
        !has_all(saved.small_workspaces) ||
        std::reduce(saved.local_batches.begin(), saved.local_batches.end()) !=
            problem_.batch_size) {
      return false;
    }
    if (settings_.states_split() && saved.local_batches != stated_split(problem_)) return false;
    return all_agree(world_, [&] {
      const LocalBatch local_batch = local_batch_in(saved.local_batches);
      const Method method = method_in(saved);
      return planner_.allows(method, local_batch) &&
             planner_.fits(
                 planner_.training(with_capacity(fields_, local_batch.size), local_batch, method));
    });
  }

  BatchSplit choose_split() {
    if (settings_.states_split() || world_.size() == 1) {
      return stated_split(problem_);
    }
    // What happens to be free must not decide, or like devices would not repeat their results.
    const DeviceInfo& info = session_.device().info();
    const std::size_t stated = settings_.limit_for(world_.rank());
    const std::size_t memory =
        planner_.machine().is_gpu ? std::min(stated, info.memory_bytes) : stated;
    const std::vector<Names> ranks = world_.all_gather({info.name, std::to_string(memory)});
    const auto differ_in = [&](std::size_t field) {
      return std::ranges::any_of(ranks,
                                 [&](const Names& rank) { return rank[field] != ranks[0][field]; });
    };
    std::vector<double> speeds(world_.size(), 1);
    if (differ_in(0) || settings_.split_by == SplitBy::measured) {
      const double mine =
          measure_speed(session_, planner_, fields_, local_batch_in(stated_split(problem_)));
      speeds_ = gather(world_, [&] { return mine; });
      constexpr double kNoise = 1.1;
      if (std::ranges::max(speeds_) > kNoise * std::ranges::min(speeds_)) speeds = speeds_;
    } else if (!differ_in(1)) {
      return stated_split(problem_);
    }
    return balance_split(problem_, speeds);
  }

  Session& session_;
  World& world_;
  StepPlanner& planner_;
  const MemorySettings& settings_;
  BatchLayout fields_;
  SplitProblem problem_;
  std::vector<double> speeds_;  ///< Where they were measured.
};

}  // namespace

void require_room_to_join(const LoaderMemory& loader) {
  if (loader.joining == 0 || loader.joining <= free_host_bytes()) return;
  throw InputError(
      fmt::format("joining the tiles of the largest image takes {} of host memory, but {} is free.",
                  format_bytes(loader.joining), format_bytes(free_host_bytes())),
      "Give the job more memory, or cut that data's images into smaller files.");
}

std::size_t left_by_loader(std::size_t usable, std::size_t batch_bytes, const LoaderMemory& loader,
                           std::int64_t ranks_on_host) {
  const std::size_t ring = batch_bytes * Runner::ring_depth(batch_bytes, 1);
  usable -= std::min(ring + loader.cache_to_come / ranks_on_host, usable / 2);
  return usable - std::min(loader.threads + loader.decoding + loader.joining / ranks_on_host,
                           usable / 8 * 7);
}

StepPlanner open_planner(Session& session, const StepSpec& spec, const Dataset& data,
                         StepPlanner::Inference kind, const LoaderMemory& validation) {
  World& world = session.world();
  world.together([&] { require_entries_for(spec.memory, world.size()); });
  Device& device = session.device();
  const Machine machine = machine_of(device, session.ranks()[world.rank()].threads);
  const StepCompiler compiler{spec, session.precision(), &device, machine.abilities};
  connect_nccl(session, compiler, data, kind);
  const auto neighbours = std::ssize(ranks_on_host(session.reports(), world.host_id()));
  const LoaderMemory loader = larger_of(data.memory(), validation);
  world.on_root([&] { require_room_to_join(loader); });
  std::size_t usable = usable_bytes(device, neighbours);
  if (!machine.is_gpu) {
    const std::int64_t local_batch =
        local_range(std::min(spec.batch_size, data.size()), 0, world.size()).count;
    usable =
        left_by_loader(usable, with_capacity(data.fields(), local_batch).bytes, loader, neighbours);
  }
  const std::size_t stated = spec.memory.limit_for(world.rank());
  if (!spec.memory.limits.empty() && usable < stated) {
    device.add_notice("--memory-limit is more than is free, so the plan keeps to what is.");
  }
  if (!machine.is_gpu && spec.memory.savings.offload == Use::always) {
    device.add_notice("on the CPU, --offload only moves activations to more of the same memory.");
  }
  return {compiler, machine, std::min(stated, usable)};
}

std::unique_ptr<Runner> plan_training(Engine& engine, StepPlanner& planner, const Dataset& data,
                                      std::int64_t resume_position, StepSplit& split) {
  Session& session = engine.session();
  World& world = session.world();
  TrainingPlanner deciding(session, planner, data);
  split = deciding.decide(split);

  std::optional<std::string> savings;
  const auto build = [&](const BatchLayout& layout, const LocalBatch& local_batch) {
    PlannedStep step = planner.training(layout, local_batch, deciding.method_in(split));
    if (!planner.fits(step)) {
      throw refuse_size(planner, planner.total(step.bytes),
                        "a step of " + counted(local_batch.size, "sample"), world.rank());
    }
    if (!savings) savings = describe_savings(planner, step, layout, local_batch);
    planner.reserve(step.bytes);
    return std::move(step.graphs);
  };
  std::unique_ptr<Runner> runner;
  world.together([&] {
    runner = std::make_unique<Runner>(engine, data, planner.compiler().spec.batch_size,
                                      ProcessGroup{world.rank(), world.size(), split.local_batches},
                                      build, resume_position);
  });
  deciding.announce(split, *savings);
  return runner;
}

std::unique_ptr<Runner> plan_inference(Engine& engine, StepPlanner& planner, const Dataset& data,
                                       StepPlanner::Inference kind, std::int64_t batch_size,
                                       const ProcessGroup& group) {
  World& world = engine.session().world();
  const bool is_shared = group.size > 1;
  batch_size = std::min(batch_size, data.size());
  const StepSpec& spec = planner.compiler().spec;
  if (kind == &StepCompiler::prediction || !spec.scores(data.fields()) || !spec.couples_samples()) {
    const std::int64_t wanted = group.local_batch(batch_size, 0).count;
    const auto mine = [&] {
      return static_cast<double>(
          planner.inference_batch(kind, data.fields(), {wanted, batch_size, is_shared}));
    };
    const auto fitting =
        static_cast<std::int64_t>(is_shared ? std::ranges::min(gather(world, mine)) : mine());
    if (fitting < wanted) {
      batch_size = fitting * group.size;
      engine.session().log().say(
          fmt::format("Memory plan: {} in batches of {}",
                      kind == &StepCompiler::prediction ? "prediction" : "evaluation", batch_size));
    }
  }

  const auto build = [&](const BatchLayout& layout, const LocalBatch& local_batch) {
    PlannedStep step = planner.inference(kind, layout, local_batch);
    if (!planner.fits(step)) {
      throw refuse_size(planner, planner.total(step.bytes),
                        "a forward pass of " + counted(local_batch.size, "sample"), world.rank());
    }
    planner.reserve(step.bytes);
    return std::move(step.graphs);
  };
  std::unique_ptr<Runner> runner;
  const auto compile = [&] {
    runner = std::make_unique<Runner>(engine, data, batch_size, group, build);
  };
  is_shared ? world.together(compile) : compile();
  return runner;
}

}  // namespace trainer
