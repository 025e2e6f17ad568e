#include <cstdio>  // jpeglib.h uses FILE without including it.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <vector>

#include "formats/images/decoders.h"

namespace trainer {
namespace {

class Decompressor {
 public:
  explicit Decompressor(const ImageFile& file) : file_(file) {
    state.err = jpeg_std_error(&errors_);
    state.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_warning;
    run([&] { jpeg_create_decompress(&state); });
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&state); }

  /// The library reports errors by a long jump, so `calls` must own nothing that needs destroying.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(escape_) != 0) file_.refuse_damaged(message_.data());
    calls();
  }

  void read_header() {
    run([&] {
      jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(file_.bytes.data()),
                   file_.bytes.size());
      jpeg_save_markers(&state, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&state, TRUE);
    });
  }

  jpeg_decompress_struct state{};

 private:
  static void on_error(j_common_ptr state) {
    auto& self = *static_cast<Decompressor*>(state->client_data);
    state->err->format_message(state, self.message_.data());
    std::longjmp(self.escape_, 1);
  }

  /// After these, the library would make up the rest of the picture.
  static void on_warning(j_common_ptr state, int /*level*/) {
    const int code = state->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      on_error(state);
    }
  }

  const ImageFile& file_;
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

int orientation_of(const jpeg_decompress_struct& state) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  for (const auto* marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExif)) return exif_orientation(data.substr(kExif.size()));
  }
  return 1;
}

/// Only halves, quarters and eighths have vectorised transforms. Other scales cost time.
unsigned reduction(const jpeg_decompress_struct& state, const Shape& least, int orientation) {
  if (least.size() != 2) return 1;
  const bool swapped = swaps_height_and_width(orientation);
  const std::int64_t height = least[swapped ? 1 : 0], width = least[swapped ? 0 : 1];
  unsigned by = 8;
  while (by > 1 && (state.image_height / by < height || state.image_width / by < width)) by /= 2;
  return by;
}

/// JPEG files hold CMYK inverted, as Photoshop wrote it first.
void cmyk_to_rgb(Sample& image) {
  const std::span<std::uint8_t> values = image.values<std::uint8_t>();
  for (std::size_t pixel = 0; pixel < values.size() / 4; ++pixel) {
    const unsigned key = values[4 * pixel + 3];
    for (std::size_t i = 0; i < 3; ++i) {
      values[3 * pixel + i] = (values[4 * pixel + i] * key + 127) / 255;
    }
  }
  image.make_bytes({image.shape()[0], image.shape()[1], 3});
}

}  // namespace

bool is_jpeg(std::string_view head) { return head.starts_with("\xff\xd8\xff"); }

Pose jpeg_pose(const ImageFile& file) {
  Decompressor jpeg(file);
  jpeg.read_header();
  return {{jpeg.state.image_height, jpeg.state.image_width}, orientation_of(jpeg.state)};
}

ImageFacts decode_jpeg(const ImageFile& file, const ImageRequest& request, Sample& image) {
  Decompressor jpeg(file);
  jpeg_decompress_struct& state = jpeg.state;
  jpeg.read_header();
  file.require_within_limit({state.image_height, state.image_width, state.num_components});
  if (state.out_color_space == JCS_UNKNOWN) file.refuse_unsupported("an unknown colour space");

  const int orientation = orientation_of(state);
  if (!request.mask) state.scale_denom = reduction(state, request.least_size, orientation);
  if (request.channels == 1 && state.jpeg_color_space == JCS_YCbCr) {
    state.out_color_space = JCS_GRAYSCALE;
  }
  jpeg.run([&] { jpeg_start_decompress(&state); });

  const std::span<std::uint8_t> values =
      image.make_bytes({state.output_height, state.output_width, state.output_components});
  std::vector<JSAMPROW> rows(state.output_height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &values[values.size() / rows.size() * y];
  jpeg.run([&] {
    while (state.output_scanline < state.output_height) {
      jpeg_read_scanlines(&state, &rows[state.output_scanline],
                          state.output_height - state.output_scanline);
    }
  });
  if (state.out_color_space == JCS_CMYK) cmyk_to_rgb(image);
  turn_upright(image, orientation);
  return {.is_lossy = true};
}

}  // namespace trainer
