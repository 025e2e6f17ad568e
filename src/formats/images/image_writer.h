#pragma once

#include "base/files.h"
#include "base/sample.h"
#include "formats/images/placement.h"
#include "formats/images/pose.h"

namespace trainer {

/// How an image or a mask is stored.
struct ImageForm {
  int bits = 8;   ///< 8 or 16 for unsigned whole numbers, which are rounded and clipped. Else 32.
  Path original;  ///< The image that it was made from, if that is a file.
  Placement placement;
};

/// NIfTI and GeoTIFF stay what they are, and a DICOM volume becomes NIfTI, in the same place in
/// space. Otherwise a flat image is a PNG where that can hold it, and all else a TIFF, with a page
/// for each slice.
const char* image_extension(const Shape& shape, const ImageForm& form);

/// The bytes of a .nii.gz file.
std::string encode_nifti(const Sample& volume, const Affine& grid);

/// Writes floats of shape ([depth,] height, width, channels) in that format.
void write_image(const Path& path, const Sample& image, const ImageForm& form);

}  // namespace trainer
