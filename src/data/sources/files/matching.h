#pragma once

#include <vector>

#include "data/sources/files/file_tree.h"
#include "data/sources/files/path_pattern.h"

namespace trainer {

struct WantedFiles {
  enum class Count {
    one,
    several,  ///< Masks, which are joined.
    none,     ///< Targets in a prediction, which must only not be taken for inputs.
  };

  PathPattern pattern;
  Count count = Count::one;
};

/// Files sorted into samples. The first pattern leads: each of its files is a sample, and the
/// others' files go with it where the fields that both have agree.
struct Matching {
  Matching(const FileList& all, const std::vector<WantedFiles>& wanted);

  std::int64_t samples() const { return files.front().size(); }

  std::vector<FileGroups> files;  ///< For each pattern, of the samples that are complete.
  Names lacking;                  ///< A sentence for each sample that is not.
  std::string clash;              ///< A sentence, if two files contend for one place.
  FileList orphans;               ///< They match a later pattern, but go with no sample.
  FileList unmatched;
};

}  // namespace trainer
