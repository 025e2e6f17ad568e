#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/config.h"
#include "graph/operations/loss.h"
#include "model/model.h"

namespace trainer {

/// The loss and the metrics, with Keras's names and formulas.
struct Objective {
  std::string loss_name;
  LossKind loss = LossKind::mean_squared_error;
  bool from_logits = false;
  std::optional<int> ignored_class;
  Names metrics;  ///< As the user spelt them, which is how results name them.

  static Objective parse(const Config& loss, const Config* metrics);

  bool is_crossentropy() const { return loss != LossKind::mean_squared_error; }

  /// Refuses a model that this loss could not train.
  void check(const Model& model) const;

  SumAndCount lower_loss(Graph& graph, TensorId outputs, const Targets& targets) const;
  std::vector<SumAndCount> lower_metrics(Graph& graph, TensorId outputs,
                                         const Targets& targets) const;
};

/// The sum of all variables' penalties, or null where none has a regularizer.
TensorId lower_penalties(Graph& graph, const Lowered& lowered);

}  // namespace trainer
