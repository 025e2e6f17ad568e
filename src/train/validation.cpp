#include "train/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/image_scorer.h"
#include "train/tiling.h"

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

/// Makes totals of whole images out of the steps over their tiles. Rank 0 joins and scores them.
class TileScoring {
 public:
  TileScoring(const Objective& objective, const Tiles& tiles, Team team, Session& session)
      : objective_(objective),
        tiles_(tiles),
        team_(std::move(team)),
        world_(session.world()),
        stitcher_(tiles) {
    if (team_.rank == 0) scorer_ = std::make_unique<ImageScorer>(objective, tiles, session);
  }

  void add(const Sweep::Step& step, Judge* judge, Swept& swept) {
    const std::span<double> penalties = objective_.penalties_in(swept.totals.values);
    penalties[0] += *reinterpret_cast<const float*>(step.results);
    penalties[1] += static_cast<double>(step.local_samples);
    const std::vector<Sample> batch = gather_outputs(
        step, step.results + kTileOutputs.offset, tiles_.data().geometry().outputs, team_, world_);
    if (!scorer_ || swept.error) return;
    try {
      stitcher_.add(batch, [&](std::int64_t image, const std::vector<Sample>& outputs) {
        scorer_->add(image, outputs, swept.totals, judge);
      });
    } catch (const InputError&) {
      swept.error = std::current_exception();
    }
  }

 private:
  const Objective& objective_;
  const Tiles& tiles_;
  Team team_;
  World& world_;
  Stitcher stitcher_;
  std::unique_ptr<ImageScorer> scorer_;
};

/// A step may sum over the ranks, so where others share the pass, one that has failed to read must
/// go on to the end.
Swept sweep(Pass& pass, const Examples& data, const Objective& objective, Session& session,
            bool is_shared, const Validation::Hooks& hooks) {
  Swept swept{Totals::zero(objective)};
  std::optional<TileScoring> tiles;
  if (data.tiles()) {
    tiles.emplace(objective, *data.tiles(), is_shared ? Team::everyone(session.world()) : Team{},
                  session);
  }
  const auto consume = [&](const Sweep::Step& step) {
    if (!swept.error) swept.error = step.load_error;
    if (tiles) return tiles->add(step, hooks.judge, swept);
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

/// Tiles have no targets, and no score until they are joined.
bool needs_whole_batches(const Job& job, const BatchLayout& fields) {
  return !fields.targets.empty() && job.objective.value().couples_samples();
}

}  // namespace

Totals evaluate_together(Pass& pass, const Examples& data, const Job& job, Judge* judge,
                         Session& session) {
  World& world = session.world();
  Swept swept = sweep(pass, data, job.objective.value(), session, world.size() > 1, {judge});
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
      needs_whole_batches(job, fields) ? share_of(batch, rank, team).count : 1;
  planner.hold(planner.least_inference(&StepRecipe::evaluation, fields, {least, batch, team > 1}));
}

Validation::Validation(Engine& engine, StepPlanner& planner, const Examples& data,
                       std::int64_t training_share)
    : objective_(planner.recipe().job.objective.value()),
      data_(data),
      session_(engine.session()),
      world_(engine.session().world()),
      is_shared_(planner.recipe().job.validates_on_all) {
  std::int64_t batch_size = planner.recipe().job.batch_size;
  // Alone, rank 0 takes batches of its training share, and so needs no more memory than the others.
  // But a score of the whole batch would then change with the rank count.
  if (!is_shared_ && !needs_whole_batches(planner.recipe().job, data.feed().fields())) {
    batch_size = std::max<std::int64_t>(training_share, 1);
  }
  const auto compile = [&] {
    pass_ = plan_inference(engine, planner, data.feed(), &StepRecipe::evaluation, batch_size,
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
    swept = sweep(*pass_, data_, objective_, session_, world_.size() > 1,
                  {hooks.judge, [&] { return on_any_rank(hooks.wants_to_stop()); }});
    world_.together([&] { swept.rethrow(); });
    world_.sum(swept.totals.values);
    if (hooks.judge) hooks.judge->sum_over(world_);
  } else {
    world_.on_root([&] {
      swept = sweep(*pass_, data_, objective_, session_, false, hooks);
      swept.rethrow();
    });
  }
  return on_any_rank(swept.was_stopped) ? std::nullopt : std::optional(swept.totals);
}

}  // namespace trainer
