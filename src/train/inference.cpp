#include "train/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/array_writer.h"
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
    world.together([&] {
      const StepRecipe recipe{job, map_, session.precision(), &session.device()};
      pass_.emplace(engine_, data_, job.batch_size, Team::everyone(world),
                    std::bind_front(step, recipe));
    });
    engine_.start();
    weights->distribute(engine_);
  }

  const Dataset& data() const { return data_; }
  Pass& pass() { return *pass_; }

 private:
  Dataset data_;
  MemoryMap map_;
  Engine engine_;
  std::optional<Pass> pass_;
};

void sweep_in_order(Pass& pass, const Sweep::Hooks& hooks) {
  Sweep(pass, SampleOrder::sequential(), 0, pass.batches_from(0)).run(hooks);
}

void require_replaceable(const Job& job) {
  if (!std::filesystem::exists(job.out)) return;
  std::error_code unrelated;
  const bool is_input = std::filesystem::equivalent(job.out, job.data.path, unrelated) ||
                        std::filesystem::equivalent(job.out, job.weights, unrelated);
  if (is_input || std::filesystem::is_directory(job.out)) {
    throw InputError(fmt::format("--out {} is {}.", job.out.string(),
                                 is_input ? "one of the inputs" : "a folder"),
                     "Name a new file, such as predictions.npy.");
  }
  if (!job.overwrite && !ArrayWriter::could_have_written(job.out, job.model.outputs()[0].shape)) {
    throw InputError(
        fmt::format("{} exists, and does not hold predictions of this kind.", job.out.string()),
        "Choose another --out, or pass --overwrite.");
  }
}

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

void predict(const Job& job, Session& session) {
  World& world = session.world();
  world.on_root([&] { require_replaceable(job); });
  Inference inference(job, session, &StepRecipe::prediction);
  const Shape shape = with_batch(inference.data().size(), job.model.outputs()[0].shape);
  const std::int64_t width = element_count(job.model.outputs()[0].shape);

  std::unique_ptr<ArrayWriter> writer;
  std::int64_t not_finite = 0;
  world.on_root([&] {
    if (std::min(job.batch_size, shape[0]) * width > kMaxElements) {
      throw InputError("one batch of predictions is too large to gather.", "Lower --batch-size.");
    }
    writer = ArrayWriter::create(job.out, shape);
  });
  const auto write = [&](const Sweep::Step& step) {
    std::vector<int> counts(world.size());
    for (int rank = 0; rank < world.size(); ++rank) {
      counts[rank] =
          static_cast<int>(share_of(step.global_samples, rank, world.size()).count * width);
    }
    const std::vector<float> rows =
        world.gather(reinterpret_cast<const float*>(step.results), counts);
    not_finite += std::ranges::count_if(rows, [](float value) { return !std::isfinite(value); });
    world.together([&] {
      if (step.load_error) std::rethrow_exception(step.load_error);
      if (writer) writer->append(rows.data(), step.global_samples);
    });
  };
  sweep_in_order(inference.pass(), {.consume = write});
  world.on_root([&] { writer->finish(); });
  if (not_finite > 0) {
    session.log().note(fmt::format("{} of the values are NaN or infinite. Check {} for the same.",
                                   with_commas(not_finite), inference.data().path().string()));
  }
  session.log().say(
      fmt::format("Wrote predictions of shape {} to {}", to_string(shape), job.out.string()));
}

}  // namespace trainer
