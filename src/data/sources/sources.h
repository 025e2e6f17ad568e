#pragma once

// Each kind of source. open_source() recognises which one a path is.

#include <vector>

#include "data/sources/images/image_folder.h"
#include "data/sources/source.h"

namespace trainer {

/// Also MATLAB v7.3. It may hold an array of up to `held_bytes` in memory.
Source open_hdf5(const Path& path, const SourceOptions& options, std::uint64_t held_bytes);
inline constexpr std::uint64_t kHeldArrayBytes = 4U << 20U;

Source open_npy(const Path& path, const std::string& array_name, const SourceOptions& options);
Source open_npz(const Path& path, const SourceOptions& options);
[[noreturn]] void refuse_pickle(const Path& path);

/// An IDX file of images. Its arrays are x and, where a labels file lies beside it, y.
Source open_idx(const Path& images, const SourceOptions& options);
bool is_idx_file(const Path& path);
/// The images file that is meant, if the files are named as MNIST's are.
std::optional<Path> idx_images_among(const FileList& files, Purpose purpose);

/// HDF5 and NumPy files, whose arrays of equal name are joined end to end.
Source open_array_set(const Path& folder, const std::vector<Path>& files,
                      const SourceOptions& options);

/// CSV files with the same columns, one after another.
Source open_tables(const Path& path, const std::vector<Path>& files, const SourceOptions& options);

/// A small file that says where a Python script serves its arrays, or its loader's batches.
Source open_script(const Path& address);
bool is_script_address(std::string_view head);

Source open_folder(const Path& folder, const SourceOptions& options);
/// Nothing if the patterns were meant for other data, and do not fit this.
std::optional<Source> open_patterns(const Path& folder, const SourceOptions& options);
/// Images whose masks, or other companions, have matching names. Nothing if there are none.
std::optional<Source> open_paired_images(const ImageFolder& folder, const SourceOptions& options);
/// A folder for each class, or images without labels.
Source open_class_folders(const ImageFolder& folder, const SourceOptions& options);

}  // namespace trainer
