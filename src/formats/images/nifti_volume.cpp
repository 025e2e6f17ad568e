#include <algorithm>
#include <cmath>

#include "formats/column_major.h"
#include "formats/gzip.h"
#include "formats/images/decoders.h"
#include "formats/images/nifti.h"

namespace trainer {
namespace {

void scale(const NiftiHeader& header, std::span<float> values) {
  for (float& value : values) {
    value = static_cast<float>(value * header.slope + header.intercept);
  }
}

/// Neuroimaging programs write NaN for the voxels that lie outside the scan, or outside a mask.
void declare_gaps(bool is_mask, Sample& image) {
  if (!is_mask) {
    image.missing = NAN;
    return;
  }
  for (float& value : image.values<float>()) value = std::isnan(value) ? 0 : value;
}

}  // namespace

bool is_nifti(std::string_view head) {
  return NiftiHeader::has_signature(inflated_head(head, NiftiHeader::kMaxBytes));
}

ImageFacts decode_nifti(const ImageFile& file, const ImageRequest& request, Sample& image) {
  const NiftiHeader header =
      NiftiHeader::parse(inflated_head(file.bytes, NiftiHeader::kMaxBytes), file.name);
  file.require_within_limit(header.shape);
  const std::uint64_t length = header.values_at + header.format.bytes_of(header.shape);

  const bool is_gzipped = is_gzip(file.bytes);
  const std::uint64_t stored = file.streamed ? file.streamed->size() : file.bytes.size();
  if (stored * (is_gzipped ? kLargestDeflateRatio : 1) < length) {
    file.refuse_damaged("it is cut short");
  }
  const bool is_bytes = header.format.is_byte() && header.slope == 1 && header.intercept == 0;
  is_bytes ? void(image.make_bytes(header.shape)) : void(image.make_floats(header.shape));
  ColumnMajorFiller filler(header.format, image);
  std::uint64_t taken = 0;
  const auto take = [&](std::string_view piece) {
    if (is_gzipped && taken >= length) file.refuse_damaged("it is longer than its header says");
    filler.take(piece.substr(std::clamp(header.values_at, taken, taken + piece.size()) - taken));
    taken += piece.size();
  };
  file.streamed ? inflate_all(*file.streamed, take) : inflate_all(file.bytes, file.name, take);
  if (!filler.is_whole()) file.refuse_damaged("it is cut short");
  if (!is_bytes) scale(header, image.values<float>());
  if (header.format.kind == NumberFormat::Kind::floating) declare_gaps(request.mask, image);
  return {.has_bands = true};
}

}  // namespace trainer
