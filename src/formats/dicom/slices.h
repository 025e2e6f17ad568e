#pragma once

// Where the slices of a DICOM volume lie. It knows nothing of the files' encoding.

#include "formats/images/pose.h"

namespace trainer {

/// What the header says of one frame. A list is empty where it says nothing.
struct DicomSlice {
  std::string name;  ///< For messages.
  std::size_t file = 0, frame = 0;
  std::string series;
  Shape shape;                      ///< (rows, columns, channels)
  std::vector<double> position;     ///< Of its first pixel, towards the left, the back and the top.
  std::vector<double> orientation;  ///< The directions of a row, and of a column.
  std::vector<double> pixel_size;   ///< Between rows, and between columns.
  std::vector<double> thickness, number;
  double slope = 1, intercept = 0;
  int signed_bits = 0;  ///< Of a stored value. Zero where it has no sign.
};

/// Sorts them by their positions, or else by their numbers, and returns the pose of the volume.
/// `name` is that of the folder or the file.
Pose stack_slices(std::vector<DicomSlice>& slices, const std::string& name);

}  // namespace trainer
