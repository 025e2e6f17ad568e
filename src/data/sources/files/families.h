#pragma once

// Infers a layout from the names of its files. A family is the files that one pattern matches, such
// as all scans or all masks, and families belong together where they share their ids.

#include <string>
#include <vector>

#include "data/sources/file_list.h"
#include "data/sources/source.h"

namespace trainer {

struct Family {
  std::string pattern;
  std::vector<Path> examples;  ///< Its first, middle and last file.
};

/// The likeliest ways to read the names, each of two families or more. The first has most samples.
std::vector<std::vector<Family>> find_families(const FileList& files, const SourceOptions& options);

/// With `field` wherever the path has `id` as whole words. Empty if it nowhere has.
std::string pattern_with_id(std::string_view path, std::string_view id, const std::string& field);

/// As a pattern that matches it. What a pattern or a list of them cannot spell becomes `*`.
std::string as_pattern(std::string_view literal);

}  // namespace trainer
