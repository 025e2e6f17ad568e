#pragma once

// COCO's average precision, over objects of all sizes and up to 100 detections of each category in
// an image.

#include <vector>

#include "tasks/detection/object.h"

namespace trainer::detection {

/// Everything that the score needs to know of some images. Those of other images can be joined.
class Matches {
 public:
  enum class Kind { boxes, masks };
  /// How a detection fares at each threshold of overlap, a bit each. Floats, to travel as such.
  struct Outcome {
    float category, score, image;
    float hits, ignored;  ///< It has found an object, or else lies on a crowd.
  };
  struct Precision {
    double mean;     ///< Over the thresholds 0.5, 0.55 ... 0.95.
    double at_half;  ///< At the first of them.
  };

  Matches(Kind kind, std::int64_t categories) : objects(categories), kind_(kind) {}

  /// `found` is by falling score. Of equal scores, the image with the lower number comes first.
  void add(std::int64_t image, const Objects& truth, const Objects& found);
  /// The mean over the categories that have objects. NaN if none has.
  Precision precision() const;

  std::vector<double> objects;  ///< For each category, without crowds.
  std::vector<Outcome> outcomes;

 private:
  double overlap(const Object& found, const Object& truth) const;

  Kind kind_;
};

}  // namespace trainer::detection
