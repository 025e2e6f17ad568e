#include "train/prediction/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/snapshot.h"
#include "train/tiling.h"
#include "train/validation.h"

namespace trainer {
namespace {

/// A trained model on every rank's device, ready to run over the data.
class Inference {
 public:
  Inference(const Job& job, Session& session, const Feed& data, StepPlanner::Inference step)
      : map_(job), engine_(session) {
    World& world = session.world();
    std::optional<Snapshot> weights;
    world.together([&] { weights.emplace(job, map_); });
    world.on_root([&] { weights->set_first_values(session.log()); });
    engine_.compile_checked([&] {
      StepPlanner planner = open_planner(session, job, map_, data, step);
      pass_ = plan_inference(engine_, planner, data, step, job.batch_size, Team::everyone(world));
      return planner.limit();
    });
    engine_.start();
    weights->distribute(engine_);
  }

  Pass& pass() { return *pass_; }

 private:
  MemoryMap map_;
  Engine engine_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace

Evaluation evaluate(const Job& job, Session& session) {
  World& world = session.world();
  const std::unique_ptr<Examples> data = job.task->open_test_data(job, world, session.log());
  Inference inference(job, session, data->feed(), &StepRecipe::evaluation);
  const Objective& objective = job.objective.value();
  const std::unique_ptr<Judge> judge = job.task->columns().empty() ? nullptr : data->new_judge();
  const Totals totals = evaluate_together(inference.pass(), *data, job, judge.get(), session);
  Scores scores = totals.scores(objective);
  if (judge) std::ranges::copy(judge->scores(), std::back_inserter(scores));
  BackgroundWatch().observe(objective, totals, session.log());
  note_if_not_finite(scores, data->facts().path, session.log());
  return {data->tiles() ? data->tiles()->data().size() : data->feed().size(), scores};
}

void predict_batches(const Job& job, Session& session, const Feed& data,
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
  const auto consume = [&](const Sweep::Step& step) {
    std::vector<Sample> batch =
        gather_outputs(step, step.results, outputs, Team::everyone(world), world);
    for (const Sample& output : batch) {
      not_finite += std::ranges::count_if(output.values<float>(),
                                          [](float value) { return !std::isfinite(value); });
    }
    world.together([&] {
      if (step.load_error) std::rethrow_exception(step.load_error);
    });
    world.on_root([&] { take(batch); });
  };
  Pass& pass = inference.pass();
  Sweep(pass, SampleOrder::sequential(), 0, pass.batches_from(0)).run({.consume = consume});
  if (not_finite == 0) return;
  session.log().note(fmt::format("{} of the values are NaN or infinite: the model overflows on {}.",
                                 with_commas(not_finite), job.data.path.string()));
}

}  // namespace trainer
