#pragma once

#include "base/config.h"
#include "train/callbacks.h"

namespace trainer {

/// `columns` are all the scores that a callback may follow.
CallbackSettings read_callbacks(const Config* list, const std::vector<ScoreColumn>& columns);

}  // namespace trainer
