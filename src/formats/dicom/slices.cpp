#include "formats/dicom/slices.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"

namespace trainer {
namespace {

using Slices = std::vector<DicomSlice>;
using Height = std::function<double(const DicomSlice&)>;

bool is_placed(const DicomSlice& slice) {
  return slice.position.size() == 3 && slice.orientation.size() == 6;
}

/// Along the normal of the slice's plane.
double height_in_space(const DicomSlice& slice) {
  const std::vector<double>& axes = slice.orientation;
  double height = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    const std::size_t j = (i + 1) % 3, k = (i + 2) % 3;
    height += (axes[j] * axes[3 + k] - axes[k] * axes[3 + j]) * slice.position[i];
  }
  return height;
}

void require_one_series(const Slices& slices, const std::string& name) {
  const DicomSlice& first = slices[0];
  const auto is_near = [](double a, double b) { return std::abs(a - b) < 1e-3; };
  for (const DicomSlice& slice : slices) {
    const bool is_parallel = std::ranges::equal(slice.orientation, first.orientation, is_near) &&
                             std::ranges::equal(slice.pixel_size, first.pixel_size, is_near);
    if (slice.series == first.series && slice.shape == first.shape && is_parallel) continue;
    throw InputError(
        fmt::format("{} is not one volume: {} and {} differ in their {}.", name, first.name,
                    slice.name, slice.series != first.series ? "series" : "size or direction"),
        "Give each series a folder of its own, without localizers.");
  }
}

/// `unit` follows a distance in messages.
void sort_evenly(Slices& slices, const Height& height, const char* unit, const std::string& name) {
  std::ranges::stable_sort(slices, {}, height);
  std::vector<double> gaps;
  for (std::size_t i = 1; i < slices.size(); ++i) {
    gaps.push_back(height(slices[i]) - height(slices[i - 1]));
  }
  const auto between = [&](std::vector<double>::iterator gap) {
    return fmt::format("{} and {}", slices[gap - gaps.begin()].name,
                       slices[gap - gaps.begin() + 1].name);
  };
  const auto least = std::ranges::min_element(gaps), most = std::ranges::max_element(gaps);
  if (*least < 1e-3) {
    throw InputError(fmt::format("{} has two slices in one place: {}.", name, between(least)),
                     "Remove the copy, or give each time point or echo a folder of its own.");
  }
  // Positions are often rounded to a tenth of a millimetre.
  if (*most - *least <= std::min(0.1 * *least + 0.1, 0.5 * *least)) return;
  throw InputError(
      fmt::format("{} lacks a slice between {}: they are {:.4g}{} apart, and others {:.4g}.", name,
                  between(most), *most, unit, *least),
      "Copy the series again. If it was scanned with uneven gaps, resample it to a NIfTI file.");
}

/// NIfTI counts towards the right and the front, which is the other way.
Affine grid_of(const Slices& slices) {
  const DicomSlice &first = slices.front(), &last = slices.back();
  Affine grid{};
  for (std::size_t i = 0; i < 3; ++i) {
    grid[i] = {(last.position[i] - first.position[i]) / static_cast<double>(slices.size() - 1),
               first.orientation[3 + i] * first.pixel_size[0],
               first.orientation[i] * first.pixel_size[1], first.position[i]};
    for (double& entry : grid[i]) entry = i < 2 ? -entry : entry;
  }
  return grid;
}

}  // namespace

Pose stack_slices(Slices& slices, const std::string& name) {
  require_one_series(slices, name);
  const bool has_positions =
      std::ranges::all_of(slices, is_placed) &&
      std::ranges::count(slices, slices[0].position, &DicomSlice::position) < std::ssize(slices);
  const bool has_files = std::ranges::any_of(slices, &DicomSlice::file);
  if (has_positions) {
    sort_evenly(slices, height_in_space, " mm", name);
  } else if (has_files) {
    if (std::ranges::any_of(slices, &std::vector<double>::empty, &DicomSlice::number)) {
      throw InputError(
          fmt::format(
              "the slices in {} have neither positions nor numbers, so their order is unknown.",
              name),
          "Export the series again, with ImagePositionPatient.");
    }
    sort_evenly(
        slices, [](const DicomSlice& slice) { return slice.number[0]; }, " numbers", name);
  }
  const DicomSlice& first = slices[0];
  Pose pose{.size = with_batch(std::ssize(slices), without_last(first.shape))};
  if (first.pixel_size.size() != 2) return pose;
  if (has_positions) {
    pose.grid = grid_of(slices);
    pose.spacing = {(height_in_space(slices.back()) - height_in_space(first)) /
                    static_cast<double>(slices.size() - 1)};
  } else if (!first.thickness.empty()) {
    pose.spacing = {std::abs(first.thickness[0])};
  }
  if (!pose.spacing.empty()) {
    pose.spacing.insert(pose.spacing.end(), first.pixel_size.begin(), first.pixel_size.end());
  }
  return pose;
}

}  // namespace trainer
