#pragma once

#include <optional>
#include <string>

#include "base/arguments.h"
#include "model/model.h"
#include "objective/comparison.h"

namespace trainer {

/// One loss of Keras's, or a formula. An output's loss is a weighted sum of these.
struct LossTerm {
  /// What the weighted sum over the rows is divided by. With `rows_in_score`, training follows
  /// the sum, and the score is the mean: that is Keras's reduction None.
  enum class Divisor { rows, weights, nothing, rows_in_score };

  std::string name;  ///< Keras's default.
  /// Those with a kernel of their own. With a formula too, it tells which logits that one takes.
  std::optional<LossKind> fused;
  std::optional<Formula> formula;
  bool from_logits = false;
  double label_smoothing = 0;
  Divisor divisor = Divisor::rows;
  bool counts_masked = false;  ///< Masked rows add nothing to the sum, yet are among `rows`.
  double weight = 1;
  TargetNeeds needs;
  bool sees_channels_first = false;  ///< Its formula was written for PyTorch's order of axes.
  std::optional<double> margin;      ///< Of a contrastive loss.
  std::string place;

  /// Reads the arguments that make up the formula, and leaves others, such as `name`.
  /// Nothing, where the name is no loss's.
  static std::optional<LossTerm> read(Arguments& arguments, const ModelOutput& output);
  static Names known_names();

  bool is_crossentropy() const { return fused && fused != LossKind::mean_squared_error; }
  bool reads(const char* variable) const;
  /// Equal for terms that compute the same, however they were spelt.
  std::string meaning() const;

  /// Without `weight`.
  SumAndCount lower(const Comparison& comparison, bool with_sample_weights) const;
};

/// Of one sample, at least 1.
inline std::int64_t channels_of(const ModelOutput& output) {
  return output.shape.empty() ? 1 : output.shape.back();
}

/// What a loss that knows nothing about the targets assumes.
TargetNeeds usual_needs(const ModelOutput& output);

/// Refuses an argument `axis` that is not the output's last.
void require_last_axis(Arguments& arguments, const ModelOutput& output);

std::optional<int> read_ignored_class(Arguments& arguments);

}  // namespace trainer
