#pragma once

#include <memory>

#include "data/dataset.h"
#include "train/destination.h"
#include "train/job.h"

namespace trainer {

/// Takes the outputs for all samples of the data, in its order.
class PredictionWriter {
 public:
  /// The ending of --out chooses the kind. `shapes` are the outputs' for one sample, with free
  /// sizes where samples differ.
  static std::unique_ptr<PredictionWriter> create(const Job& job, const Dataset& data,
                                                  const std::vector<Shape>& shapes);

  virtual ~PredictionWriter() = default;
  /// For each output, floats with the samples along the first axis.
  virtual void append(const std::vector<Sample>& outputs) = 0;
  /// Completes "Wrote ...".
  virtual std::string finish() = 0;
};

/// What a writer needs to know of one output.
struct PredictedOutput {
  std::string name;
  Shape shape;
  Description description;
  bool gives_probabilities = false;

  /// The likeliest class in one row. A single unit says yes above 0.5, or above 0 as a logit.
  std::int64_t class_of(std::span<const float> row) const;
};
using PredictedOutputs = std::vector<PredictedOutput>;

std::unique_ptr<PredictionWriter> create_table_writer(const Job& job, const Dataset& data,
                                                      PredictedOutputs outputs);
std::unique_ptr<PredictionWriter> create_masks_writer(const Job& job, const Dataset& data,
                                                      PredictedOutputs outputs);

/// For the destination of predictions, of any task. `data_file` is the one chosen from --data.
Destination::Request prediction_request(const Job& job, const Path& data_file);
Destination::Request prediction_request(const Job& job, const Dataset& data);

}  // namespace trainer
