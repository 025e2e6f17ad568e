#include "train/task.h"

#include "tasks/data_needs.h"
#include "tasks/opener.h"
#include "tasks/supervised/gallery_evaluator.h"
#include "tasks/supervised/prediction/prediction.h"
#include "tasks/supervised/tiling.h"
#include "train/image_scorer.h"

namespace trainer {
namespace {

class SupervisedData : public TaskData {
 public:
  SupervisedData(const Job& job, ArrayDataset data, World& world, Log& log)
      : job_(job), data_(std::move(data)), tiles_(lay_tiles(data_, world, log)) {
    if (!tiles_) return;
    world.together([&] {
      tiles_->reserve_for_scoring(ImageScorer::bytes_for(job.objective.value(), *tiles_));
    });
  }

  const Dataset& dataset() const override {
    return tiles_ ? static_cast<const Dataset&>(*tiles_) : data_;
  }
  const Tiles* tiles() const override { return tiles_.get(); }
  Facts facts() const override {
    return {data_.path(), data_.selection().size(), data_.columns().inputs[0].array().file(0),
            !data_.geometry().transforms.empty(), data_.descriptions()};
  }
  std::unique_ptr<Evaluator> new_evaluator() const override {
    return std::make_unique<GalleryEvaluator>(job_, data_);
  }

 private:
  const Job& job_;
  ArrayDataset data_;
  std::unique_ptr<Tiles> tiles_;
};

class SupervisedTask : public Task {
 public:
  BatchLayout fields_without_data(const Job& job) const override { return plain_fields(job); }

  TrainingData open_training_data(const Job& job, World& world, Log& log) const override {
    Datasets data = open_datasets(job, world, log);
    return {std::make_unique<SupervisedData>(job, std::move(data.training), world, log),
            data.validation
                ? std::make_unique<SupervisedData>(job, *std::move(data.validation), world, log)
                : nullptr,
            data.fingerprint, std::move(data.exposures)};
  }

  std::unique_ptr<TaskData> open_test_data(const Job& job, World& world, Log& log) const override {
    return std::make_unique<SupervisedData>(job, open_test_dataset(job, world, log), world, log);
  }

  void predict(const Job& job, Session& session) const override { predict_arrays(job, session); }
};

}  // namespace

std::shared_ptr<const Task> supervised_task() { return std::make_shared<SupervisedTask>(); }

}  // namespace trainer
