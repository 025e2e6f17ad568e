#include "tasks/detection/task.h"

#include <fmt/format.h>

#include "job/run.h"
#include "tasks/detection/findings.h"
#include "tasks/detection/opening.h"
#include "tasks/detection/results.h"
#include "tasks/detection/scoring.h"

namespace trainer::detection {
namespace {

class DetectionData : public TaskData {
 public:
  DetectionData(const Job& job, Scenes scenes) : job_(job), scenes_(std::move(scenes)) {}

  const Dataset& dataset() const override { return scenes_; }
  Facts facts() const override {
    return {scenes_.album().source.path, scenes_.selection().size(), scenes_.photo(0).file,
            scenes_.is_augmented(), scenes_.classes().to_save()};
  }
  std::unique_ptr<Evaluator> new_evaluator() const override {
    return detection::new_evaluator(job_, scenes_);
  }

 private:
  const Job& job_;
  Scenes scenes_;
};

class InstanceSegmentation : public Task {
 public:
  explicit InstanceSegmentation(const Job& job) : needs_(job) {}

  std::vector<ScoreColumn> columns() const override {
    std::vector<ScoreColumn> all;
    all.reserve(kScoreNames.size());
    for (const char* name : kScoreNames) all.push_back({name, true});
    return all;
  }

  BatchLayout fields_without_data(const Job& /*job*/) const override {
    return needs_.fields(DataType::f32);
  }

  TrainingData open_training_data(const Job& job, World& world, Log& log) const override {
    TrainingScenes data = open_training_scenes(job, world, log);
    return {std::make_unique<DetectionData>(job, std::move(data.training)),
            data.validation ? std::make_unique<DetectionData>(job, *std::move(data.validation))
                            : nullptr,
            data.fingerprint, std::move(data.exposures)};
  }

  std::unique_ptr<TaskData> open_test_data(const Job& job, World& world, Log& log) const override {
    return std::make_unique<DetectionData>(job, open_test_scenes(job, world, log));
  }

  void predict(const Job& job, Session& session) const override {
    World& world = session.world();
    const Scenes scenes = open_test_scenes(job, world, session.log());
    std::optional<Results> results;
    world.on_root([&] { results.emplace(job, scenes); });
    const std::vector<Shape> outputs = output_shapes(job);
    std::int64_t sample = 0;
    Scratch scratch;
    predict_batches(trained_model_of(job), scenes, job.data.path, outputs, session,
                    [&](std::vector<Sample>& batch) {
                      const Findings findings(outputs, batch[0].values<float>().data(),
                                              batch[1].values<float>().data());
                      for (std::int64_t row = 0; row < batch[0].shape()[0]; ++row, ++sample) {
                        results->add(sample,
                                     findings.of(row, scenes.size_of(sample, scratch), needs_));
                        world.waiter().tick();
                      }
                    });
    world.on_root([&] {
      session.log().say(fmt::format("Wrote {} to {}", results->finish(), job.out.string()));
    });
  }

 private:
  Needs needs_;
};

}  // namespace

std::shared_ptr<const Task> instance_segmentation(const Job& job) {
  return std::make_shared<InstanceSegmentation>(job);
}

}  // namespace trainer::detection
