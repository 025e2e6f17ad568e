#pragma once

#include "data/dataset.h"
#include "report/scores.h"
#include "train/pass.h"

namespace trainer {

struct Evaluation {
  std::int64_t samples = 0;
  Scores scores;
};

// The command. All ranks call it together, and share the samples.
Evaluation evaluate(const Job& job, Session& session);

}  // namespace trainer
