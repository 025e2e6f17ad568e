#include <cmath>

#include "formats/gzip.h"
#include "formats/images/decoders.h"
#include "formats/nifti.h"

namespace trainer {
namespace {

void scale(const NiftiHeader& header, std::span<float> values) {
  for (float& value : values) {
    // Neuroimaging programs write NaN for the voxels that lie outside the scan.
    value = std::isnan(value) ? 0 : static_cast<float>(value * header.slope + header.intercept);
  }
}

}  // namespace

bool is_nifti(std::string_view head) {
  return NiftiHeader::has_signature(inflated_head(head, NiftiHeader::kMaxBytes));
}

ImageFacts decode_nifti(const ImageFile& file, const ImageRequest& /*request*/, Sample& image) {
  const NiftiHeader header =
      NiftiHeader::parse(inflated_head(file.bytes, NiftiHeader::kMaxBytes), file.name);
  file.require_within_limit(header.shape);
  const std::uint64_t length = header.values_at + header.format.bytes_of(header.shape);

  std::string inflated;
  if (is_gzip(file.bytes)) {
    inflate_all(file.bytes, file.name, [&](std::string_view piece) {
      if (inflated.size() >= length) file.refuse_damaged("it is longer than its header says");
      inflated += piece;
    });
  }
  const std::string_view bytes = is_gzip(file.bytes) ? inflated : file.bytes;
  if (bytes.size() < length) file.refuse_damaged("it is cut short");

  const auto* stored = reinterpret_cast<const std::byte*>(&bytes[header.values_at]);
  if (header.format.is_byte() && header.slope == 1 && header.intercept == 0) {
    header.format.to_sample(stored, reversed(header.shape), image);
  } else {
    const std::span<float> values = image.make_floats(reversed(header.shape));
    header.format.to_floats(stored, values.data(), values.size());
    scale(header, values);
  }
  reverse_axes(image);
  return {.has_bands = true};
}

}  // namespace trainer
