#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/shape.h"
#include "base/text.h"

namespace trainer {

/// Samples along the first axis of an array on disk. Nothing is read until it is asked for.
class Array {
 public:
  virtual ~Array() = default;
  /// As floats, whatever the file stores. One thread at a time may call it.
  virtual void read(std::int64_t first, std::int64_t count, float* values) const = 0;
};

struct ArrayEntry {
  std::string name;
  Shape shape;
  std::function<std::unique_ptr<Array>()> open;
};

/// The arrays that a --data path offers.
struct Source {
  Path path;  ///< The file that was chosen, where a folder was given.
  std::vector<ArrayEntry> arrays;
  Names others;  ///< Whatever else has a name there, such as text or a broken link.

  const ArrayEntry* find(std::string_view name) const;
};

/// Decides which files of a folder are meant.
enum class Purpose { training, testing };

struct SourceOptions {
  Purpose purpose = Purpose::training;
  Path cache_folder;  ///< Empty for the default, in the host's temporary folder.
};

/// Recognises a file by its content.
Source open_source(const Path& path, const SourceOptions& options);

Source open_hdf5_source(const Path& path);

/// An IDX file of images, or a folder of them named as MNIST's are. Its arrays are x and, where a
/// labels file lies beside it, y.
Source open_idx_source(const Path& path, const SourceOptions& options);
bool is_idx_file(const Path& path);

}  // namespace trainer
