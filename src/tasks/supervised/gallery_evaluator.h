#pragma once

#include "data/array_dataset.h"
#include "report/pictures.h"
#include "tasks/task.h"

namespace trainer {

/// Collects what the model's first output makes of the samples that this rank validates.
class GalleryEvaluator : public Evaluator {
 public:
  GalleryEvaluator(const TaskSpec& spec, const ArrayDataset& data);

  void add(const EpochIterator::Step& step) override;
  void add_image(std::int64_t sample, const BatchRow& row, const Shape& shape,
                 std::span<const float> output) override;
  void all_reduce(World& world) override;
  void fill(Gallery& gallery) const override;

 private:
  struct Mistake {
    float confidence;
    std::int64_t sample, truth, guess;
    Plane input;
  };
  struct Triple {
    std::int64_t sample;
    Plane input, truth, prediction;
  };

  void classify(std::int64_t sample, const BatchRow& row, std::span<const float> output);
  void segment(std::int64_t sample, const BatchRow& row, const Shape& shape,
               std::span<const float> output);
  void forecast(std::int64_t sample, const BatchRow& row, std::span<const float> output);
  std::string name_of(std::int64_t sample) const;
  std::string class_name(std::int64_t label) const;

  TaskSpec spec_;
  const ArrayDataset& data_;
  const Geometry::Target& target_;
  float threshold_;           ///< Above it, a single unit says yes.
  std::int64_t classes_ = 0;  ///< Of a classifier.
  std::vector<double> confusion_;
  std::vector<Mistake> mistakes_;  ///< The worst first.
  std::vector<Triple> triples_;
  std::vector<double> truths_, forecasts_;
};

}  // namespace trainer
