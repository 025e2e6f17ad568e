#pragma once

#include "tasks/inference.h"

namespace trainer {

/// Samples that a generator draws, without any data.
struct SampleRequest {
  std::int64_t count = 0;
  ModelOutput output;
  std::optional<Description> imitated;  ///< Pictures are brought back to the values of that data.
};

/// Into a folder of pictures, or into an array. All ranks call it together.
void write_samples(const TrainedModel& model, const SampleRequest& sampling,
                   const OutputSettings& out, Session& session);

}  // namespace trainer
