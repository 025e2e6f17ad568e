#pragma once

// The header of a single-file NIfTI-1 or NIfTI-2 volume, in either byte order. nifti_clib is not
// used, as it reads NaN as 0, and takes the voxels of "scan.nii.gz" from a "scan.nii" beside it.

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "formats/images/placement.h"
#include "formats/images/pose.h"
#include "formats/number_format.h"

namespace trainer {

struct NiftiHeader {
  static constexpr std::size_t kMaxBytes = 540;

  static bool has_signature(std::string_view head);
  /// `head` is inflated. `name` is for messages.
  static NiftiHeader parse(std::string_view head, const std::string& name);
  /// Nothing for a file of another format.
  static std::optional<NiftiHeader> of_file(const Path& path);

  /// One that has nothing but this geometry, for `for_result`.
  static NiftiHeader on_grid(const Affine& grid);

  /// A header and its padding, with nothing of this one but its geometry. Values of 8 or 16 bits
  /// are unsigned, and those of 32 floats.
  std::string for_result(const Shape& result, int bits, const Placement& placement) const;

  Shape shape;  ///< (x, y, z, channels), or (x, y, 1) for a single slice. x varies fastest.
  NumberFormat format;
  std::uint64_t values_at = 0;
  double slope = 1, intercept = 0;
  std::optional<Affine> affine;        ///< Towards the right, the front and the top.
  std::array<double, 3> pixel_size{};  ///< For a file without an affine.
  double millimetres = 1;              ///< In its unit of length.
  std::string stored;                  ///< The header as the file has it.
};

}  // namespace trainer
