#pragma once

// Any source as one HDF5 file. The layout is described in docs/data.md, and every released version
// must stay readable.

#include "data/sources/source.h"

namespace trainer {

inline constexpr std::int64_t kPackVersion = 1;
inline constexpr const char* kPackAttribute = "trainer_pack";

/// By Purpose, and by Content.
inline const Names kPackParts{"training", "validation", "testing"};
/// A table's samples for `predict`, where they are others: every row, and the windows at its end.
inline constexpr const char* kPackPrediction = "prediction";
inline constexpr char kPackKeySeparator = '\x1f';
inline const Names kPackContents{"numbers", "labels", "images", "masks"};

struct PackResult {
  Names parts;    ///< Such as "60,000 samples for training".
  Names skipped;  ///< The causes.
};

/// Decodes every image first, so a pack holds no bad one.
PackResult write_pack(const Path& data, SourceOptions options, int threads, const Path& out);

bool is_pack(const Path& path);
Source open_pack(const Path& path, const SourceOptions& options);

}  // namespace trainer
