#include <array>

#include "cli/options.h"

namespace trainer {

std::span<const Option> data_options() {
  using enum Option::Kind;
  static constexpr auto kOptions = std::to_array<Option>({
      {"Data", "data", path, "D", kJobs, "An HDF5 file, an IDX file, or a folder like MNIST's"},
      {"Data", "inputs", text, "A[,B]", kJobs,
       "The array for each of the model's inputs (default: x)"},
      {"Data", "targets", text, "A", kMeasures, "The array of targets (default: y)"},
      {"Data", "rescale", text, "F", kJobs, "Multiply the inputs, say by 1/255"},
      {"Data", "validation", path, "D", kTrain, "Data to validate on after each epoch"},
      {"Data", "validation-split", text, "F", kTrain,
       "Or hold out this share of the data, say 0.1"},
      {"Data", "split", text, "random|last", kTrain,
       "Which samples are held out (default: random)"},
      {"Data", "cache-dir", path, "DIR", kJobs,
       "For inflated .gz files (default: the temporary folder)"},
  });
  return kOptions;
}

}  // namespace trainer
