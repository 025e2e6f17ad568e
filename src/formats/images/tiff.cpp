#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "formats/images/decoders.h"
#include "formats/images/georeference.h"
#include "formats/images/tiff_axes.h"
#include "formats/images/tiff_file.h"
#include "formats/number_format.h"

namespace trainer {
namespace {

/// What all pages of a stack must share.
struct Layout {
  std::int64_t height, width, samples;
  unsigned bits, number_kind, photometric;

  bool operator==(const Layout&) const = default;

  bool is_grey() const { return photometric <= PHOTOMETRIC_MINISBLACK; }
  bool has_palette() const { return photometric == PHOTOMETRIC_PALETTE; }
  /// Others, such as YCbCr and CMYK, go through the library's conversion to 8-bit RGB.
  bool is_plain() const { return photometric <= PHOTOMETRIC_PALETTE; }

  NumberFormat format() const {
    using Kind = NumberFormat::Kind;
    const Kind integer =
        number_kind == SAMPLEFORMAT_INT ? Kind::signed_integer : Kind::unsigned_integer;
    return {number_kind == SAMPLEFORMAT_IEEEFP ? Kind::floating : integer, std::max(bits / 8, 1U),
            std::endian::native == std::endian::big};
  }
};

/// A tile, or a strip of whole rows.
struct Block {
  std::int64_t top, left, plane;
};

class TiffDecoder {
 public:
  TiffDecoder(const ImageFile& file, bool mask) : file_(file), tiff_(file.bytes), mask_(mask) {
    require(tiff_.get() != nullptr);
    layout_ = current_layout();
    const bool integers = layout_.number_kind != SAMPLEFORMAT_IEEEFP;
    if (!std::has_single_bit(layout_.bits) || layout_.bits > 64 ||
        layout_.number_kind > SAMPLEFORMAT_VOID || (layout_.bits < 16 && !integers) ||
        (layout_.bits < 8 && !layout_.format().is_byte())) {
      file.refuse_unsupported(fmt::format("{}-bit numbers of an unusual kind", layout_.bits));
    }
    if (layout_.has_palette() && (!layout_.format().is_byte() || layout_.samples != 1)) {
      file.refuse_unsupported("an unusual palette");
    }
  }

  ImageFacts decode(const ImageRequest& request, Sample& image) {
    const std::optional<float> missing = no_data_value(tiff_);
    const std::string description = tiff_.tag<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
    const bool planar = is_planar();
    const int orientation = tiff_.tag<std::uint16_t>(TIFFTAG_ORIENTATION);
    ImageFacts facts{has_bands(), is_lossy(), mask_ ? mask_palette() : Palette{}};
    const bool to_rgb = !layout_.is_plain() || (layout_.has_palette() && !mask_);
    Shape shape{layout_.height, layout_.width, to_rgb ? 3 : layout_.samples};
    file_.require_within_limit(shape);
    const std::int64_t page_size = element_count(shape);
    const std::int64_t pages = count_pages();
    file_.require_within_limit(pages > 1 ? with_batch(pages, shape) : shape);
    const std::uint64_t page_bytes =
        layout_.height * layout_.width * layout_.samples * layout_.bits / 8;
    const TiffAxes axes =
        stated_axes({pages, shape[0], shape[1], shape[2], page_bytes, planar, description}, file_);
    shape = with_batch(pages, shape);

    const bool bytes = to_rgb || layout_.format().is_byte();
    bytes ? void(image.make_bytes(shape)) : void(image.make_floats(shape));
    require(TIFFSetDirectory(tiff_.get(), 0) != 0);
    for (std::int64_t page = 0; page < pages; ++page) {
      require(page == 0 || next_page());
      if (bytes) {
        read_bytes(image.values<std::uint8_t>().subspan(page * page_size, page_size));
      } else {
        read_floats(image.values<float>().subspan(page * page_size, page_size));
      }
    }
    if (missing && !to_rgb) declare_missing(*missing, image);
    place_axes(axes, request, file_, image);
    facts.has_bands |= image.shape().back() != shape.back();
    turn_upright(image, std::clamp(orientation, 1, 8));
    return facts;
  }

 private:
  void require(bool success) const {
    if (success) return;
    file_.refuse_damaged(last_tiff_error().empty() ? "it is cut short" : last_tiff_error());
  }

  Layout current_layout() const {
    return {tiff_.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
            tiff_.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH),
            tiff_.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL),
            tiff_.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE),
            tiff_.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT),
            tiff_.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)};
  }

  static void declare_missing(float missing, Sample& image) {
    image.missing = missing;
    if (image.holds_bytes() || !(std::abs(missing) >= kNearlyLargestFloat)) return;
    const float sign = std::copysign(1.0F, missing);
    for (float& value : image.values<float>()) {
      if (value * sign >= kNearlyLargestFloat) value = missing;
    }
  }

  bool is_planar() const {
    return tiff_.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  }

  bool is_lossy() const {
    const auto compression = tiff_.tag<std::uint16_t>(TIFFTAG_COMPRESSION);
    return compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
  }

  Palette palette() const {
    std::array<const std::uint16_t*, 3> map{};
    require(TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]) != 0);
    Palette colours(1U << layout_.bits);
    for (std::size_t index = 0; index < colours.size(); ++index) {
      for (std::size_t i = 0; i < 3; ++i) colours[index][i] = map[i][index] >> 8U;
    }
    return colours;
  }

  Palette mask_palette() const {
    if (layout_.has_palette()) return palette();
    return layout_.bits < 8 && layout_.is_grey() ? grey_palette(layout_.bits) : Palette{};
  }

  bool has_bands() const {
    if (!layout_.is_plain()) return false;
    std::uint16_t count = 0;
    const std::uint16_t* extras = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &extras);
    const int alpha = count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED ? 1 : 0;
    const int colours = layout_.photometric == PHOTOMETRIC_RGB ? 3 : 1;
    return layout_.samples != colours + alpha;
  }

  /// Passes over thumbnails and the coarser levels of a pyramid.
  bool next_page() {
    while (TIFFLastDirectory(tiff_.get()) == 0) {
      require(TIFFReadDirectory(tiff_.get()) != 0);
      const auto kind = tiff_.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE);
      if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) return true;
    }
    return false;
  }

  std::int64_t count_pages() {
    std::int64_t pages = 1;
    for (; next_page(); ++pages) {
      if (current_layout() == layout_) continue;
      throw InputError(
          fmt::format("page {} of {} differs from the first in size or type.", pages + 1,
                      file_.name),
          "The pages are the slices of one volume. Save other pages as files of their own.");
    }
    return pages;
  }

  void read_floats(std::span<float> page) {
    read_plain(page.data());
    const NumberFormat format = layout_.format();
    if (layout_.photometric != PHOTOMETRIC_MINISWHITE || mask_ ||
        format.kind != NumberFormat::Kind::unsigned_integer || format.bytes != 2) {
      return;
    }
    for (float& value : page) value = 65535 - value;
  }

  void read_bytes(std::span<std::uint8_t> page) {
    if (!layout_.is_plain()) return read_as_rgb(page);
    read_plain(page.data());
    const unsigned largest = (1U << layout_.bits) - 1;
    // In a bilevel mask, white marks the object, whichever bit stands for white.
    if (layout_.photometric == PHOTOMETRIC_MINISWHITE && (!mask_ || layout_.bits == 1)) {
      for (std::uint8_t& value : page) value = largest - value;
    }
    if (mask_) return;
    if (layout_.has_palette()) return look_up_colours(page);
    if (layout_.bits == 8) return;
    for (std::uint8_t& value : page) value = value * 255 / largest;
  }

  /// The indices fill the first third of the page.
  void look_up_colours(std::span<std::uint8_t> page) const {
    const Palette colours = palette();
    for (std::size_t pixel = page.size() / 3; pixel-- > 0;) {
      std::ranges::copy(colours[page[pixel]], &page[3 * pixel]);
    }
  }

  void read_as_rgb(std::span<std::uint8_t> page) const {
    std::vector<std::uint32_t> pixels(page.size() / 3);
    // Asking for the file's own orientation gives the rows as they are stored.
    require(TIFFReadRGBAImageOriented(tiff_.get(), layout_.width, layout_.height, pixels.data(),
                                      tiff_.tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1) != 0);
    for (std::size_t i = 0; i < page.size(); ++i) page[i] = pixels[i / 3] >> (8 * (i % 3));
  }

  template <class Value>
  void read_plain(Value* page) const {
    const bool tiled = TIFFIsTiled(tiff_.get()) != 0;
    const std::int64_t strip_rows = tiff_.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP);
    const Shape size{
        tiled ? tiff_.tag<std::uint32_t>(TIFFTAG_TILELENGTH) : std::min(strip_rows, layout_.height),
        tiled ? tiff_.tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : layout_.width,
        is_planar() ? 1 : layout_.samples};
    file_.require_within_limit(size);
    const std::int64_t row_bytes = (size[1] * size[2] * layout_.bits + 7) / 8;
    std::vector<std::byte> stored(size[0] * row_bytes);
    const auto read_block = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;

    std::uint32_t number = 0;
    for (std::int64_t plane = 0; plane < layout_.samples; plane += size[2]) {
      for (std::int64_t top = 0; top < layout_.height; top += size[0]) {
        for (std::int64_t left = 0; left < layout_.width; left += size[1]) {
          require(read_block(tiff_.get(), number++, stored.data(), std::ssize(stored)) >= 0);
          place({top, left, plane}, size, stored, page);
        }
      }
    }
  }

  template <class Value>
  void place(const Block& block, const Shape& size, const std::vector<std::byte>& stored,
             Value* page) const {
    std::vector<Value> row(std::min(size[1], layout_.width - block.left) * size[2]);
    const std::int64_t step = layout_.samples / size[2];
    for (std::int64_t y = 0; y < std::min(size[0], layout_.height - block.top); ++y) {
      unpack(&stored[stored.size() / size[0] * y], row);
      Value* to = page + ((block.top + y) * layout_.width + block.left) * layout_.samples;
      for (std::int64_t i = 0; i < std::ssize(row); ++i) to[block.plane + i * step] = row[i];
    }
  }

  void unpack(const std::byte* stored, std::vector<float>& row) const {
    layout_.format().to_floats(stored, row.data(), row.size());
  }

  void unpack(const std::byte* stored, std::vector<std::uint8_t>& row) const {
    const unsigned bits = layout_.bits;
    for (std::int64_t i = 0; i < std::ssize(row); ++i) row[i] = packed_value(stored, i, bits);
  }

  const ImageFile& file_;
  TiffFile tiff_;
  bool mask_;
  Layout layout_{};
};

}  // namespace

bool is_tiff(std::string_view head) {
  using namespace std::string_view_literals;
  head = head.substr(0, 4);
  return head == "II*\0"sv || head == "MM\0*"sv || head == "II+\0"sv || head == "MM\0+"sv;
}

ImageFacts decode_tiff(const ImageFile& file, const ImageRequest& request, Sample& image) {
  return TiffDecoder(file, request.mask).decode(request, image);
}

}  // namespace trainer
