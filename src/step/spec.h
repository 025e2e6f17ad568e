#pragma once

// A training step as a value: which parameters there are, and which losses update them.

#include <algorithm>
#include <map>
#include <vector>

#include "data/loader/batch_layout.h"
#include "model/model.h"
#include "objective/objective.h"
#include "step/memory_settings.h"
#include "step/optimizer.h"

namespace trainer {

/// Variables with a learning rate and a weight decay of their own, as in one of PyTorch's groups.
struct Subgroup {
  std::map<std::size_t, float> weight_decays;  ///< By the variable's position in the model.
  float rate_factor = 1;
};

/// Trainable variables that one optimizer updates. No variable of another group lies between two of
/// them, unless it is also one of them.
struct ParameterGroup {
  std::vector<std::size_t> variables;  ///< Their positions in the model, in rising order.
  Optimizer optimizer;
  std::vector<Subgroup> subgroups;  ///< None, or else they cover the variables.

  bool holds(std::size_t variable) const { return std::ranges::binary_search(variables, variable); }

  static ParameterGroup all_of(const Model& model, Optimizer optimizer = {}) {
    ParameterGroup group{.optimizer = std::move(optimizer)};
    for (std::size_t v = 0; v < model.variables().size(); ++v) {
      if (model.variables()[v].role == Variable::Role::trainable) group.variables.push_back(v);
    }
    return group;
  }
};

/// One forward pass, one backward pass, and the update of one group.
struct Phase {
  Objective objective;
  std::size_t group = 0;
  std::int64_t repeats = 1;
};

/// The phases run in turn on the same batch, and each sees the updates of those before it.
/// Ordinary training has one group and one phase. Prediction needs no phase.
struct StepSpec {
  Model model;
  std::vector<ParameterGroup> groups;
  std::vector<Phase> phases;
  std::int64_t batch_size = 1;  ///< Of all ranks together.
  MemorySettings memory;
  bool evaluates_on_host = false;  ///< The task computes scores from every output of every sample.
  DataType gradient_type = DataType::f32;  ///< Between ranks.

  /// What an evaluation measures. All phases have the same totals, and each fills in its own.
  const Objective& objective() const { return phases.at(0).objective; }

  /// Whether batches like this have scores. Those of tiles and of a prediction have none.
  bool scores(const BatchLayout& batch) const {
    return !batch.targets.empty() || (model.has_phases() && !phases.empty());
  }

  /// Whether a loss or a metric needs the whole batch at once.
  bool couples_samples() const {
    return std::ranges::any_of(
        phases, [](const Phase& phase) { return phase.objective.couples_samples(); });
  }
};

}  // namespace trainer
