#pragma once

#include <array>
#include <map>
#include <optional>

#include "base/files.h"
#include "base/shape.h"
#include "base/text.h"
#include "data/description.h"
#include "data/loader/class_balance.h"
#include "data/scan_settings.h"
#include "data/sources/image_settings.h"
#include "data/sources/source.h"
#include "data/splits/selection.h"
#include "objective/objective.h"

namespace trainer {

struct DataSettings {
  Path path;
  Path validation;
  double validation_fraction = 0;
  SplitRule split = SplitRule::random;
  std::string split_by;
  Fold fold;
  std::uint64_t seed = 0;  ///< Of the split and the augmentation.
  Names inputs, targets, sample_weights;
  Names trained_inputs, trained_targets;  ///< A checkpoint's: the default, where a file has them.
  std::int64_t window = 0;
  std::int64_t horizon = 1;
  std::optional<double> missing_value;
  TableSettings table;
  bool skip_bad_samples = false;
  ImageSettings images;

  ScanSettings scans;
  std::int64_t repeat = 1;
  float rescale = 1;
  std::vector<float> mean,
      deviation;  ///< Stated for the first input. One, or one for each channel.
  std::optional<float> target_rescale;
  bool standardize = false;
  bool new_statistics = false;
  Config classes;  ///< --classes: names, or names by output.
  Config augment;
  Shape tile;
  Descriptions trained;  ///< For evaluate and predict: what the checkpoint's run has learnt.
  std::vector<TargetNeeds> trained_needs;       ///< For predict: its loss's, if the file tells.
  std::vector<Description::Kind> output_kinds;  ///< None, or one for each output.
  std::map<int, float> class_weights;
  std::map<std::string, float> named_class_weights;
  Balancing balancing = Balancing::none;

  Path cache_folder;
  std::optional<std::uint64_t> cache_bytes;
  bool fills_cache = true;  ///< With decoded samples. A plan leaves that to the run.
  std::optional<int> loader_threads;

  bool has_validation() const { return validation_fraction > 0 || !validation.empty(); }
};

/// The settings that a resumed run must keep, beside those that the data's fingerprint covers.
inline constexpr std::array kLastingDataKeys{"rescale",
                                             "standardize",
                                             "augment",
                                             "repeat",
                                             "validation-split",
                                             "split",
                                             "split-by",
                                             "window",
                                             "horizon",
                                             "missing-value",
                                             "sample-weights",
                                             "rescale-targets",
                                             "series",
                                             "time",
                                             "time-format",
                                             "one-hot",
                                             "categories",
                                             "labels",
                                             "alignment",
                                             "tiff-pages",
                                             "classes",
                                             "mean",
                                             "deviation",
                                             "fold",
                                             "clip",
                                             "standardize-each",
                                             "spacing",
                                             "sampling"};

}  // namespace trainer
