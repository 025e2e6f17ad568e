#include "formats/images/georeference.h"

#include <cmath>
#include <limits>

#include "base/text.h"
#include "formats/images/decoders.h"
#include "formats/images/tiff_file.h"

namespace trainer {
namespace {

constexpr std::uint32_t kPixelScaleTag = 33550, kTiePointsTag = 33922, kMatrixTag = 34264,
                        kGeoKeysTag = 34735, kGeoParametersTag = 34736, kCitationsTag = 34737,
                        kNoDataTag = 42113;

/// libtiff does not know these tags, and hands them over as lists with their lengths.
template <class Value>
std::vector<Value> unknown_tag(TIFF* tiff, std::uint32_t tag, TIFFDataType type) {
  const TIFFField* field = TIFFFindField(tiff, tag, type);
  std::uint32_t count = 0;
  const Value* values = nullptr;
  // Newer versions know GDAL's text, and hand it over without a length.
  if (field != nullptr && type == TIFF_ASCII && TIFFFieldPassCount(field) == 0 &&
      TIFFGetField(tiff, tag, &values) != 0) {
    while (values[count] != 0) ++count;
    return {values, values + count};
  }
  if (field == nullptr || TIFFFieldReadCount(field) != TIFF_VARIABLE2 ||
      TIFFGetField(tiff, tag, &count, &values) == 0) {
    return {};
  }
  return {values, values + count};
}

void set_unknown_tag(TIFF* tiff, std::uint32_t tag, TIFFDataType type, const auto& values) {
  if (values.empty()) return;
  static std::string name = "GeoTIFF";
  const TIFFFieldInfo field{tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1,
                            1,   name.data()};
  TIFFMergeFieldInfo(tiff, &field, 1);
  TIFFSetField(tiff, tag, static_cast<std::uint32_t>(values.size()), values.data());
}

/// Whether whole coordinates are the centres of pixels, and not their corners.
bool counts_from_centres(const std::vector<std::uint16_t>& keys) {
  constexpr std::uint16_t kRasterType = 1025, kPixelIsPoint = 2;
  for (std::size_t at = 4; at + 3 < keys.size(); at += 4) {
    if (keys[at] == kRasterType) return keys[at + 3] == kPixelIsPoint;
  }
  return false;
}

/// `axis` is 0 for x and 1 for y.
void resample_axis(Georeference& place, std::size_t axis, const AxisPlacement& along) {
  const double shift = along.first + (counts_from_centres(place.keys) ? 0 : (1 - along.step) / 2);
  if (axis < place.pixel_scale.size()) place.pixel_scale[axis] *= along.step;
  for (std::size_t at = axis; at < place.tie_points.size(); at += 6) {
    place.tie_points[at] = (place.tie_points[at] - shift) / along.step;
  }
  for (std::size_t row = 0; row + 3 < place.matrix.size(); row += 4) {
    place.matrix[row + 3] += place.matrix[row + axis] * shift;
    place.matrix[row + axis] *= along.step;
  }
}

}  // namespace

std::optional<Georeference> Georeference::of_file(const Path& path) {
  if (!std::filesystem::is_regular_file(path) || !is_tiff(File::open(path).head(4))) {
    return std::nullopt;
  }
  return of_page(TiffFile(File::open(path)));
}

std::optional<Georeference> Georeference::of_page(const TiffFile& file) {
  TIFF* tiff = file.get();
  if (tiff == nullptr) return std::nullopt;
  const std::vector<char> text = unknown_tag<char>(tiff, kCitationsTag, TIFF_ASCII);
  Georeference place{unknown_tag<double>(tiff, kPixelScaleTag, TIFF_DOUBLE),
                     unknown_tag<double>(tiff, kTiePointsTag, TIFF_DOUBLE),
                     unknown_tag<double>(tiff, kMatrixTag, TIFF_DOUBLE),
                     unknown_tag<double>(tiff, kGeoParametersTag, TIFF_DOUBLE),
                     unknown_tag<std::uint16_t>(tiff, kGeoKeysTag, TIFF_SHORT),
                     {text.begin(), text.end()}};
  // A picture that was turned upright no longer lies where its tags say.
  std::uint16_t orientation = ORIENTATION_TOPLEFT;
  TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
  const bool is_placed = !place.tie_points.empty() || !place.matrix.empty();
  return is_placed && orientation == ORIENTATION_TOPLEFT ? std::optional(place) : std::nullopt;
}

void Georeference::write(TIFF* tiff, const Placement& placement) const {
  Georeference place = *this;
  for (std::size_t axis = 0; axis < std::min<std::size_t>(placement.size(), 2); ++axis) {
    resample_axis(place, axis, placement[placement.size() - 1 - axis]);
  }
  set_unknown_tag(tiff, kPixelScaleTag, TIFF_DOUBLE, place.pixel_scale);
  set_unknown_tag(tiff, kTiePointsTag, TIFF_DOUBLE, place.tie_points);
  set_unknown_tag(tiff, kMatrixTag, TIFF_DOUBLE, place.matrix);
  set_unknown_tag(tiff, kGeoKeysTag, TIFF_SHORT, keys);
  set_unknown_tag(tiff, kGeoParametersTag, TIFF_DOUBLE, parameters);
  set_unknown_tag(tiff, kCitationsTag, TIFF_ASCII, citations);
}

std::optional<Affine> Georeference::grid() const {
  Affine affine{{{}, {}, {0, 0, 1, 0}}};
  if (matrix.size() == 16) {
    affine[0] = {matrix[1], matrix[0], 0, matrix[3]};
    affine[1] = {matrix[5], matrix[4], 0, matrix[7]};
  } else if (pixel_scale.size() >= 2 && tie_points.size() >= 6) {
    affine[0] = {0, pixel_scale[0], 0, tie_points[3] - tie_points[0] * pixel_scale[0]};
    affine[1] = {-pixel_scale[1], 0, 0, tie_points[4] + tie_points[1] * pixel_scale[1]};
  } else {
    return std::nullopt;
  }
  const double to_centre = counts_from_centres(keys) ? 0 : 0.5;
  for (auto& row : affine) row[3] += to_centre * (row[0] + row[1]);
  return affine;
}

std::optional<float> no_data_value(const TiffFile& tiff) {
  const std::vector<char> stored = unknown_tag<char>(tiff.get(), kNoDataTag, TIFF_ASCII);
  std::string text = lower_case({stored.data(), stored.size()});
  std::erase_if(text, [](char letter) { return letter == '\0' || letter == ' '; });
  const float endless = text.starts_with('-') ? -INFINITY : INFINITY;
  if (text.find("nan") != std::string::npos) return NAN;
  if (text.find("inf") != std::string::npos) return endless;
  const std::optional<double> value = parse_number(text);
  if (!value) return std::nullopt;
  if (std::abs(*value) < kNearlyLargestFloat) return static_cast<float>(*value);
  return std::copysign(std::numeric_limits<float>::max(), endless);
}

}  // namespace trainer
