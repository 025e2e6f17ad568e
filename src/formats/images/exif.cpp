
#include "formats/axes.h"
#include "formats/byte_order.h"
#include "formats/images/decoders.h"

namespace trainer {

// EXIF is laid out as a TIFF file: a byte order, and the offset of a list of 12-byte tags.
int exif_orientation(std::string_view exif) {
  constexpr std::uint16_t kOrientationTag = 0x0112;
  const Fields fields{exif, exif.starts_with("MM") ? std::endian::big : std::endian::little};
  const std::size_t list = fields.at<std::uint32_t>(4);
  for (std::size_t i = 0; i < fields.at<std::uint16_t>(list); ++i) {
    const std::size_t tag = list + 2 + 12 * i;
    if (fields.at<std::uint16_t>(tag) != kOrientationTag) continue;
    const int orientation = fields.at<std::uint16_t>(tag + 8);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
  }
  return 1;
}

void turn_upright(Sample& image, int orientation) {
  if (orientation == 1) return;
  const std::size_t first = image.shape().size() - 3;
  const AxisOrigin rows{
      first, orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7};
  const AxisOrigin columns{first + 1, orientation == 2 || orientation == 3 || orientation >= 7};
  AxisOrder order(first);
  order.push_back(swaps_height_and_width(orientation) ? columns : rows);
  order.push_back(swaps_height_and_width(orientation) ? rows : columns);
  reorder_axes(image, order);
}

}  // namespace trainer
