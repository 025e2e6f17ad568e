#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "formats/placement.h"

using TIFF = struct tiff;

namespace trainer {

/// The tags that put a GeoTIFF on the map.
struct Georeference {
  /// Nothing for any other file.
  static std::optional<Georeference> of_file(const Path& path);

  /// Into the page that is being written, whose pixels lie at `placement` in this image.
  void write(TIFF* tiff, const Placement& placement) const;

  std::vector<double> pixel_scale, tie_points, matrix, parameters;
  std::vector<std::uint16_t> keys;
  std::string citations;
};

}  // namespace trainer
