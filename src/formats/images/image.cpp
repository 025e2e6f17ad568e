#include "formats/images/image.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "formats/dicom/dicom.h"
#include "formats/images/decoders.h"

namespace trainer {
namespace {

struct Decoder {
  bool (*recognises)(std::string_view head);
  ImageFacts (*decode)(const ImageFile&, const ImageRequest&, Sample&);
};

// A DICOM file's preamble may look like any other format.
constexpr std::array<Decoder, 8> kDecoders{{{is_dicom, decode_dicom},
                                            {is_jpeg, decode_jpeg},
                                            {is_png, decode_png},
                                            {is_tiff, decode_tiff},
                                            {is_gif, decode_gif},
                                            {is_bmp, decode_bmp},
                                            {is_netpbm, decode_netpbm},
                                            {is_nifti, decode_nifti}}};

/// Enough for a signature, also behind the header of a gzipped file.
constexpr std::size_t kHeadBytes = 4096;

const Decoder* decoder_for(std::string_view head) {
  const auto* decoder =
      std::ranges::find_if(kDecoders, [&](const Decoder& one) { return one.recognises(head); });
  return decoder == kDecoders.end() ? nullptr : decoder;
}

constexpr std::uint64_t kWorthALookFirst = 16U << 20U;

bool is_streamed(const File& file) {
  return file.size() > kWorthALookFirst && is_nifti(file.head(kHeadBytes));
}

[[noreturn]] void refuse_unknown(const std::string& name, bool empty) {
  if (empty) throw InputError(name + " is empty.", "Copy it again, or remove it.");
  throw InputError(name + " is not a JPEG, PNG, TIFF, GIF, BMP, PGM, PPM, NIfTI or DICOM file.",
                   "Convert it to one of these, or remove it.");
}

std::size_t extension_length(std::string_view name) {
  static constexpr std::array<std::string_view, 20> kExtensions{
      ".jpg", ".jpeg", ".png", ".tif",    ".tiff", ".bmp",  ".pgm",  ".ppm",  ".pnm", ".pbm",
      ".jpe", ".jfif", ".nii", ".nii.gz", ".gif",  ".webp", ".heic", ".avif", ".jp2", ".dcm"};
  const auto folded = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string_view extension : kExtensions) {
    if (name.size() > extension.size() &&
        std::ranges::equal(name.substr(name.size() - extension.size()), extension, {}, folded)) {
      return extension.size();
    }
  }
  return 0;
}

}  // namespace

void ImageFile::refuse_damaged(std::string_view cause) const {
  throw InputError(fmt::format("{} is damaged: {}.", name, cause), "Copy or export it again.");
}

void ImageFile::refuse_unsupported(std::string_view what) const {
  throw InputError(fmt::format("{} has {}, which cannot be read.", name, what),
                   "Save it again with plainer settings, or in another format.");
}

void ImageFile::require_within_limit(const Shape& shape) const {
  if (std::ranges::min(shape) < 1) refuse_damaged("it claims the size " + to_string(shape));
  const std::int64_t limit = shape.size() > 3 ? kMaxVolumeValues : kMaxImageValues;
  if (element_count(shape) <= limit) return;
  throw InputError(fmt::format("{} has the size {}, which is more than {} values.", name,
                               to_string(shape), with_commas(limit)),
                   "Cut it into tiles, or scale it down.");
}

Palette grey_palette(unsigned bits) {
  Palette greys(1U << bits);
  for (std::size_t i = 0; i < greys.size(); ++i) greys[i].fill(i * 255 / (greys.size() - 1));
  return greys;
}

ImageFacts decode_image(std::string_view bytes, const std::string& name,
                        const ImageRequest& request, Sample& image) {
  const Decoder* decoder = decoder_for(bytes.substr(0, kHeadBytes));
  if (decoder == nullptr) refuse_unknown(name, bytes.empty());
  ImageFacts facts = decoder->decode({bytes, name}, request, image);
  if (!facts.has_bands && !request.mask) convert_channels(image, request.channels);
  return facts;
}

ImageFacts read_image(const Path& path, const ImageRequest& request, Sample& image) {
  if (std::error_code missing; std::filesystem::is_directory(path, missing)) {
    return read_series(path, image);
  }
  const File file = File::open(path);
  const std::uint64_t size = file.size();
  if (size > kMaxImageFileBytes) {
    throw InputError(
        fmt::format("{} is larger than {}.", path.string(), format_bytes(kMaxImageFileBytes)),
        "Cut it into tiles, or scale it down.");
  }
  if (is_streamed(file)) {
    return decode_nifti({file.head(kHeadBytes), path.string(), &file}, request, image);
  }
  if (size > kWorthALookFirst && !has_image_signature(file)) refuse_unknown(path.string(), false);
  return decode_image(file.head(size), path.string(), request, image);
}

std::uint64_t bytes_held_to_decode(const File& file) {
  return is_streamed(file) ? kWorthALookFirst : file.size();
}

bool has_image_signature(const File& file) { return decoder_for(file.head(kHeadBytes)) != nullptr; }

bool has_image_extension(std::string_view name) { return extension_length(name) > 0; }

std::string without_image_extension(std::string_view name) {
  return std::string(name.substr(0, name.size() - extension_length(name)));
}

}  // namespace trainer
