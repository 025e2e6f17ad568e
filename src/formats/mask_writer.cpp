#include "formats/mask_writer.h"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <bit>
#include <csetjmp>

#include "base/error.h"
#include "formats/gzip.h"
#include "formats/images/tiff_file.h"
#include "formats/nifti.h"

namespace trainer {
namespace {

/// Unsigned integers, of one byte where that is enough.
struct Labels {
  Labels(const Sample& mask, std::endian order) {
    mask.visit([&](auto values) {
      width = std::ranges::max(values) > 255 ? 2 : 1;
      bytes.reserve(values.size() * width);
      for (const auto value : values) {
        const auto label = static_cast<unsigned>(value);
        if (width == 2 && order == std::endian::big) bytes += static_cast<char>(label >> 8U);
        bytes += static_cast<char>(label);
        if (width == 2 && order == std::endian::little) bytes += static_cast<char>(label >> 8U);
      }
    });
  }

  std::size_t width = 1;
  std::string bytes;
};

std::string as_nifti(Sample mask, const NiftiHeader& original) {
  const Shape shape = mask.shape();
  reverse_axes(mask);
  const Labels labels(mask, original.format.big_endian ? std::endian::big : std::endian::little);
  return gzipped(original.for_labels(shape, labels.width) + labels.bytes);
}

/// Owns nothing that needs destroying, as the library reports errors by a long jump.
bool encode_png(png_structp png, png_infop info, const Shape& shape, const Labels& labels) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_IHDR(png, info, shape[1], shape[0], static_cast<int>(8 * labels.width),
               PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (std::size_t at = 0; at < labels.bytes.size(); at += shape[1] * labels.width) {
    png_write_row(png, reinterpret_cast<png_const_bytep>(&labels.bytes[at]));
  }
  png_write_end(png, info);
  return true;
}

std::string as_png(const Sample& mask) {
  const Labels labels(mask, std::endian::big);
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  const bool encoded = info != nullptr && encode_png(png, info, mask.shape(), labels);
  png_destroy_write_struct(&png, &info);
  if (!encoded) throw RunError("cannot encode a mask as PNG.", "Write a .npy file instead.");
  return file;
}

void write_tiff(const Path& path, const Sample& mask) {
  Labels labels(mask, std::endian::native);
  const Shape& shape = mask.shape();
  const auto page_bytes = static_cast<tmsize_t>(labels.bytes.size() / shape[0]);
  catch_tiff_errors();
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(TIFFOpen(path.c_str(), "w"), TIFFClose);
  bool written = tiff != nullptr;
  for (std::int64_t page = 0; written && page < shape[0]; ++page) {
    const auto set = [&](std::uint32_t tag, std::int64_t value) {
      TIFFSetField(tiff.get(), tag, static_cast<std::uint32_t>(value));
    };
    set(TIFFTAG_IMAGELENGTH, shape[1]);
    set(TIFFTAG_IMAGEWIDTH, shape[2]);
    set(TIFFTAG_ROWSPERSTRIP, shape[1]);
    set(TIFFTAG_BITSPERSAMPLE, labels.width == 1 ? 8 : 16);
    set(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    written =
        TIFFWriteEncodedStrip(tiff.get(), 0, &labels.bytes[page * page_bytes], page_bytes) >= 0 &&
        TIFFWriteDirectory(tiff.get()) != 0;
  }
  if (!written) {
    throw RunError(fmt::format("cannot write {}: {}.", path.string(), last_tiff_error()),
                   "Check the folder's permissions and its free space.");
  }
}

std::optional<NiftiHeader> nifti_header_of(const Path& original) {
  return std::filesystem::exists(original) ? NiftiHeader::of_file(original) : std::nullopt;
}

}  // namespace

const char* mask_ending(std::size_t axes, const Path& original) {
  if (nifti_header_of(original)) return ".nii.gz";
  return axes == 2 ? ".png" : ".tif";
}

void write_mask(const Path& path, const Sample& mask, const Path& original) {
  const std::size_t rank = mask.shape().size();
  ensure((rank == 3 || rank == 4) && mask.shape().back() == 1, "a mask has one channel");
  if (const std::optional<NiftiHeader> header = nifti_header_of(original)) {
    File::create(path).write(as_nifti(mask, *header));
  } else if (rank == 3) {
    File::create(path).write(as_png(mask));
  } else {
    write_tiff(path, mask);
  }
}

}  // namespace trainer
