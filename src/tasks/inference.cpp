#include "tasks/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/snapshot.h"
#include "data/loader/tiles.h"
#include "train/validation.h"

namespace trainer {
namespace {

/// Puts a trained model on every rank's device, ready to run over the data.
std::unique_ptr<Runner> load(Engine& engine, const TrainedModel& model, const Dataset& data,
                             StepPlanner::Inference step) {
  Session& session = engine.session();
  World& world = session.world();
  std::optional<Snapshot> weights;
  world.together([&] { weights.emplace(model.spec, false); });
  world.on_root([&] { weights->set_first_values(model.weights, session.log()); });
  std::unique_ptr<Runner> runner;
  engine.compile_checked([&] {
    StepPlanner planner = open_planner(session, model.spec, data, step);
    runner = plan_inference(engine, planner, data, step, model.spec.batch_size,
                            ProcessGroup::everyone(world));
    return planner.limit();
  });
  engine.start();
  weights->distribute(engine, MemoryMap(model.spec));
  return runner;
}

}  // namespace

Destination::Request OutputSettings::request(Destination::Kind kind, const Path& data_file) const {
  std::vector<Path> inputs = input_files;
  if (!data_file.empty() && !std::filesystem::is_directory(data_file)) inputs.push_back(data_file);
  return {kind, InputFiles(std::move(inputs)), overwrite};
}

Evaluation evaluate(const TrainedModel& model, const TaskData& data, Session& session) {
  Engine engine(session);
  const std::unique_ptr<Runner> runner =
      load(engine, model, data.dataset(), &StepCompiler::evaluation);
  const Objective& objective = model.spec.objective();
  const std::unique_ptr<Evaluator> evaluator =
      model.spec.evaluates_on_host ? data.new_evaluator() : nullptr;
  const Totals totals =
      evaluate_together(*runner, data, objective, session, evaluator.get()).value();
  const Scores scores = scores_of(objective, totals, evaluator.get());
  BackgroundWatch().observe(objective, totals, session.log());
  note_if_not_finite(scores, data.facts().path, session.log());
  return {data.tiles() ? data.tiles()->data().size() : data.dataset().size(), scores};
}

void predict_batches(const TrainedModel& model, const Dataset& data, const Path& path,
                     const std::vector<Shape>& outputs, Session& session,
                     const std::function<void(std::vector<Sample>&)>& take) {
  World& world = session.world();
  world.on_root([&] {
    for (const Shape& output : outputs) {
      if (std::min(model.spec.batch_size, data.size()) * element_count(output) <= kMaxElements) {
        continue;
      }
      throw InputError("one batch of predictions is too large to gather.", "Lower --batch-size.");
    }
  });
  Engine engine(session);
  const std::unique_ptr<Runner> runner = load(engine, model, data, &StepCompiler::prediction);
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
  EpochIterator(*runner, SampleOrder::sequential(), 0, runner->batches_from(0))
      .run({.consume = consume, .seed = model.weights.seed});
  if (not_finite == 0) return;
  session.log().note(fmt::format("{} of the values are NaN or infinite: the model overflows on {}.",
                                 with_commas(not_finite), path.string()));
}

}  // namespace trainer
