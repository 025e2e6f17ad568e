#pragma once

// What the decoders in this folder share. The rest of the program uses formats/images/image.h.

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/images/image.h"
#include "formats/images/pose.h"

namespace trainer {

struct ImageFile {
  std::string_view bytes;
  const std::string& name;
  /// Set for a large NIfTI file, which is read piece by piece. `bytes` is then only its start.
  const File* streamed = nullptr;

  [[noreturn]] void refuse_damaged(std::string_view cause) const;
  [[noreturn]] void refuse_unsupported(std::string_view what) const;
  /// To be called before memory is taken for the image.
  void require_within_limit(const Shape& shape) const;
};

bool is_jpeg(std::string_view head);
bool is_png(std::string_view head);
bool is_tiff(std::string_view head);
bool is_gif(std::string_view head);
bool is_bmp(std::string_view head);
bool is_netpbm(std::string_view head);
bool is_nifti(std::string_view head);
bool is_dicom(std::string_view head);

ImageFacts decode_jpeg(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_png(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_tiff(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_gif(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_bmp(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_netpbm(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_nifti(const ImageFile& file, const ImageRequest& request, Sample& image);
ImageFacts decode_dicom(const ImageFile& file, const ImageRequest& request, Sample& image);

/// With the size as it is stored. The start of the file is enough.
Pose jpeg_pose(const ImageFile& file);
Pose png_pose(const ImageFile& file);
Pose dicom_pose(const ImageFile& file);

/// The orientation in a block of EXIF data, from 1 to 8. It is 1, upright, where there is none.
int exif_orientation(std::string_view exif);
/// Turns an image, or each page of a stack, as a viewer would show it.
void turn_upright(Sample& image, int orientation);

/// From grey or RGB, with or without alpha, to 1, 3 or 4 channels, as Pillow's `convert` does:
/// alpha is dropped, and grey is BT.601's luma. Any other count changes nothing. But a drawing that
/// is all in its alpha channel is laid on white, or on black if it is light.
void convert_channels(Sample& image, int channels);

/// From black to white.
Palette grey_palette(unsigned bits);

/// Value `index` of a row in which each has 1, 2, 4 or 8 bits, the first in the highest.
inline std::uint8_t packed_value(const void* row, std::int64_t index, unsigned bits) {
  const std::uint64_t bit = index * bits;
  const unsigned byte = static_cast<const std::uint8_t*>(row)[bit / 8];
  return (byte >> (8 - bits - bit % 8)) & ((1U << bits) - 1);
}

}  // namespace trainer
