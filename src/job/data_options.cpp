#include <array>

#include "job/options.h"

namespace trainer {

std::span<const Option> data_options() {
  using enum Option::Kind;
  constexpr unsigned kReads = kJobs | command_pack;
  constexpr unsigned kLabelled = kMeasures | command_pack;
  static constexpr auto kOptions = std::to_array<Option>({
      {"Data", "data", path, "D", kReads, "A file or a folder: arrays, images, volumes or tables"},
      {"Data", "inputs", text, "A[,B]", kReads,
       "An array, folder, column or pattern such as 'img/{id}.png' for each input"},
      {"Data", "targets", text, "A[,B]", kLabelled, "As --inputs, for each output (default: y)"},
      {"Data", "sample-weights", text, "A[,B]", kLabelled, "As --inputs, for the sample weights"},
      {"Data", "labels", yaml, "MAP", kLabelled,
       "Each class's value or colour in the masks: '{0: background, 128: liver, 255: ignore}'"},
      {"Data", "alignment", text, "shown|stored", kReads,
       "How to align a sample's files if their orientation tags or grids differ"},
      {"Data", "tiff-pages", text, "depth|channels", kReads,
       "What the pages of a TIFF file are, if that is ambiguous"},
      {"Data", "classes", yaml, "A,B,C", kJobs,
       "The classes in the order of the model's units (default: the checkpoint's, or sorted)"},
      {"Data", "window", text, "N", kReads, "Cut a table into sliding windows of N rows"},
      {"Data", "horizon", text, "H", kReads,
       "Forecast the H rows after each window (default: 1). With 0, the target is its last row"},
      {"Data", "series", text, "A[,B]", kReads,
       "The column that says which series a row belongs to, or none"},
      {"Data", "time", text, "A[,B]", kReads,
       "The column with each row's time, or none (default: a detected date column)"},
      {"Data", "time-format", text, "F", kReads, "For ambiguous dates, such as %d/%m/%Y"},
      {"Data", "one-hot", text, "A[,B]", kReads,
       "Categorical input columns to encode as one-hot vectors"},
      {"Data", "categories", text, "A[,B]", kReads,
       "Input columns that hold categories, though they look like numbers"},
      {"Data", "missing-value", text, "V", kReads,
       "A number, or nan, that stands for a missing value"},
      {"Data", "output-kind", text, "K[,L]", kJobs,
       "What each output is, if that is ambiguous: values, image, mask, points, ..."},
      {"Data", "skip-bad-samples", on_off, "", kReads,
       "Find unreadable samples before the start, and leave them out"},
      {"Data", "rescale", text, "F", kJobs, "Multiply the inputs by F, such as 1/255"},
      {"Data", "rescale-targets", text, "F", kJobs,
       "Multiply targets that are images (default: as --rescale)"},
      {"Data", "standardize", on_off, "", kTrain,
       "Scale inputs and regression targets to mean 0 and standard deviation 1"},
      {"Data", "new-statistics", on_off, "", kTrain,
       "Measure the statistics for --standardize again, instead of keeping the model's"},
      {"Data", "augment", yaml, "T", kTrain,
       "Keras augmentation layers: '[RandomFlip, {RandomRotation: {factor: 0.1}}]'"},
      {"Data", "repeat", text, "N", kMeasures,
       "Use each sample N times in an epoch, with new random crops or pairs"},
      {"Data", "tile", text, "[D,]H,W", command_predict | command_evaluate,
       "Run on overlapping tiles (default: the training crop)"},
      {"Data", "validation", path, "D", kTrain, "Data to validate on after each epoch"},
      {"Data", "validation-split", text, "F", kTrain,
       "Hold out this fraction of --data for validation, such as 0.1"},
      {"Data", "split", text, "random|last", kTrain,
       "Which samples are held out (default: random; last for windows)"},
      {"Data", "split-by", text, "NAME", kTrain | command_pack,
       "Split by group, such as the patient: a column, an array or a pattern's field"},
      {"Data", "cache-dir", path, "DIR", kReads,
       "Where to cache decoded samples (default: the node's temporary folder)"},
      {"Data", "cache-size", text, "SIZE", kReads,
       "The cache's limit, such as 20GiB, or 0 for none (default: a quarter of the free space)"},
      {"Data", "loader-threads", text, "N", kReads,
       "Data loader threads per rank (default: cores / ranks, up to 16)"},
  });
  return kOptions;
}

}  // namespace trainer
