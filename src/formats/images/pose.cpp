#include "formats/images/pose.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/dicom/dicom.h"
#include "formats/gzip.h"
#include "formats/images/decoders.h"
#include "formats/images/georeference.h"
#include "formats/images/nifti.h"
#include "formats/images/tiff_file.h"

namespace trainer {
namespace {

double axis_length(const Affine& grid, std::size_t axis) {
  return std::hypot(grid[0][axis], grid[1][axis], grid[2][axis]);
}

/// Of a column of one grid with a column of another.
double axis_product(const Affine& first, std::size_t i, const Affine& second, std::size_t j) {
  return first[0][i] * second[0][j] + first[1][i] * second[1][j] + first[2][i] * second[2][j];
}

Pose shown_as(Pose stored) {
  if (swaps_height_and_width(stored.orientation)) stored.size = reversed(stored.size);
  for (std::size_t axis = 0; stored.grid && axis < stored.size.size(); ++axis) {
    if (!std::isnormal(axis_length(*stored.grid, axis))) stored.grid.reset();
  }
  const bool has_spacing = stored.spacing.size() == stored.size.size() &&
                           std::ranges::all_of(stored.spacing, [](double step) {
                             return std::isnormal(step) && step > 0;
                           });
  if (!has_spacing) stored.spacing.clear();
  return stored;
}

Pose nifti_pose(const NiftiHeader& header) {
  Pose pose{without_last(header.shape), 1, header.affine};
  for (std::size_t axis = 0; axis < pose.size.size(); ++axis) {
    pose.spacing.push_back(header.millimetres * (header.affine ? axis_length(*header.affine, axis)
                                                               : header.pixel_size[axis]));
  }
  return pose;
}

/// It leaves the first page.
bool is_grey_stack(const TiffFile& tiff) {
  return tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1 &&
         tiff.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_MINISBLACK &&
         TIFFLastDirectory(tiff.get()) == 0 && TIFFReadDirectory(tiff.get()) != 0 &&
         (tiff.tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0;
}

Pose tiff_pose(const TiffFile& tiff) {
  if (tiff.get() == nullptr) return {};
  const std::optional<Georeference> place = Georeference::of_page(tiff);
  const int orientation = std::clamp<int>(tiff.tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
  return shown_as(
      {{tiff.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), tiff.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH)},
       orientation,
       place ? place->grid() : std::nullopt,
       is_grey_stack(tiff)});
}

/// Nothing if the header is damaged, or goes on beyond `head`.
std::optional<Pose> pose_in(std::string_view head) {
  const std::string name;
  try {
    if (is_dicom(head)) return shown_as(dicom_pose({head, name}));
    if (is_jpeg(head)) return shown_as(jpeg_pose({head, name}));
    if (is_png(head)) return shown_as(png_pose({head, name}));
    if (!is_nifti(head)) return Pose{};
    return shown_as(
        nifti_pose(NiftiHeader::parse(inflated_head(head, NiftiHeader::kMaxBytes), name)));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<AxisOrder> parallel_axes(const Affine& own, const Affine& other, std::size_t axes) {
  constexpr double kParallel = 0.9998;  // About one degree.
  AxisOrder order;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    for (std::size_t from = 0; from < axes && order.size() == axis; ++from) {
      const double cosine =
          axis_product(other, axis, own, from) / axis_length(other, axis) / axis_length(own, from);
      if (std::abs(cosine) > kParallel && std::ranges::count(order, from, &AxisOrigin::axis) == 0) {
        order.push_back({from, cosine < 0});
      }
    }
  }
  return order.size() == axes ? std::optional(order) : std::nullopt;
}

/// How far a corner of `own` lies from the same corner of `other`, in pixels of the coarser one.
double corner_distance(const Pose& own, const Pose& other, const AxisOrder& order,
                       unsigned corner) {
  const Affine &mine = own.grid.value(), &theirs = other.grid.value();
  Affine gap{};
  for (std::size_t row = 0; row < 3; ++row) gap[row][0] = mine[row][3] - theirs[row][3];
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const auto [from, flipped] = order[axis];
    const double margin = own.size[from] == other.size[axis] ? 0 : 0.5;
    const auto index = [&](std::int64_t size, bool is_end) {
      return is_end ? static_cast<double>(size - 1) + margin : -margin;
    };
    const bool is_end = ((corner >> axis) & 1U) != 0;
    for (std::size_t row = 0; row < 3; ++row) {
      gap[row][0] += mine[row][from] * index(own.size[from], is_end != flipped) -
                     theirs[row][axis] * index(other.size[axis], is_end);
    }
  }
  double distance = 0;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const double step = axis_length(theirs, axis);
    const double coarser = std::max(step, axis_length(mine, order[axis].axis));
    distance = std::max(distance, std::abs(axis_product(gap, 0, theirs, axis)) / step / coarser);
  }
  return distance;
}

}  // namespace

Pose pose_of(std::string_view bytes) {
  return is_tiff(bytes) && !is_dicom(bytes) ? tiff_pose(TiffFile(bytes))
                                            : pose_in(bytes).value_or(Pose{});
}

Pose pose_of(const Path& path) {
  constexpr std::size_t kFirstLook = 4096, kLongestHeader = 16U << 20U;
  // What is wrong with a series shows only among its headers, so that is refused here.
  if (std::error_code missing; std::filesystem::is_directory(path, missing)) {
    return shown_as(pose_of_series(path));
  }
  try {
    const File file = File::open(path);
    for (std::size_t length = kFirstLook; length <= kLongestHeader; length *= 16) {
      const std::string head = file.head(length);
      if (is_dicom(head)) return pose_of(std::string_view(file.head(file.size())));
      if (is_tiff(head)) return tiff_pose(TiffFile(file));
      if (const std::optional<Pose> pose = pose_in(head)) return *pose;
      if (head.size() < length) break;
    }
  } catch (const InputError&) {
    return {};
  }
  return {};
}

void reorient(Sample& image, int from, int to) {
  if (from == to) return;
  // Only the two quarter turns are not their own inverses.
  turn_upright(image, from == 6 || from == 8 ? 14 - from : from);
  turn_upright(image, to);
}

GridMatch match_grids(const Pose& own, const Pose& other) {
  const std::size_t axes = other.size.size();
  const std::optional<AxisOrder> order = parallel_axes(own.grid.value(), other.grid.value(), axes);
  if (!order) return {.flaw = "lies at an angle to"};
  double distance = 0;
  for (unsigned corner = 0; corner < 1U << axes; ++corner) {
    distance = std::max(distance, corner_distance(own, other, *order, corner));
  }
  // Within half a pixel, each is still nearest to its partner. Resampling to another size keeps
  // either the first centre or the outer edge, and rounds the size.
  const double tolerance = element_count(own.size) == element_count(other.size) ? 0.4 : 1;
  if (distance <= tolerance) return {*order};
  return {.flaw = fmt::format("has another origin or spacing, and lies up to {:.3g} {} from",
                              distance, axes == 3 ? "voxels" : "pixels")};
}

bool is_default_grid(const Affine& grid, const Affine& other) {
  for (std::size_t row = 0; row < 3; ++row) {
    const double step = std::abs(grid[row][row]);
    const bool is_plain = step == 1 || std::abs(step / axis_length(other, row) - 1) < 1e-3;
    if (!is_plain || grid[row][3] != 0 || step != axis_length(grid, row)) return false;
  }
  // ITK counts its first two axes the other way.
  return (grid[0][0] > 0) == (grid[1][1] > 0) && grid[2][2] > 0;
}

}  // namespace trainer
