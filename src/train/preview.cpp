#include "train/preview.h"

#include <algorithm>

namespace trainer {

void Preview::make_room(StepPlanner& planner, const BatchLayout& fields) {
  planner.reserve(planner.least_inference(&StepCompiler::prediction, fields, {}));
}

Preview::Preview(Engine& engine, StepPlanner& planner, const Dataset& training)
    : training_(training),
      shape_(planner.compiler().sample_shape(training.fields())),
      runner_(plan_inference(engine, planner, *this, &StepCompiler::prediction, 1, {})) {}

std::vector<Sample> Preview::draw() {
  std::vector<Sample> samples;
  const auto consume = [&](const EpochIterator::Step& step) {
    if (step.load_error) return;  // The training step that meets this sample reports it.
    const std::span<float> values = samples.emplace_back().make_floats(shape_);
    std::copy_n(reinterpret_cast<const float*>(step.results), values.size(), values.begin());
  };
  EpochIterator(*runner_, SampleOrder::sequential(), 0, size()).run({.consume = consume});
  return samples;
}

}  // namespace trainer
