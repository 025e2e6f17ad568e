#pragma once

// Tells masks from images, by the names of their files and by a look into a few.

#include <vector>

#include "data/sources/files/families.h"

namespace trainer {

/// What some files have in common. Unreadable ones look like photographs.
struct Looks {
  explicit Looks(const std::vector<Path>& files);

  bool is_flat = true;    ///< They have few values, as masks do.
  bool is_binary = true;  ///< Black and one other.
  bool is_coloured = false;
  std::size_t values = 0;  ///< In one file, counted up to a few dozen.
  Shape shape;             ///< Of the first.
};

struct SortedFamilies {
  struct Member {
    Family family;
    Looks looks;
  };

  explicit SortedFamilies(const std::vector<Family>& families);
  /// The likeliest readings of the names that have masks, or else the likeliest of all.
  static std::vector<SortedFamilies> among(const FileList& files, const SourceOptions& options);

  std::vector<Member> images, masks;
};

/// Leaves out the masks that lie among the images of a class, and says so. `classes` has a number
/// for each file, and the result the indices of those that stay.
std::vector<std::int64_t> without_masks(const FileList& files,
                                        const std::vector<std::int32_t>& classes,
                                        const SourceOptions& options, Names& remarks);

}  // namespace trainer
