#include "train/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/snapshot.h"
#include "train/tiling.h"
#include "train/validation.h"

namespace trainer {
namespace {

/// A trained model on every rank's device, ready to run over the data.
class Inference {
 public:
  Inference(const Job& job, Session& session, const Dataset& data, StepPlanner::Inference step)
      : map_(job), engine_(session) {
    World& world = session.world();
    std::optional<Snapshot> weights;
    world.together([&] { weights.emplace(job, map_); });
    world.on_root([&] { weights->set_first_values(session.log()); });
    engine_.compile_checked([&] {
      StepPlanner planner = open_planner(session, job, map_, data, step);
      runner_ = plan_inference(engine_, planner, data, step, job.batch_size,
                               ProcessGroup::everyone(world));
      return planner.limit();
    });
    engine_.start();
    weights->distribute(engine_);
  }

  Runner& runner() { return *runner_; }

 private:
  MemoryMap map_;
  Engine engine_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

Evaluation evaluate(const Job& job, Session& session) {
  World& world = session.world();
  const std::unique_ptr<TaskData> data = job.task->open_test_data(job, world, session.log());
  Inference inference(job, session, data->dataset(), &StepRecipe::evaluation);
  const Objective& objective = job.objective.value();
  const std::unique_ptr<Evaluator> evaluator =
      job.task->columns().empty() ? nullptr : data->new_evaluator();
  const Totals totals = evaluate_together(inference.runner(), *data, job, evaluator.get(), session);
  Scores scores = totals.scores(objective);
  if (evaluator) std::ranges::copy(evaluator->scores(), std::back_inserter(scores));
  BackgroundWatch().observe(objective, totals, session.log());
  note_if_not_finite(scores, data->facts().path, session.log());
  return {data->tiles() ? data->tiles()->data().size() : data->dataset().size(), scores};
}

void predict_batches(const Job& job, Session& session, const Dataset& data,
                     const std::vector<Shape>& outputs,
                     const std::function<void(std::vector<Sample>&)>& take) {
  World& world = session.world();
  world.on_root([&] {
    for (const Shape& output : outputs) {
      if (std::min(job.batch_size, data.size()) * element_count(output) <= kMaxElements) continue;
      throw InputError("one batch of predictions is too large to gather.", "Lower --batch-size.");
    }
  });
  Inference inference(job, session, data, &StepRecipe::prediction);
  std::int64_t not_finite = 0;
  const auto consume = [&](const EpochIterator::Step& step) {
    std::vector<Sample> batch =
        gather_outputs(step, step.results, outputs, ProcessGroup::everyone(world), world);
    for (const Sample& output : batch) {
      not_finite += std::ranges::count_if(output.values<float>(),
                                          [](float value) { return !std::isfinite(value); });
    }
    world.together([&] {
      if (step.load_error) std::rethrow_exception(step.load_error);
    });
    world.on_root([&] { take(batch); });
  };
  Runner& runner = inference.runner();
  EpochIterator(runner, SampleOrder::sequential(), 0, runner.batches_from(0))
      .run({.consume = consume});
  if (not_finite == 0) return;
  session.log().note(fmt::format("{} of the values are NaN or infinite: the model overflows on {}.",
                                 with_commas(not_finite), job.data.path.string()));
}

}  // namespace trainer
