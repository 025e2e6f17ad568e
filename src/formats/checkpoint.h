#pragma once

// The layout is described in docs/checkpoints.md. Every released version must stay readable.

#include <span>
#include <string>
#include <vector>

#include "base/config.h"
#include "formats/hdf5.h"

namespace trainer {

inline constexpr std::int64_t kCheckpointVersion = 1;

struct CheckpointContents {
  struct Array {
    std::string name;
    Shape shape;
    const float* values;
  };
  Config job;       ///< The settings as resolved, with the model's layers.
  Config progress;  ///< Counters, and the state of the callbacks.
  std::string history;
  std::vector<Array> arrays;
};

/// Replaces the file in one step.
void write_checkpoint(const Path& path, const CheckpointContents& contents);

class CheckpointFile {
 public:
  /// Refuses other files, and checkpoints of a later format.
  explicit CheckpointFile(const Path& path);

  const Path& path() const { return path_; }
  Config job() const;
  Config progress() const;
  std::string history() const;
  std::optional<Shape> shape_of(const std::string& name) const;
  /// Refuses an array that is missing or has another shape.
  void read(const std::string& name, const Shape& shape, float* values) const;

 private:
  Path path_;
  Hdf5File file_;
};

}  // namespace trainer
