#include "formats/images/image_writer.h"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <csetjmp>

#include "base/error.h"
#include "formats/gzip.h"
#include "formats/images/georeference.h"
#include "formats/images/nifti.h"
#include "formats/images/tiff_file.h"

namespace trainer {
namespace {

std::string stored_pixels(const Sample& image, int bits, std::endian order) {
  const std::size_t width = bits / 8;
  const float most = bits == 8 ? 255 : 65535;
  std::string bytes;
  bytes.reserve(image.size() * width);
  for (const float value : image.values<float>()) {
    const std::uint32_t word =
        bits == 32 ? std::bit_cast<std::uint32_t>(value)
                   : static_cast<std::uint32_t>(value > 0 ? std::lrint(std::min(value, most)) : 0);
    for (std::size_t i = 0; i < width; ++i) {
      bytes += static_cast<char>(word >> (8 * (order == std::endian::big ? width - 1 - i : i)));
    }
  }
  return bytes;
}

std::string as_nifti(Sample image, const NiftiHeader& original, const ImageForm& form) {
  const std::string header = original.for_result(image.shape(), form.bits, form.placement);
  reverse_axes(image);
  const std::endian order = original.format.big_endian ? std::endian::big : std::endian::little;
  return gzipped(header + stored_pixels(image, form.bits, order));
}

/// Owns nothing that needs destroying, as the library reports errors by a long jump.
bool encode_png(png_structp png, png_infop info, const Shape& shape, int bits,
                const std::string& pixels) {
  constexpr std::array kByChannels{0, PNG_COLOR_TYPE_GRAY, 0, PNG_COLOR_TYPE_RGB};
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_IHDR(png, info, shape[1], shape[0], bits, kByChannels[shape[2]], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (std::size_t at = 0; at < pixels.size(); at += pixels.size() / shape[0]) {
    png_write_row(png, reinterpret_cast<png_const_bytep>(&pixels[at]));
  }
  png_write_end(png, info);
  return true;
}

std::string as_png(const Sample& image, int bits) {
  const std::string pixels = stored_pixels(image, bits, std::endian::big);
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  const bool encoded = info != nullptr && encode_png(png, info, image.shape(), bits, pixels);
  png_destroy_write_struct(&png, &info);
  if (!encoded) throw RunError("cannot encode an image as PNG.", "Write a .npy file instead.");
  return file;
}

/// `shape` is (height, width, channels).
void describe_page(TIFF* tiff, std::span<const std::int64_t> shape, int bits) {
  const auto set = [&](std::uint32_t tag, std::int64_t value) {
    TIFFSetField(tiff, tag, static_cast<std::uint32_t>(value));
  };
  const bool is_rgb = shape[2] == 3;
  set(TIFFTAG_IMAGELENGTH, shape[0]);
  set(TIFFTAG_IMAGEWIDTH, shape[1]);
  set(TIFFTAG_ROWSPERSTRIP, shape[0]);
  set(TIFFTAG_SAMPLESPERPIXEL, shape[2]);
  set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  set(TIFFTAG_BITSPERSAMPLE, bits);
  set(TIFFTAG_SAMPLEFORMAT, bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
  set(TIFFTAG_PHOTOMETRIC, is_rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  if (is_rgb || shape[2] == 1) return;
  const std::vector<std::uint16_t> bands(shape[2] - 1, EXTRASAMPLE_UNSPECIFIED);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(bands.size()), bands.data());
}

void write_tiff(const Path& path, const Sample& image, const ImageForm& form) {
  std::string pixels = stored_pixels(image, form.bits, std::endian::native);
  const Shape& shape = image.shape();
  const std::int64_t pages = shape.size() == 4 ? shape[0] : 1;
  const tmsize_t page_bytes = std::ssize(pixels) / pages;
  const std::optional<Georeference> place = Georeference::of_file(form.original);
  constexpr std::size_t kMostForClassicTiff = std::size_t{3} << 30U;
  catch_tiff_errors();
  const std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(
      TIFFOpen(path.c_str(), pixels.size() > kMostForClassicTiff ? "w8" : "w"), TIFFClose);
  bool written = tiff != nullptr;
  for (std::int64_t page = 0; written && page < pages; ++page) {
    describe_page(tiff.get(), std::span(shape).last(3), form.bits);
    if (place && page == 0) place->write(tiff.get(), form.placement);
    written = TIFFWriteEncodedStrip(tiff.get(), 0, &pixels[page * page_bytes], page_bytes) >= 0 &&
              TIFFWriteDirectory(tiff.get()) != 0;
  }
  if (!written) {
    throw RunError(fmt::format("cannot write {}: {}.", path.string(), last_tiff_error()),
                   "Check the folder's permissions and its free space.");
  }
}

std::optional<NiftiHeader> nifti_header_of(const Path& original) {
  if (!std::filesystem::exists(original)) return std::nullopt;
  if (!std::filesystem::is_directory(original)) {
    if (std::optional<NiftiHeader> header = NiftiHeader::of_file(original)) return header;
  }
  const Pose pose = pose_of(original);
  return pose.grid && pose.size.size() == 3 ? std::optional(NiftiHeader::on_grid(*pose.grid))
                                            : std::nullopt;
}

/// A fourth band is as often infrared as it is opacity, so PNG takes only grey and colour.
bool fits_png(const Shape& shape, const ImageForm& form) {
  return shape.size() == 3 && (shape[2] == 1 || shape[2] == 3) && form.bits <= 16 &&
         !Georeference::of_file(form.original);
}

}  // namespace

const char* image_extension(const Shape& shape, const ImageForm& form) {
  if (nifti_header_of(form.original)) return ".nii.gz";
  return fits_png(shape, form) ? ".png" : ".tif";
}

std::string encode_nifti(const Sample& volume, const Affine& grid) {
  Sample floats;
  volume.to_floats(floats.make_floats(volume.shape()).data());
  return as_nifti(std::move(floats), NiftiHeader::on_grid(grid), {volume.holds_bytes() ? 8 : 32});
}

void write_image(const Path& path, const Sample& image, const ImageForm& form) {
  const std::size_t rank = image.shape().size();
  ensure((rank == 3 || rank == 4) && !image.holds_bytes(), "an image is written from floats");
  if (const std::optional<NiftiHeader> header = nifti_header_of(form.original)) {
    File::create(path).write(as_nifti(image, *header, form));
  } else if (fits_png(image.shape(), form)) {
    File::create(path).write(as_png(image, form.bits));
  } else {
    write_tiff(path, image, form);
  }
}

}  // namespace trainer
