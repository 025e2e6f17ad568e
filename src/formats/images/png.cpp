#include <png.h>

#include <csetjmp>
#include <cstring>
#include <vector>

#include "formats/images/decoders.h"
#include "formats/number_format.h"

namespace trainer {
namespace {

class PngReader {
 public:
  explicit PngReader(const ImageFile& file) : file_(file), unread_(file.bytes) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                 [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, on_read);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  /// The library reports errors by a long jump, so `calls` must own nothing that needs destroying.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) file_.refuse_damaged(message_);
    calls();
  }

  Shape shape() const {
    return {png_get_image_height(png, info), png_get_image_width(png, info),
            png_get_channels(png, info)};
  }

  int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &size, &exif);
    return exif_orientation({reinterpret_cast<const char*>(exif), size});
  }

  Palette palette() const {
    const unsigned bits = png_get_bit_depth(png, info);
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE) {
      return bits < 8 ? grey_palette(bits) : Palette{};
    }
    png_colorp entries = nullptr;
    int count = 0;
    png_get_PLTE(png, info, &entries, &count);
    Palette colours;
    for (const png_color& entry : std::span(entries, count)) {
      colours.push_back({entry.red, entry.green, entry.blue});
    }
    return colours;
  }

  png_structp png = nullptr;
  png_infop info = nullptr;

 private:
  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep bytes, std::size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (unread.size() < count) png_error(png, "it is cut short");
    std::memcpy(bytes, unread.data(), count);
    unread.remove_prefix(count);
  }

  const ImageFile& file_;
  std::string_view unread_;
  std::string message_;
};

}  // namespace

bool is_png(std::string_view head) { return head.starts_with("\x89PNG\r\n\x1a\n"); }

Pose png_pose(const ImageFile& file) {
  PngReader reader(file);
  reader.run([&] { png_read_info(reader.png, reader.info); });
  return {{reader.shape()[0], reader.shape()[1]}, reader.orientation()};
}

ImageFacts decode_png(const ImageFile& file, const ImageRequest& request, Sample& image) {
  PngReader reader(file);
  reader.run([&] { png_read_info(reader.png, reader.info); });
  file.require_within_limit(reader.shape());
  ImageFacts facts{.palette = request.mask ? reader.palette() : Palette{}};
  reader.run([&] {
    if (request.mask) {
      png_set_packing(reader.png);
    } else {
      png_set_expand(reader.png);
    }
    png_set_interlace_handling(reader.png);
    png_read_update_info(reader.png, reader.info);
  });
  const Shape shape = reader.shape();
  file.require_within_limit(shape);

  const NumberFormat format{.bytes = png_get_bit_depth(reader.png, reader.info) / 8U,
                            .big_endian = true};
  std::vector<std::uint8_t> words(format.is_byte() ? 0 : format.bytes_of(shape));
  const std::span<std::uint8_t> stored = format.is_byte() ? image.make_bytes(shape) : words;
  std::vector<png_bytep> rows(shape[0]);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &stored[stored.size() / rows.size() * y];
  reader.run([&] { png_read_image(reader.png, rows.data()); });
  if (!format.is_byte()) format.to_sample(std::as_bytes(stored).data(), shape, image);
  turn_upright(image, reader.orientation());
  return facts;
}

}  // namespace trainer
