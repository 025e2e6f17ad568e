#pragma once

#include "data/array_dataset.h"
#include "tasks/task.h"

namespace trainer {

/// What a writer needs to know of one output.
struct PredictedOutput {
  std::size_t position = 0;  ///< Among the model's outputs.
  std::string name;
  Shape shape;  ///< Of one sample, with free sizes where samples differ.
  Description description;
  bool channels_first = false;  ///< In arrays. `shape` has them last.
  bool gives_logits = false;
  float threshold = 0.5F;  ///< A unit of its own says yes above this.

  std::int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  /// The likeliest class in one row.
  std::int64_t class_of(std::span<const float> row) const;
  /// The names of its classes or labels, one for each channel. Empty if they have none.
  Names channel_names() const;
};
using PredictedOutputs = std::vector<PredictedOutput>;

/// `shapes` are the outputs' for one sample, with free sizes where samples differ.
PredictedOutputs predicted_outputs(const TaskSpec& spec, const ArrayDataset& data,
                                   const std::vector<Shape>& shapes);

}  // namespace trainer
