#pragma once

#include <memory>

#include "tasks/supervised/prediction/output.h"

namespace trainer {

/// One form of --out. It meets each of the source's samples once, in their order.
class SampleWriter {
 public:
  virtual ~SampleWriter() = default;
  /// For each of the model's outputs, floats with the samples from `first` on along the first axis.
  virtual void write(std::int64_t first, const std::vector<Sample>& outputs) = 0;
  /// For a sample that has no prediction.
  virtual void skip(std::int64_t index) = 0;
  /// Completes "Wrote ...".
  virtual std::string finish() = 0;
};

std::unique_ptr<SampleWriter> create_arrays_writer(const OutputSettings& out,
                                                   const ArrayDataset& data,
                                                   const PredictedOutputs& outputs);
std::unique_ptr<SampleWriter> create_table_writer(const OutputSettings& out,
                                                  const ArrayDataset& data,
                                                  const PredictedOutputs& outputs,
                                                  const Path& path);
std::unique_ptr<SampleWriter> create_folder_writer(const OutputSettings& out,
                                                   const ArrayDataset& data,
                                                   const PredictedOutputs& outputs);

/// Takes the outputs for the samples that were read, and keeps the places of those that were not.
class PredictionWriter {
 public:
  /// The ending of --out chooses the form.
  PredictionWriter(const OutputSettings& out, const ArrayDataset& data,
                   const PredictedOutputs& outputs);

  /// For each output, floats with the next samples along the first axis.
  void append(const std::vector<Sample>& outputs);
  /// Completes "Wrote ...".
  std::string finish();

 private:
  void skip_to(std::int64_t index);

  const ArrayDataset& data_;
  std::unique_ptr<SampleWriter> writer_;
  std::int64_t taken_ = 0;       ///< Of the selection.
  std::int64_t next_index_ = 0;  ///< In the source.
};

/// It protects the files that the data was read from.
Destination::Request prediction_request(const OutputSettings& out, const ArrayDataset& data);

}  // namespace trainer
