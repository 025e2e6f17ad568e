#pragma once

#include "report/scores.h"
#include "train/pass.h"

namespace trainer {

struct Evaluation {
  std::int64_t samples = 0;
  Scores scores;
};

// The two commands. All ranks call them together, and share the samples.
Evaluation evaluate(const Job& job, Session& session);
void predict(const Job& job, Session& session);

}  // namespace trainer
