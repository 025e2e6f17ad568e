#include "train/validation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/loader/tiles.h"
#include "train/image_scorer.h"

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

/// A step may all-reduce, so where others share the batches, one that has failed to read must
/// go on to the end.
Evaluated evaluate_batches(Runner& runner, const TaskData& data, const Objective& objective,
                           Session& session, bool is_shared, Evaluator* evaluator,
                           const std::function<bool()>& wants_to_stop) {
  Evaluated evaluated{Totals::zero(objective)};
  std::optional<TileScoring> tiles;
  if (data.tiles()) {
    tiles.emplace(objective, *data.tiles(),
                  is_shared ? ProcessGroup::everyone(session.world()) : ProcessGroup{}, session);
  }
  const auto consume = [&](const EpochIterator::Step& step) {
    if (!evaluated.error) evaluated.error = step.load_error;
    if (tiles) return tiles->add(step, evaluator, evaluated);
    evaluated.totals.add(reinterpret_cast<const float*>(step.results));
    if (evaluator && !evaluated.error) evaluator->add(step);
  };
  const auto pause = [&] {
    evaluated.was_stopped = wants_to_stop();
    return evaluated.was_stopped || (evaluated.error && !is_shared);
  };
  // Pausing, unlike throwing, leaves no step in flight, so a checkpoint can still be taken.
  EpochIterator(runner, SampleOrder::sequential(), 0, runner.batches_from(0))
      .run({.consume = consume}, pause);
  return evaluated;
}

bool needs_whole_batches(const StepSpec& spec, const BatchLayout& fields) {
  return spec.scores(fields) && spec.couples_samples();
}

bool on_any_rank(World& world, bool mine) {
  double count = mine ? 1 : 0;
  world.all_reduce({&count, 1});
  return count > 0;
}

}  // namespace

std::optional<Totals> evaluate_together(Runner& runner, const TaskData& data,
                                        const Objective& objective, Session& session,
                                        Evaluator* evaluator,
                                        const std::function<bool()>& wants_to_stop) {
  World& world = session.world();
  Evaluated evaluated =
      evaluate_batches(runner, data, objective, session, world.size() > 1, evaluator,
                       [&] { return wants_to_stop && on_any_rank(world, wants_to_stop()); });
  world.together([&] { evaluated.rethrow(); });
  if (evaluated.was_stopped) return std::nullopt;
  world.all_reduce(evaluated.totals.values);
  if (evaluator) evaluator->all_reduce(world);
  return evaluated.totals;
}

Scores scores_of(const Objective& objective, const Totals& totals, const Evaluator* evaluator,
                 const std::string& prefix) {
  Scores scores = totals.scores(objective, prefix);
  for (const Score& score : evaluator ? evaluator->scores() : Scores{}) {
    scores.push_back({prefix + score.name, score.value});
  }
  return scores;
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
                           const ProcessGroup& group) {
  const StepSpec& spec = planner.compiler().spec;
  const std::int64_t batch = std::min(spec.batch_size, samples);
  const std::int64_t least = needs_whole_batches(spec, fields) ? group.local_batch(batch).count : 1;
  planner.reserve(
      planner.least_inference(&StepCompiler::evaluation, fields, {least, batch, group.size > 1}));
}

Validation::Validation(Engine& engine, StepPlanner& planner, const TaskData& data, bool is_shared,
                       std::int64_t training_batch)
    : objective_(planner.compiler().spec.objective()),
      data_(data),
      session_(engine.session()),
      is_shared_(is_shared) {
  const StepSpec& spec = planner.compiler().spec;
  World& world = session_.world();
  // Alone, rank 0 keeps to its local batch, and so needs no more memory than the others. But a
  // score of the whole batch would then change with the rank count.
  const bool takes_whole = is_shared || needs_whole_batches(spec, data.dataset().fields());
  const std::int64_t batch_size =
      takes_whole ? spec.batch_size : std::max<std::int64_t>(training_batch, 1);
  const auto plan = [&] {
    runner_ = plan_inference(engine, planner, data.dataset(), &StepCompiler::evaluation, batch_size,
                             is_shared ? ProcessGroup::everyone(world) : ProcessGroup{});
  };
  is_shared ? plan() : world.on_root(plan);
}

std::optional<Totals> Validation::run(Evaluator* evaluator,
                                      const std::function<bool()>& wants_to_stop) {
  if (is_shared_) {
    return evaluate_together(*runner_, data_, objective_, session_, evaluator, wants_to_stop);
  }
  Evaluated evaluated{Totals::zero(objective_)};
  session_.world().on_root([&] {
    evaluated =
        evaluate_batches(*runner_, data_, objective_, session_, false, evaluator, wants_to_stop);
    evaluated.rethrow();
  });
  if (on_any_rank(session_.world(), evaluated.was_stopped)) return std::nullopt;
  return evaluated.totals;
}

}  // namespace trainer
