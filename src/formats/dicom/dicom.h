#pragma once

// DICOM files, and folders that hold the slices of one series, through GDCM.

#include "formats/images/image.h"
#include "formats/images/pose.h"

namespace trainer {

/// Whether the folder's first DICOM image is a single slice. It reads only that one.
bool is_dicom_series(const Path& folder);
/// The files in a series' folder that may be slices, sorted by name.
std::vector<Path> files_of_series(const Path& folder);

/// From the headers alone. It refuses slices that are missing, doubled, or of different series.
Pose pose_of_series(const Path& folder);
/// Gives (slices, rows, columns, channels) in the order of the slices' positions.
ImageFacts read_series(const Path& folder, Sample& volume);

}  // namespace trainer
