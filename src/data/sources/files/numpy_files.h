#pragma once

// .npy files that hold one sample each, where those of sources/arrays hold many.

#include "data/sources/file_list.h"
#include "data/sources/source.h"

namespace trainer {

/// In the shape that it was saved with.
void read_numpy_sample(const Path& path, Sample& sample);

/// Where the model's `shape` is that of an image or a volume, they have that `content`, and are
/// resized like any other. Else they are numbers, all of the first one's shape.
ArrayEntry numpy_entry(const std::string& name, FileList files, const Shape& shape,
                       Content content);

enum class NumpyUnit { shard, sample, neither };

/// What the .npy files among `files` hold, as their shapes compare with the model's inputs.
NumpyUnit unit_of(const FileList& files, const SourceOptions& options);

}  // namespace trainer
