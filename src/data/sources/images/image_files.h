#pragma once

#include <string>

#include "data/sources/file_list.h"
#include "data/sources/source.h"

namespace trainer {

/// An array of one file a sample.
ArrayEntry image_entry(const std::string& name, FileList files);

ArrayEntry mask_entry(const std::string& name, FileList masks);

/// Adds what the summary should say about these files, and the groups of `--split-by folder`
/// (a file's own folder) and `--split-by prefix` (its name up to the first '_').
void describe_files(const FileList& files, const SourceOptions& options, Source& source);

}  // namespace trainer
