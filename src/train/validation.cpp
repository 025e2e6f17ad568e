#include "train/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/image_scorer.h"
#include "train/tiling.h"

namespace trainer {
namespace {

/// This rank's totals, and why it could not read its samples, if it could not.
struct Evaluated {
  Totals totals;
  std::exception_ptr error;
  bool was_stopped = false;

  void rethrow() const {
    if (error) std::rethrow_exception(error);
  }
};

/// Makes totals of whole images out of the steps over their tiles. Rank 0 joins and scores them.
class TileScoring {
 public:
  TileScoring(const Objective& objective, const Tiles& tiles, ProcessGroup group, Session& session)
      : objective_(objective),
        tiles_(tiles),
        group_(std::move(group)),
        world_(session.world()),
        stitcher_(tiles) {
    if (group_.rank == 0) scorer_ = std::make_unique<ImageScorer>(objective, tiles, session);
  }

  void add(const EpochIterator::Step& step, Evaluator* evaluator, Evaluated& evaluated) {
    const std::span<double> penalties = objective_.penalties_in(evaluated.totals.values);
    penalties[0] += *reinterpret_cast<const float*>(step.results);
    penalties[1] += static_cast<double>(step.local_samples);
    const std::vector<Sample> batch = gather_outputs(
        step, step.results + kTileOutputs.offset, tiles_.data().geometry().outputs, group_, world_);
    if (!scorer_ || evaluated.error) return;
    try {
      stitcher_.add(batch, [&](std::int64_t image, const std::vector<Sample>& outputs) {
        scorer_->add(image, outputs, evaluated.totals, evaluator);
      });
    } catch (const InputError&) {
      evaluated.error = std::current_exception();
    }
  }

 private:
  const Objective& objective_;
  const Tiles& tiles_;
  ProcessGroup group_;
  World& world_;
  Stitcher stitcher_;
  std::unique_ptr<ImageScorer> scorer_;
};

/// A step may sum over the ranks, so where others share the pass, one that has failed to read must
/// go on to the end.
Evaluated evaluate_batches(Runner& runner, const TaskData& data, const Objective& objective,
                           Session& session, bool is_shared, const Validation::Hooks& hooks) {
  Evaluated evaluated{Totals::zero(objective)};
  std::optional<TileScoring> tiles;
  if (data.tiles()) {
    tiles.emplace(objective, *data.tiles(),
                  is_shared ? ProcessGroup::everyone(session.world()) : ProcessGroup{}, session);
  }
  const auto consume = [&](const EpochIterator::Step& step) {
    if (!evaluated.error) evaluated.error = step.load_error;
    if (tiles) return tiles->add(step, hooks.evaluator, evaluated);
    evaluated.totals.add(reinterpret_cast<const float*>(step.results));
    if (hooks.evaluator && !evaluated.error) hooks.evaluator->add(step);
  };
  const auto pause = [&] {
    evaluated.was_stopped = hooks.wants_to_stop && hooks.wants_to_stop();
    return evaluated.was_stopped || (evaluated.error && !is_shared);
  };
  // Pausing, unlike throwing, leaves no step in flight, so a checkpoint can still be taken.
  EpochIterator(runner, SampleOrder::sequential(), 0, runner.batches_from(0))
      .run({.consume = consume, .pause = pause});
  return evaluated;
}

/// Tiles have no targets, and no score until they are joined.
bool needs_whole_batches(const Job& job, const BatchLayout& fields) {
  return !fields.targets.empty() && job.objective.value().couples_samples();
}

}  // namespace

Totals evaluate_together(Runner& runner, const TaskData& data, const Job& job, Evaluator* evaluator,
                         Session& session) {
  World& world = session.world();
  Evaluated evaluated =
      evaluate_batches(runner, data, job.objective.value(), session, world.size() > 1, {evaluator});
  world.together([&] { evaluated.rethrow(); });
  world.all_reduce(evaluated.totals.values);
  if (evaluator) evaluator->all_reduce(world);
  return evaluated.totals;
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
  const int group = job.validates_on_all ? ranks : 1;
  const std::int64_t batch = std::min(job.batch_size, samples);
  const std::int64_t least =
      needs_whole_batches(job, fields) ? local_range(batch, rank, group).count : 1;
  planner.hold(planner.least_inference(&StepRecipe::evaluation, fields, {least, batch, group > 1}));
}

Validation::Validation(Engine& engine, StepPlanner& planner, const TaskData& data,
                       std::int64_t training_batch)
    : objective_(planner.recipe().job.objective.value()),
      data_(data),
      session_(engine.session()),
      world_(engine.session().world()),
      is_shared_(planner.recipe().job.validates_on_all) {
  std::int64_t batch_size = planner.recipe().job.batch_size;
  // Alone, rank 0 takes batches of its training local batch, and so needs no more memory than the
  // others. But a score of the whole batch would then change with the rank count.
  if (!is_shared_ && !needs_whole_batches(planner.recipe().job, data.dataset().fields())) {
    batch_size = std::max<std::int64_t>(training_batch, 1);
  }
  const auto compile = [&] {
    runner_ = plan_inference(engine, planner, data.dataset(), &StepRecipe::evaluation, batch_size,
                             is_shared_ ? ProcessGroup::everyone(world_) : ProcessGroup{});
  };
  is_shared_ ? compile() : world_.on_root(compile);
}

std::optional<Totals> Validation::run(const Hooks& hooks) {
  const auto on_any_rank = [&](bool mine) {
    double count = mine ? 1 : 0;
    world_.all_reduce({&count, 1});
    return count > 0;
  };
  Evaluated evaluated{Totals::zero(objective_)};
  if (is_shared_) {
    evaluated =
        evaluate_batches(*runner_, data_, objective_, session_, world_.size() > 1,
                         {hooks.evaluator, [&] { return on_any_rank(hooks.wants_to_stop()); }});
    world_.together([&] { evaluated.rethrow(); });
    world_.all_reduce(evaluated.totals.values);
    if (hooks.evaluator) hooks.evaluator->all_reduce(world_);
  } else {
    world_.on_root([&] {
      evaluated = evaluate_batches(*runner_, data_, objective_, session_, false, hooks);
      evaluated.rethrow();
    });
  }
  return on_any_rank(evaluated.was_stopped) ? std::nullopt : std::optional(evaluated.totals);
}

}  // namespace trainer
