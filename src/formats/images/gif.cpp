#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "formats/images/decoders.h"

namespace trainer {
namespace {

class GifReader {
 public:
  explicit GifReader(const ImageFile& file) : file_(file), unread_(file.bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) refuse(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  /// Passes over comments and the like. False at the end of the file.
  bool next_frame() {
    while (!unread_.empty()) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      require(DGifGetRecordType(gif_.get(), &type));
      if (type != EXTENSION_RECORD_TYPE) return type == IMAGE_DESC_RECORD_TYPE;
      int code = 0;
      GifByteType* block = nullptr;
      require(DGifGetExtension(gif_.get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
        DGifExtensionToGCB(block[0], block + 1, &control_);
      }
      while (block != nullptr) require(DGifGetExtensionNext(gif_.get(), &block));
    }
    return false;
  }

  /// A frame may cover only a part of the picture.
  void read_indices(Sample& image) {
    require(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    const std::int64_t width = std::max(gif_->SWidth, frame.Left + frame.Width);
    const Shape shape{std::max(gif_->SHeight, frame.Top + frame.Height), width, 1};
    file_.require_within_limit({shape[0], width, 4});
    const std::span<std::uint8_t> indices = image.make_bytes(shape);
    std::ranges::fill(indices, std::max(transparent_index(), 0));
    using Passes = std::vector<std::array<std::int64_t, 2>>;  // The first row, and the step.
    const Passes passes = frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}};
    for (const auto& [first, step] : passes) {
      for (std::int64_t y = first; y < frame.Height && frame.Width > 0; y += step) {
        require(
            DGifGetLine(gif_.get(), &indices[(frame.Top + y) * width + frame.Left], frame.Width));
      }
    }
  }

  Palette palette() const {
    const ColorMapObject* map = gif_->Image.ColorMap ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map == nullptr) return grey_palette(8);
    Palette colours;
    for (const GifColorType& entry : std::span(map->Colors, map->ColorCount)) {
      colours.push_back({entry.Red, entry.Green, entry.Blue});
    }
    return colours;
  }

  /// Negative if there is none.
  int transparent_index() const { return control_.TransparentColor; }

 private:
  static int on_read(GifFileType* gif, GifByteType* bytes, int count) {
    std::string_view& unread = static_cast<GifReader*>(gif->UserData)->unread_;
    const std::size_t got = unread.copy(reinterpret_cast<char*>(bytes), count);
    unread.remove_prefix(got);
    return static_cast<int>(got);
  }

  void require(int status) const {
    if (status != GIF_OK) refuse(gif_->Error);
  }

  [[noreturn]] void refuse(int error) const {
    const char* cause = GifErrorString(error);
    file_.refuse_damaged(cause == nullptr || unread_.empty() ? "it is cut short" : cause);
  }

  const ImageFile& file_;
  std::string_view unread_;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{
      nullptr, [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

bool is_gif(std::string_view head) {
  return head.starts_with("GIF87a") || head.starts_with("GIF89a");
}

ImageFacts decode_gif(const ImageFile& file, const ImageRequest& request, Sample& image) {
  GifReader reader(file);
  if (!reader.next_frame()) file.refuse_damaged("it holds no picture");
  reader.read_indices(image);
  Palette palette = reader.palette();
  const int transparent = reader.transparent_index();
  if (reader.next_frame()) file.refuse_unsupported("several frames");
  if (request.mask) return {.palette = std::move(palette)};

  palette.resize(256);
  Sample colours;
  const Shape shape{image.shape()[0], image.shape()[1], transparent < 0 ? 3 : 4};
  std::uint8_t* to = colours.make_bytes(shape).data();
  for (const std::uint8_t index : image.values<std::uint8_t>()) {
    to = std::ranges::copy(palette[index], to).out;
    if (transparent >= 0) *to++ = index == transparent ? 0 : 255;
  }
  image = std::move(colours);
  return {};
}

}  // namespace trainer
