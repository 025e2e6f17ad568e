#pragma once

// PyTorch keeps the softmax in the loss, so its models end without one.

#include "base/config.h"
#include "base/log.h"
#include "model/model.h"

namespace trainer {

/// If the model gives logits, each loss that takes probabilities and does not say otherwise gets
/// `from_logits: true`, with a note.
void fit_loss_to_logits(Config& settings, Log& log);

/// Refuses a cross-entropy on an output without an activation, unless it says `from_logits`.
void require_stated_logits(const Config& loss, const Model& model);

/// Whether any of its terms has `from_logits: true`.
bool takes_logits(const Config& loss);

}  // namespace trainer
