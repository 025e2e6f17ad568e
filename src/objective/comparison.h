#pragma once

#include <optional>
#include <string>

#include "formula/lower_formula.h"
#include "graph/operations/neural/loss.h"
#include "objective/targets.h"

namespace trainer {

/// What an output's numbers mean, as its losses tell.
struct Reading {
  bool is_logits = false;
  bool is_multi_label = false;   ///< Each channel answers a question of its own.
  std::optional<double> margin;  ///< It is a distance, and this far apart means "different".
};

/// One output beside its targets, in a graph. A row is one prediction: a sample's, a time step's
/// or a pixel's. Formulas that are given to `compute` have these variables:
///
///     y_pred, y_true   in the output's shape; class numbers have become one-hot rows
///     label            each row's true class, on a last axis of size 1
///     labelled         the same shape; 0 where the label is the ignored class, else 1
///     logits           what a softmax or sigmoid would turn into y_pred
///     score            y_pred; for a distance, 1 - y_pred / margin
///     probability      the score; for logits, their sigmoid or softmax
class Comparison {
 public:
  Comparison(Graph& graph, const LocalBatch& local_batch, TensorId output, TensorId mask,
             const Truth& truth, std::optional<int> ignored_class, const Reading& reading);

  static Names variables();

  Graph& graph() const { return *graph_; }
  const LocalBatch& local_batch() const { return local_batch_; }
  const Reading& reading() const { return reading_; }
  const Value& variable(const std::string& name) const { return variables_.at(name); }
  std::int64_t channels() const { return variable("y_pred").shape().back(); }
  std::int64_t rows_per_sample() const;

  /// The same comparison, with standardisation undone.
  Comparison in_original_units() const;
  Comparison without_mask() const {
    Comparison unmasked = *this;
    unmasked.mask_ = {};
    return unmasked;
  }

  Value compute(const Formula& formula, Bindings further = {}) const;
  Value compute(const std::string& formula, const Bindings& further = {}) const;

  /// Reaches past a final softmax or sigmoid: logits stay exact where probabilities saturate.
  TensorId logits(bool is_binary, bool from_logits) const;

  /// As the fused kernels take them.
  Targets targets() const { return {truth_.targets, truth_.weights, ignored_class_}; }
  bool has_mask() const { return static_cast<bool>(mask_); }

  /// One for each row: 0 where it is masked or ignored, else 1 or the sample's weight. Null where
  /// all would be 1.
  TensorId row_weights(bool with_sample_weights) const;
  /// This rank's sum of row weights, which may be null.
  TensorId count(TensorId weights) const;
  /// This rank's sum over the rows, of their weight times their mean of `value`. A value that has
  /// no axes for the rows is averaged over the sample, or the batch, and stands for all its rows.
  TensorId sum_over_rows(const Value& value, TensorId weights) const;

 private:
  void leave_out_gaps();
  Value labels() const;

  Graph* graph_;
  LocalBatch local_batch_;
  TensorId mask_;
  TensorId present_;  ///< 0 for each row whose target is missing or ignored. Null where none can.
  Truth truth_;
  std::optional<int> ignored_class_;
  Reading reading_;
  Bindings variables_;
};

}  // namespace trainer
