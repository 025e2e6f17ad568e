#pragma once

#include <vector>

#include "objective/loss_term.h"
#include "objective/metric.h"
#include "objective/objective.h"

namespace trainer {

/// All that is measured on one of the model's outputs.
struct Objective::Output {
  Output(ModelOutput of_model, const std::vector<Config>& losses, double loss_weight,
         const std::vector<Config>& metric_configs);

  Comparison compare(Graph& graph, const LocalBatch& local_batch, TensorId values, TensorId mask,
                     const Truth& truth) const;

  /// It classifies each pixel or voxel.
  bool is_segmentation() const {
    return model.shape.size() >= 3 && needs.kind != TargetNeeds::Kind::values;
  }

  /// Whether its class 0 is what is left where no other is. Overlapping masks have no such class.
  bool has_background() const {
    return model.shape.size() >= 3 && (model.shape.back() == 1 || !needs.is_multi_label);
  }

  ModelOutput model;
  std::vector<LossTerm> terms;  ///< None, for an output that is not trained.
  double weight = 1;
  std::vector<double> side_weights;  ///< Of the same terms on each side output.
  std::vector<Metric> metrics;
  TargetNeeds needs;
};

}  // namespace trainer
