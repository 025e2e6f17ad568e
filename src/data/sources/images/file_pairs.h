#pragma once

#include <string>
#include <vector>

#include "data/sources/files/file_entries.h"

namespace trainer {

/// The files of one array, before they are paired with the others by their names.
struct NamedFiles {
  std::string stem(std::int64_t i) const;

  std::string name;
  FileUse use;
  FileList files;
  std::size_t prefix = 0;  ///< The letters that its folder adds to each name.
  std::size_t suffix = 0;  ///< Those that its channel adds.
};

/// Equal for Scan_007 and 7_mask.
std::uint64_t loose_key(const Names& words);

/// Leaves each with one file for each image of the first, in the same order.
void pair_files(std::vector<NamedFiles>& members, const SourceOptions& options, Source& source);

}  // namespace trainer
