#pragma once

// Images and volumes: JPEG, PNG, TIFF, GIF, BMP, PGM/PPM, NIfTI and DICOM, each recognised by its
// content.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/sample.h"
#include "formats/page_use.h"

namespace trainer {

inline constexpr std::int64_t kMaxImageValues = std::int64_t{1} << 28;
inline constexpr std::int64_t kMaxVolumeValues = std::int64_t{1} << 30;
inline constexpr std::uint64_t kMaxImageFileBytes = std::uint64_t{1} << 32;

struct ImageRequest {
  Shape least_size;   ///< A JPEG may be decoded as small as this (height, width). Empty for all.
  int channels = 0;   ///< Grey and colour are converted to 1, 3 or 4 channels. Zero for the file's.
  bool mask = false;  ///< Gives a palette's indices and not its colours, and converts nothing.
  PageUse pages;
};

/// Red, green and blue for each index.
using Palette = std::vector<std::array<std::uint8_t, 3>>;

/// What a file says about its values.
struct ImageFacts {
  bool has_bands = false;  ///< Measurements of any number, and not grey or RGB with optional alpha.
  bool is_lossy = false;
  Palette palette;  ///< Of a mask whose values are indices, or greys of fewer than 8 bits.
};

/// Gives (height, width, channels), turned as the EXIF orientation says. A TIFF of several pages
/// gives (depth, height, width, channels) unless they are its channels, and NIfTI gives (x, y, z,
/// channels). Values of up to 8 bits become bytes, and all others floats of the same value. `name`
/// is for messages.
ImageFacts decode_image(std::string_view bytes, const std::string& name,
                        const ImageRequest& request, Sample& image);
/// A folder is a DICOM series.
ImageFacts read_image(const Path& path, const ImageRequest& request, Sample& image);

/// About what `read_image` holds of the file, beside the decoded values.
std::uint64_t bytes_held_to_decode(const File& file);

bool has_image_signature(const File& file);

/// In any letter case. Formats that cannot be decoded count too, so that none is passed over.
bool has_image_extension(std::string_view name);
/// "scan.nii.gz" gives "scan". Any other extension stays.
std::string without_image_extension(std::string_view name);

}  // namespace trainer
