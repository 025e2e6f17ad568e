// BMP: a 14-byte file header, an information header, a palette or bit masks, and then rows that
// are padded to four bytes and usually run from the bottom up. All of it is little-endian.

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdlib>

#include "formats/byte_order.h"
#include "formats/images/decoders.h"

namespace trainer {
namespace {

constexpr std::size_t kFileHeaderBytes = 14;
constexpr std::uint32_t kOs2HeaderBytes = 12;
constexpr std::uint32_t kUncompressed = 0, kBitMasks = 3;

struct Header {
  explicit Header(const Fields& fields)
      : pixels_at(fields.at<std::uint32_t>(10)), length(fields.at<std::uint32_t>(14)) {
    const bool os2 = length == kOs2HeaderBytes;
    width = os2 ? fields.at<std::uint16_t>(18) : fields.at<std::int32_t>(18);
    height = os2 ? fields.at<std::uint16_t>(20) : fields.at<std::int32_t>(22);
    bits = fields.at<std::uint16_t>(os2 ? 24 : 28);
    compression = os2 ? kUncompressed : fields.at<std::uint32_t>(30);
  }

  std::size_t pixels_at, length;
  std::int64_t width, height;  ///< A negative height puts the top row first.
  unsigned bits, compression;
};

/// Red, green, blue and alpha.
std::array<std::uint32_t, 4> bit_masks(const Fields& fields, const Header& header) {
  if (header.compression == kBitMasks) {
    return {fields.at<std::uint32_t>(54), fields.at<std::uint32_t>(58),
            fields.at<std::uint32_t>(62), header.length >= 56 ? fields.at<std::uint32_t>(66) : 0};
  }
  if (header.bits == 16) return {0x7c00, 0x03e0, 0x001f, 0};
  return {0xff0000, 0x00ff00, 0x0000ff, 0};
}

std::uint8_t masked(std::uint32_t pixel, std::uint32_t mask) {
  return mask == 0 ? 0 : std::uint64_t{pixel & mask} * 255 / mask;
}

std::uint32_t palette_entry(const Fields& fields, const Header& header, std::size_t index) {
  const std::size_t entry_bytes = header.length == kOs2HeaderBytes ? 3 : 4;
  return fields.at<std::uint32_t>(kFileHeaderBytes + header.length + entry_bytes * index);
}

Palette bmp_palette(const Fields& fields, const Header& header) {
  Palette colours(1U << header.bits);
  for (std::size_t i = 0; i < colours.size(); ++i) {
    const std::uint32_t entry = palette_entry(fields, header, i);
    colours[i] = {masked(entry, 0xff0000), masked(entry, 0x00ff00), masked(entry, 0x0000ff)};
  }
  return colours;
}

/// A pixel's bits, or its palette entry's.
std::uint32_t colour_at(const Fields& fields, const Header& header, const char* row,
                        std::int64_t x) {
  if (header.bits <= 8) return palette_entry(fields, header, packed_value(row, x, header.bits));
  std::uint32_t pixel = 0;
  for (unsigned i = 0; i < header.bits / 8; ++i) {
    pixel |= std::uint32_t{packed_value(row, x * (header.bits / 8) + i, 8)} << (8 * i);
  }
  return pixel;
}

}  // namespace

bool is_bmp(std::string_view head) {
  const auto length = Fields{head}.at<std::uint32_t>(kFileHeaderBytes);
  return head.starts_with("BM") && (length == kOs2HeaderBytes || (length >= 40 && length <= 124));
}

ImageFacts decode_bmp(const ImageFile& file, const ImageRequest& request, Sample& image) {
  const Fields fields{file.bytes};
  const Header header(fields);
  if (header.compression != kUncompressed && header.compression != kBitMasks) {
    file.refuse_unsupported("BMP compression");
  }
  if (header.bits != 24 && (!std::has_single_bit(header.bits) || header.bits > 32)) {
    file.refuse_damaged(fmt::format("it claims {} bits a pixel", header.bits));
  }
  const std::array<std::uint32_t, 4> masks = bit_masks(fields, header);
  const bool indices = request.mask && header.bits <= 8;
  const std::int64_t height = std::abs(header.height), colours = masks[3] == 0 ? 3 : 4;
  const Shape shape{height, header.width, indices ? 1 : colours};
  file.require_within_limit(shape);
  const std::size_t row_bytes = (header.width * header.bits + 31) / 32 * 4;
  if (file.bytes.size() < header.pixels_at + row_bytes * height) {
    file.refuse_damaged("it is cut short");
  }

  std::uint8_t* to = image.make_bytes(shape).data();
  for (std::int64_t y = 0; y < height; ++y) {
    const std::int64_t stored_y = header.height < 0 ? y : height - 1 - y;
    const char* row = &file.bytes[header.pixels_at + row_bytes * stored_y];
    for (std::int64_t x = 0; x < header.width; ++x) {
      if (indices) {
        *to++ = packed_value(row, x, header.bits);
        continue;
      }
      const std::uint32_t pixel = colour_at(fields, header, row, x);
      for (std::int64_t i = 0; i < colours; ++i) *to++ = masked(pixel, masks[i]);
    }
  }
  return {.palette = indices ? bmp_palette(fields, header) : Palette{}};
}

}  // namespace trainer
