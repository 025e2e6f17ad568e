#include "train/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/job_data.h"
#include "train/snapshot.h"
#include "train/validation.h"

namespace trainer {
namespace {

/// A trained model on every rank's device, ready to run over the job's data.
class Inference {
 public:
  using Step = Graph (StepRecipe::*)(const BatchLayout&, const BatchShare&) const;

  Inference(const Job& job, Session& session, Step step)
      : data_(open_test_data(job, session.world(), session.log())), map_(job), engine_(session) {
    World& world = session.world();
    std::optional<Snapshot> weights;
    world.together([&] { weights.emplace(job, map_); });
    world.on_root([&] { weights->set_first_values(session.log()); });
    StepPlanner planner = open_planner(session, job, map_, data_);
    pass_ = plan_inference(engine_, planner, data_, step, job.batch_size, Team::everyone(world));
    engine_.start();
    weights->distribute(engine_);
  }

  const Dataset& data() const { return data_; }
  Pass& pass() { return *pass_; }

 private:
  Dataset data_;
  MemoryMap map_;
  Engine engine_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace

Evaluation evaluate(const Job& job, Session& session) {
  Inference inference(job, session, &StepRecipe::evaluation);
  const Objective& objective = job.objective.value();
  const Totals totals = evaluate_together(inference.pass(), objective, session.world());
  const Scores scores = totals.scores(objective);
  BackgroundWatch().observe(objective, totals, session.log());
  note_if_not_finite(scores, inference.data(), session.log());
  return {inference.data().size(), scores};
}

}  // namespace trainer
