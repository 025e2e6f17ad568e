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
      {"Data", "targets", text, "A[,B]", kLabelled, "The same for each output (default: y)"},
      {"Data", "sample-weights", text, "A[,B]", kLabelled, "The same, to weigh each sample's loss"},
      {"Data", "labels", yaml, "MAP", kLabelled,
       "Each class's value or colour in the masks: '{0: background, 128: liver, 255: ignore}'"},
      {"Data", "alignment", text, "shown|stored", kReads,
       "How a sample's files match, where their orientation tags or grids differ"},
      {"Data", "tiff-pages", text, "depth|channels", kReads,
       "What the pages of a TIFF file are, where that is unclear"},
      {"Data", "classes", yaml, "A,B,C", kJobs,
       "The classes in the order of the model's units (default: the checkpoint's, or sorted)"},
      {"Data", "window", text, "N", kReads, "Take sequences of N rows from a table"},
      {"Data", "horizon", text, "H", kReads,
       "Their targets are the next H rows (default: 1), or 0 for their own last row"},
      {"Data", "series", text, "A[,B]", kReads,
       "The column that says which series a row belongs to, or none"},
      {"Data", "time", text, "A[,B]", kReads,
       "The column that says when a row is, or none (default: an evident date)"},
      {"Data", "time-format", text, "F", kReads, "Such as %d/%m/%Y, where the dates leave it open"},
      {"Data", "one-hot", text, "A[,B]", kReads,
       "Input columns that become a 0 or 1 for each of their categories"},
      {"Data", "categories", text, "A[,B]", kReads,
       "Input columns that hold categories, though they look like numbers"},
      {"Data", "missing-value", text, "V", kReads,
       "A number, or nan, that stands for a missing value"},
      {"Data", "output-kind", text, "K[,L]", kJobs,
       "What each output is, where that is unclear: values, image, mask, points, ..."},
      {"Data", "skip-bad-samples", on_off, "", kReads,
       "Find them before the start, and leave them out"},
      {"Data", "rescale", text, "F", kJobs, "Multiply the inputs, say by 1/255"},
      {"Data", "rescale-targets", text, "F", kJobs,
       "Multiply targets that are images (default: as --rescale)"},
      {"Data", "standardize", on_off, "", kTrain,
       "Mean 0 and deviation 1, for inputs and regression targets"},
      {"Data", "new-statistics", on_off, "", kTrain,
       "Measure them on this data, although the weights were trained with others"},
      {"Data", "augment", yaml, "T", kTrain,
       "Keras's layers: '[RandomFlip, {RandomRotation: {factor: 0.1}}]'"},
      {"Data", "repeat", text, "N", kMeasures,
       "Take each sample N times an epoch, with new crops; draw N times the pairs"},
      {"Data", "tile", text, "[D,]H,W", command_predict | command_evaluate,
       "Run on overlapping tiles (default: the training crop)"},
      {"Data", "validation", path, "D", kTrain, "Data to validate on after each epoch"},
      {"Data", "validation-split", text, "F", kTrain,
       "Or hold out this share of the data, say 0.1"},
      {"Data", "split", text, "random|last", kTrain,
       "Which samples are held out (default: random; last for windows)"},
      {"Data", "split-by", text, "NAME", kTrain | command_pack,
       "Keep each patient or file on one side: a column, an array or a pattern's field"},
      {"Data", "cache-dir", path, "DIR", kReads,
       "For decoded samples (default: the node's temporary folder)"},
      {"Data", "cache-size", text, "SIZE", kReads,
       "Such as 20GiB; 0 for none (default: a quarter of the free space)"},
      {"Data", "loader-threads", text, "N", kReads,
       "For each rank (default: its share of the cores, up to 16)"},
  });
  return kOptions;
}

}  // namespace trainer
