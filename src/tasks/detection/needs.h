#pragma once

#include "data/loader/batch_layout.h"
#include "data/transforms/transforms.h"
#include "tasks/detection/box.h"
#include "tasks/task.h"

namespace trainer::detection {

/// What the model and the settings ask of the data.
struct Needs {
  /// Refuses settings that cannot be applied to objects.
  explicit Needs(const TaskSpec& spec);

  /// The image, then `objects` and `masks` as the model's objective has them.
  BatchLayout fields(DataType pixels) const;
  /// The largest size of the same shape that fits the input.
  Size fitted(Size image) const;

  Size input;
  std::int64_t channels = 0;
  float rescale = 1;
  std::int64_t classes = 0;
  std::int64_t most_objects = 0;
  std::int64_t patch_side = 0;
  std::vector<Shape> outputs;  ///< `detections` and `masks`, of one sample.
  Transforms transforms;       ///< The job's, and then the model's, in the units of the files.
};

/// The numbers of one row of the target `objects`: a box, and its class from 1.
inline constexpr std::int64_t kObjectColumns = 5;
/// Those of the output `detections`: a box, a score, and its class from 1.
inline constexpr std::int64_t kDetectionColumns = 6;

}  // namespace trainer::detection
