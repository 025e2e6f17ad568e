#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/config.h"
#include "model/model.h"
#include "objective/targets.h"

namespace trainer {

/// A number that each epoch reports, under Keras's name for it.
struct ScoreColumn {
  std::string name;
  std::optional<bool> higher_is_better;
  bool is_of_one_class = false;  ///< It follows the mean over the classes.
  bool is_background = false;    ///< That class is a segmentation's background.
};

/// An objective in a graph.
struct Measured {
  /// Training minimises the sum of weight * sum / count, where sum is added up over the ranks.
  struct Part {
    TensorId sum;
    TensorId count;  ///< Over all ranks.
    float weight = 1;
  };
  std::vector<Part> parts;
  /// This rank's part of the totals: `total_count` numbers, one tensor after another.
  TensorIds totals;
};

/// The losses and the metrics of a model's outputs. Each is made of totals: sums that add up over
/// ranks and steps, and are divided only at the end. They lie in this order: each loss term's sum
/// and count, also on side outputs, the metrics' sums, the penalties' sum and count, and foreground
/// counts.
class Objective {
 public:
  /// Refuses all that does not fit the model.
  Objective(const Model& model, const Config& loss, const Config* loss_weights,
            const Config* metrics);
  /// Of a model that brings its own losses.
  Objective(const OwnObjective& own, const Config* loss_weights);
  /// Of a model with phases. `needs` are those of its targets.
  Objective(const Model& model, const Names& phases, std::vector<TargetNeeds> needs);

  /// One for each of the model's outputs, or none where a layer brings the losses.
  std::vector<TargetNeeds> target_needs() const;
  /// Whether a sample's score depends on the rest of its batch, as in a whole-batch Dice.
  bool couples_samples() const { return couples_samples_; }
  /// Equal for objectives whose losses compute the same, however they were spelt.
  std::string loss_meaning() const;

  /// `truths` has one for each output.
  Measured lower(Graph& graph, const Lowered& model, const std::vector<Truth>& truths,
                 const LocalBatch& local_batch) const;
  std::size_t total_count() const;
  /// The regularisers' part of the loss, summed over this rank's samples. Null where there is none.
  static TensorId lower_penalties(Graph& graph, const Lowered& model,
                                  const LocalBatch& local_batch);
  /// Among the totals: the sum of those penalties, and the count of their samples.
  std::span<double> penalties_in(std::span<double> totals) const;

  const std::vector<ScoreColumn>& columns() const { return columns_; }
  /// One for each column.
  std::vector<double> scores(std::span<const double> totals) const;
  /// The segmentation outputs that predicted no foreground, although their targets had some.
  Names outputs_without_foreground(std::span<const double> totals) const;

 private:
  struct Output;
  std::span<const Output> outputs() const;
  void name_columns(const std::string& place);
  void try_lowering();

  std::shared_ptr<const std::vector<Output>> outputs_;
  std::vector<double> own_weights_;  ///< One for each of the model's own losses.
  std::vector<TargetNeeds> own_needs_;
  std::vector<ScoreColumn> columns_;
  bool couples_samples_ = false;
};

}  // namespace trainer
