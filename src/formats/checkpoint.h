#pragma once

// The layout is described in docs/runs.md. Every released version must stay readable.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/config.h"
#include "base/error.h"
#include "formats/hdf5/file.h"

namespace trainer {

inline constexpr std::int64_t kCheckpointVersion = 1;

struct CheckpointContents {
  struct Array {
    std::string name;
    Shape shape;
    Hdf5Array::Fetch fetch;
  };
  Config job;       ///< The settings as resolved, with the model's layers.
  Config progress;  ///< Counters, and the state of the callbacks.
  std::string history;
  std::vector<Array> arrays;
  std::string trained_on;  ///< Which samples the model has seen.
};

/// Replaces the file in one step. The old one goes to `previous`, if that is given. `progress` is
/// called after each array.
void write_checkpoint(
    const Path& path, const CheckpointContents& contents, const Path& previous = {},
    const std::function<void()>& progress = [] {});

/// The refusal of a file that is sound, but too new.
struct NewerCheckpoint : InputError {
  using InputError::InputError;
};

class CheckpointFile {
 public:
  /// Refuses other files, and checkpoints of a later format.
  explicit CheckpointFile(const Path& path);

  const Path& path() const { return path_; }
  /// Reads all of it, and so refuses a file in which any checksum is wrong.
  void verify() const;
  Config job() const;
  Config progress() const;
  std::string history() const;
  /// Only a checkpoint whose settings have the key trained-on has this.
  std::string trained_on() const;
  std::optional<Shape> shape_of(const std::string& name) const;
  /// Refuses an array that is missing or has another shape.
  void read(const std::string& name, const Shape& shape, float* values) const;
  /// The same, a few rows at a time. `first` counts values.
  void read(const std::string& name, const Shape& shape,
            const std::function<void(std::int64_t first, std::span<float>)>& take) const;

 private:
  Hdf5Array array_at(const std::string& name, const Shape& shape) const;

  Path path_;
  Hdf5File file_;
};

}  // namespace trainer
