#pragma once

// Running a trained model over data. All ranks call these together, and share the samples.

#include "checkpoint/destination.h"
#include "interop/first_weights.h"
#include "step/spec.h"
#include "train/task_data.h"

namespace trainer {

struct TrainedModel {
  StepSpec spec;
  FirstWeights weights;
};

/// Where a command writes, and what it may replace there.
struct OutputSettings {
  Path path;
  bool overwrite = false;
  std::vector<Path> input_files;  ///< All files and folders that the settings name for reading.

  /// `data_file` is the one that was chosen from --data, if any.
  Destination::Request request(Destination::Kind kind, const Path& data_file = {}) const;
};

struct Evaluation {
  std::int64_t samples = 0;
  Scores scores;
};

Evaluation evaluate(const TrainedModel& model, const TaskData& data, Session& session);

/// On rank 0, `take` gets batch after batch in the order of the data: for each output, floats with
/// the samples along the first axis. `outputs` are their shapes for one sample. `path` is the
/// data's.
void predict_batches(const TrainedModel& model, const Dataset& data, const Path& path,
                     const std::vector<Shape>& outputs, Session& session,
                     const std::function<void(std::vector<Sample>&)>& take);

}  // namespace trainer
