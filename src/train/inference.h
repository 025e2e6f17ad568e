#pragma once

// Running a trained model over data. All ranks call these together, and share the samples.

#include "base/scores.h"
#include "runtime/runner.h"

namespace trainer {

struct Evaluation {
  std::int64_t samples = 0;
  Scores scores;
};

Evaluation evaluate(const Job& job, Session& session);

/// On rank 0, `take` gets batch after batch in the order of the data: for each output, floats with
/// the samples along the first axis. `outputs` are their shapes for one sample.
void predict_batches(const Job& job, Session& session, const Dataset& data,
                     const std::vector<Shape>& outputs,
                     const std::function<void(std::vector<Sample>&)>& take);

}  // namespace trainer
