#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "formats/images/placement.h"
#include "formats/images/pose.h"

using TIFF = struct tiff;

namespace trainer {

class TiffFile;

/// The tags that put a GeoTIFF on the map.
struct Georeference {
  /// Nothing for any other file.
  static std::optional<Georeference> of_file(const Path& path);
  static std::optional<Georeference> of_page(const TiffFile& file);

  /// From a pixel's row and column to its centre on the map. Nothing for loose control points.
  std::optional<Affine> grid() const;

  /// Into the page that is being written, whose pixels lie at `placement` in this image.
  void write(TIFF* tiff, const Placement& placement) const;

  std::vector<double> pixel_scale, tie_points, matrix, parameters;
  std::vector<std::uint16_t> keys;
  std::string citations;
};

/// The largest float is spelt with any number of digits, and the largest double is no float at all.
/// As a no-data value, whatever lies beyond this counts as the largest float.
inline constexpr float kNearlyLargestFloat = 3.4e38F;

/// GDAL_NODATA, as a float.
std::optional<float> no_data_value(const TiffFile& tiff);

}  // namespace trainer
