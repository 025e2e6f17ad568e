#pragma once

#include <optional>

#include "data/sources/files/matching.h"

namespace trainer {

struct FoundFiles {
  std::vector<WantedFiles> wanted;  ///< As they were made to fit.
  Matching matching;
  bool has_validation = false;
};

/// Finds the part of the data that `options` asks for. Patterns that were meant for the training
/// data are tried with "val" or "test" for "train", as they are, and without their first folders.
/// The first `input_count` are inputs. Nothing if the first matches no file.
std::optional<FoundFiles> find_files(const Path& folder, const std::vector<WantedFiles>& wanted,
                                     std::size_t input_count, const SourceOptions& options);

}  // namespace trainer
