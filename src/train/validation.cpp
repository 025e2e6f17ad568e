#include "train/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace trainer {
namespace {

/// This rank's totals, and why it could not read its samples, if it could not.
struct Swept {
  Totals totals;
  std::exception_ptr error;
  bool was_stopped = false;

  void rethrow() const {
    if (error) std::rethrow_exception(error);
  }
};

/// A step may sum over the ranks, so where others share the pass, one that has failed to read must
/// go on to the end.
Swept sweep(Pass& pass, const Objective& objective, bool is_shared,
            const Validation::Hooks& hooks) {
  Swept swept{Totals::zero(objective)};
  const auto consume = [&](const Sweep::Step& step) {
    if (!swept.error) swept.error = step.load_error;
    swept.totals.add(reinterpret_cast<const float*>(step.results));
    if (hooks.judge && !swept.error) hooks.judge->add(step);
  };
  const auto pause = [&] {
    swept.was_stopped = hooks.wants_to_stop && hooks.wants_to_stop();
    return swept.was_stopped || (swept.error && !is_shared);
  };
  // Pausing, unlike throwing, leaves no step in flight, so a checkpoint can still be taken.
  Sweep(pass, SampleOrder::sequential(), 0, pass.batches_from(0))
      .run({.consume = consume, .pause = pause});
  return swept;
}

}  // namespace

Totals evaluate_together(Pass& pass, const Objective& objective, Judge* judge, World& world) {
  Swept swept = sweep(pass, objective, world.size() > 1, {judge});
  world.together([&] { swept.rethrow(); });
  world.sum(swept.totals.values);
  if (judge) judge->sum_over(world);
  return swept.totals;
}

void note_if_not_finite(const Scores& scores, const Path& data, Log& log) {
  const Score& loss = scores.front();
  if (std::isfinite(loss.value)) return;
  log.note(fmt::format("{} is {}: the model overflows on {}, or its loss is undefined there.",
                       loss.name, loss.value, data.string()));
}

void BackgroundWatch::observe(const Objective& objective, const Totals& totals, Log& log) {
  const Names outputs = objective.outputs_without_foreground(totals.values);
  for (const std::string& name : outputs) {
    if (std::ranges::count(told_, name) > 0) continue;
    log.note(fmt::format(
        "the output {} predicts only background, which accuracy hides. Watch Dice or IoU by class. "
        "If it stays so, add Dice to the loss, or use --class-weight.",
        in_quotes(name)));
  }
  told_ = outputs;
}

void Validation::make_room(StepPlanner& planner, const BatchLayout& fields, std::int64_t samples,
                           int rank, int ranks) {
  const Job& job = planner.recipe().job;
  if (!job.validates_on_all && rank != 0) return;
  const int team = job.validates_on_all ? ranks : 1;
  const std::int64_t batch = std::min(job.batch_size, samples);
  const std::int64_t least =
      job.objective->couples_samples() ? share_of(batch, rank, team).count : 1;
  planner.hold(planner.least_inference(&StepRecipe::evaluation, fields, {least, batch, team > 1}));
}

Validation::Validation(Engine& engine, StepPlanner& planner, const Feed& data,
                       std::int64_t training_share)
    : objective_(planner.recipe().job.objective.value()),
      world_(engine.session().world()),
      is_shared_(planner.recipe().job.validates_on_all) {
  std::int64_t batch_size = planner.recipe().job.batch_size;
  // Alone, rank 0 takes batches of its training share, and so needs no more memory than the others.
  // But a score of the whole batch would then change with the rank count.
  if (!is_shared_ && !objective_.couples_samples()) {
    batch_size = std::max<std::int64_t>(training_share, 1);
  }
  const auto compile = [&] {
    pass_ = plan_inference(engine, planner, data, &StepRecipe::evaluation, batch_size,
                           is_shared_ ? Team::everyone(world_) : Team{});
  };
  is_shared_ ? compile() : world_.on_root(compile);
}

std::optional<Totals> Validation::run(const Hooks& hooks) {
  const auto on_any_rank = [&](bool mine) {
    double count = mine ? 1 : 0;
    world_.sum({&count, 1});
    return count > 0;
  };
  Swept swept{Totals::zero(objective_)};
  if (is_shared_) {
    swept = sweep(*pass_, objective_, world_.size() > 1,
                  {hooks.judge, [&] { return on_any_rank(hooks.wants_to_stop()); }});
    world_.together([&] { swept.rethrow(); });
    world_.sum(swept.totals.values);
    if (hooks.judge) hooks.judge->sum_over(world_);
  } else {
    world_.on_root([&] {
      swept = sweep(*pass_, objective_, false, hooks);
      swept.rethrow();
    });
  }
  return on_any_rank(swept.was_stopped) ? std::nullopt : std::optional(swept.totals);
}

}  // namespace trainer
