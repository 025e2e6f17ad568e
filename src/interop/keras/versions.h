#pragma once

// Where the versions of Keras compute different things from the same file. versions.cpp has the
// table, and docs/keras.md explains it.

#include <string>
#include <vector>

#include "interop/keras/origin.h"
#include "model/description.h"

namespace trainer::keras {

/// Something that only some versions do.
enum class Behaviour {
  layer_argument,  ///< Any of those that `set_formulas` writes into the model.
  gentle_hard_sigmoid,
  loss_counts_masked_steps,
  tversky_swaps_its_weights,
  accuracy_follows_the_loss,
  clipnorm_is_global,
  // In these, Keras does not do what the model says, and trainer does.
  overrules_training_argument,
  initial_state_hides_mask,
  takes_logits_of_any_activation,
  restarts_moving_statistics,
};

bool has(const Version& version, Behaviour behaviour);

/// A layer whose formula differs among the versions that may have saved the file.
struct OpenFormula {
  std::string layer;
  bool changes_predictions;
};

/// Gives a model's layers the arguments with which they compute what they do in that version.
std::vector<OpenFormula> set_formulas(ModelDescription& model, const Version& version);

/// Whether `set_formulas` may write it. Such an argument is trainer's own, and unknown to Keras.
bool is_formula_argument(const std::string& key);
/// Those among them that say what becomes of a mask.
bool is_mask_argument(const std::string& key);

/// The value that a layer of that type has in that version. Empty for trainer's default.
std::string formula_argument(const std::string& type, const std::string& key,
                             const Version& version);

/// Whether any layer makes a mask.
bool has_masks(const ModelDescription& model);
bool has_masks(const Config& saved_model);

}  // namespace trainer::keras
