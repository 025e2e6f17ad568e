#include "tasks/supervised/prediction/output.h"

#include <algorithm>
#include <cmath>

namespace trainer {

std::int64_t PredictedOutput::class_of(std::span<const float> row) const {
  if (row.size() > 1) return std::ranges::max_element(row) - row.begin();
  // One unit for more than two classes has learnt their numbers, as it may for grades.
  const auto last = static_cast<float>(description.classes.size()) - 1;
  if (last > 1) return row[0] > 0 ? std::lrint(std::min(row[0], last)) : 0;
  return row[0] > threshold ? 1 : 0;
}

Names PredictedOutput::channel_names() const {
  if (std::ssize(description.classes) == channels()) return description.classes;
  return std::ssize(description.columns) == channels() ? description.columns : Names{};
}

PredictedOutputs predicted_outputs(const TaskSpec& spec, const ArrayDataset& data,
                                   const std::vector<Shape>& shapes) {
  PredictedOutputs outputs;
  for (std::size_t k = 0; k < shapes.size(); ++k) {
    const ModelOutput& from = spec.model.outputs()[k];
    const Description& description = data.descriptions().targets[k];
    PredictedOutput& output = outputs.emplace_back(
        PredictedOutput{k, description.name.empty() ? from.name : description.name,
                        from.shape.empty() ? Shape{} : shapes[k], description,
                        is_channels_first(spec.model, from.name)});
    // Several folders of masks make the channels of one output.
    if (shapes.size() == 1 && output.channel_names().empty() && output.channels() > 1 &&
        std::ssize(spec.data.trained_targets) == output.channels()) {
      output.description.columns = spec.data.trained_targets;
    }
    if (from.least >= 0) continue;
    const TargetNeeds* loss =
        k < spec.data.trained_needs.size() ? &spec.data.trained_needs[k] : nullptr;
    output.gives_logits = loss == nullptr || loss->takes_logits;
    const bool is_hinge = loss && loss->kind == TargetNeeds::Kind::values && !loss->is_quantity;
    if (output.gives_logits || is_hinge) output.threshold = 0;
  }
  return outputs;
}

}  // namespace trainer
