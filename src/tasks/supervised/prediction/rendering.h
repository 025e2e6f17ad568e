#pragma once

// From an output with a value at each position to the pixels of its files.

#include "formats/images/placement.h"
#include "tasks/supervised/prediction/output.h"

namespace trainer {

/// One of the files that each sample gets.
struct Rendering {
  const PredictedOutput* output = nullptr;
  std::optional<std::int64_t> channel;  ///< Of overlapping masks, which have a file each.
  Path folder;                          ///< Below --out.
  /// For each class of a mask, the value or the colour that the training masks had for it.
  std::vector<std::vector<float>> palette;

  int bits() const;
  /// Of its pixels, for scores of this shape.
  Shape shape(Shape scores) const;
  /// A mask's classes, or an image in the units of its training targets.
  void paint(const Sample& scores, Sample& pixels) const;
};

/// `is_one_of_several` says that the model has other outputs with files.
std::vector<Rendering> renderings_of(const PredictedOutput& output, bool is_one_of_several);

/// Whether the output shows all of its image, and not only the centre.
bool covers_image(const ArrayDataset& data, const Shape& scores);

/// Brings the scores on the scratch to the size of their file. `image` is the one that they were
/// made from, as its column has read it.
Placement fit_to_image(Scratch& scratch, const Scratch& image, const ArrayDataset& data,
                       const PredictedOutput& output);

}  // namespace trainer
