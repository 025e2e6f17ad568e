#pragma once

// What a DICOM file holds, as GDCM decodes it. That library takes 40 ms and 12 MB to load, so it is
// behind a module, which is opened for the first such file.

#include <istream>

#include "formats/dicom/slices.h"
#include "formats/number_format.h"

namespace trainer {

struct DicomHeader {
  std::vector<DicomSlice> slices;  ///< One for each frame. None in a report, say.
  std::string unsupported;         ///< What it has that cannot be read, if anything.
};

/// The stored values of all frames.
struct DicomPixels {
  NumberFormat format;
  bool is_luma = false, is_planar = false;
  std::string unsupported;
  std::vector<std::byte> bytes;
};

/// Each gives nothing for a damaged file.
class DicomCodec {
 public:
  virtual ~DicomCodec() = default;

  virtual std::optional<DicomHeader> read_header(std::istream& stream) const = 0;
  /// `count` is the number of values that the header promises.
  virtual std::optional<DicomPixels> read_pixels(std::string_view file,
                                                 std::int64_t count) const = 0;
};

/// The module's, behind a guard that turns all of GDCM's ways to fail into that one.
const DicomCodec& dicom_codec();

}  // namespace trainer

extern "C" [[gnu::visibility("default")]] const trainer::DicomCodec* trainer_dicom_codec();
