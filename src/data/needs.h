#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "data/cache/sample_cache.h"
#include "data/scan_settings.h"
#include "data/targets.h"
#include "data/transforms/transforms.h"

namespace trainer {

/// What a model, its loss and the job's settings need from a source.
struct DataNeeds {
  struct Input {
    std::string name;
    Shape shape;                    ///< It may have free sizes.
    std::int64_t index_limit = 0;   ///< Of an Embedding's input, which is never scaled.
    bool is_scaled = false;         ///< By the model itself.
    Transforms layers;              ///< The model's Random* layers, in the units of this input.
    bool channels_first = false;    ///< In arrays. `shape` has them last.
    std::optional<float> padding;   ///< What the model masks, in the units that it is given.
    bool takes_raw_pixels = false;  ///< Its first layers are made for values of 0 to 255.
  };
  struct Output {
    enum class Activation { other, sigmoid, softmax };
    std::string name;
    Shape shape;
    Activation activation = Activation::other;
    Interval reach{-INFINITY, INFINITY};  ///< The values that it can have.
    std::optional<TargetRule> rule;       ///< Of the loss that it is or was trained with, if known.
    Description::Kind stated_kind = Description::Kind::unknown;  ///< By --output-kind.
    /// For a checkpoint that does not say what its outputs are: the target that training named.
    std::string trained_target;
    bool was_its_input = false;
    bool follows_skips =
        false;  ///< The model joins earlier features to later ones, as a U-Net does.
  };
  std::vector<Input> inputs;
  std::vector<TargetRule> targets;  ///< None for prediction.
  /// The shapes of all outputs, for these of the inputs. Needed only where a size is free.
  std::function<std::vector<Shape>(const std::vector<Shape>&)> output_shapes;
  bool has_spatial_output = false;
  std::vector<Output> outputs;  ///< If left empty, they are made from the targets.

  Names input_arrays, target_arrays, weight_arrays;  ///< As the user named them.
  float rescale = 1;
  std::optional<float> target_rescale;  ///< For images, in place of `rescale`.
  bool standardizes = false;
  std::optional<float> missing_value;
  ScanSettings scans;
  AugmentSetting augmentation;
  std::uint64_t seed = 0;
  bool skip_bad_samples = false;
  int threads = 1;
  bool insists_on_threads = false;  ///< Else data that is cheap to read gets one.
  CacheSettings cache;

  bool has_points() const {
    return std::ranges::any_of(outputs, [](const Output& output) {
      return Description{.kind = output.stated_kind}.is_points();
    });
  }
  /// Whether the model has a RandomCrop of its own.
  bool model_crops() const {
    return std::ranges::any_of(inputs, [](const Input& input) {
      return std::ranges::count(input.layers, Transform::Kind::shift, &Transform::kind) > 0;
    });
  }
};

}  // namespace trainer
