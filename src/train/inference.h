#pragma once

#include "report/scores.h"
#include "train/pass.h"
#include "train/totals.h"

namespace trainer {

/// This rank's totals over all of an evaluation pass. It talks to no other rank.
Totals run_evaluation(Pass& pass, const Job& job);

/// Scores that are NaN or infinite stop nothing, but must not pass in silence.
void note_if_not_finite(const Scores& scores, const Dataset& data, Log& log);

struct Evaluation {
  std::int64_t samples = 0;
  Scores scores;
};

// The two commands. All ranks call them together, and share the samples.
Evaluation evaluate(const Job& job, Session& session);
void predict(const Job& job, Session& session);

}  // namespace trainer
