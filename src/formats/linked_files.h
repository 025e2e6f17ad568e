#pragma once

// Some formats keep a part of their contents in other files.

#include <vector>

#include "base/files.h"

namespace trainer {

/// Where the library may look for the files that hold parts of this one: those behind its external
/// links, its virtual data sets and its external storage. Empty unless it is a readable HDF5 file.
std::vector<Path> hdf5_linked_files(const Path& path);

/// The files with a model's external weights. Empty unless it is a sound ONNX file.
std::vector<Path> onnx_linked_files(const Path& path);

}  // namespace trainer
