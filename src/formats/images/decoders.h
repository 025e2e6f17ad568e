#pragma once

// What the decoders in this folder share. The rest of the program uses formats/image.h.

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/image.h"

namespace trainer {

struct ImageFile {
  std::string_view bytes;
  const std::string& name;

  [[noreturn]] void refuse_damaged(std::string_view cause) const;
  [[noreturn]] void refuse_unsupported(std::string_view what) const;
  /// To be called before memory is taken for the image.
  void require_within_limit(const Shape& shape) const;
};

enum class Channels {
  colours,  ///< Grey or RGB, with or without alpha.
  bands,    ///< Measurements of any number, which have no conversion to grey or RGB.
};

bool is_jpeg(std::string_view head);
bool is_png(std::string_view head);
bool is_tiff(std::string_view head);
bool is_bmp(std::string_view head);
bool is_netpbm(std::string_view head);
bool is_nifti(std::string_view head);

Channels decode_jpeg(const ImageFile& file, const ImageRequest& request, Sample& image);
Channels decode_png(const ImageFile& file, const ImageRequest& request, Sample& image);
Channels decode_tiff(const ImageFile& file, const ImageRequest& request, Sample& image);
Channels decode_bmp(const ImageFile& file, const ImageRequest& request, Sample& image);
Channels decode_netpbm(const ImageFile& file, const ImageRequest& request, Sample& image);
Channels decode_nifti(const ImageFile& file, const ImageRequest& request, Sample& image);

/// Value `index` of a row in which each has 1, 2, 4 or 8 bits, the first in the highest.
inline std::uint8_t packed_value(const void* row, std::int64_t index, unsigned bits) {
  const std::uint64_t bit = index * bits;
  const unsigned byte = static_cast<const std::uint8_t*>(row)[bit / 8];
  return (byte >> (8 - bits - bit % 8)) & ((1U << bits) - 1);
}

}  // namespace trainer
