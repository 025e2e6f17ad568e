#pragma once

#include <optional>

#include "base/config.h"
#include "base/files.h"
#include "formats/hdf5/tree.h"
#include "interop/keras/origin.h"

namespace trainer::keras {

/// The most that a .keras archive's weights may take, once inflated.
inline constexpr std::uint64_t kMaxArchivedBytes = std::uint64_t{8} << 30U;

/// Anything that Keras 2 or 3 saves: JSON, HDF5, a .keras archive or its unzipped folder.
struct KerasFile {
  enum class Container { json, hdf5, archive, folder };

  Path path;
  Container container = Container::json;
  Version version;
  Config model;          ///< {class_name, config}. Null in a file of weights alone.
  Config training;       ///< What `compile` was given, or null.
  std::string settings;  ///< trainer's own, as YAML, in a file that it has exported.

  static constexpr const char* kSettingsKey = "trainer_settings";

  /// Recognises the file by its content, and gives nothing for one that is not Keras's. Refuses a
  /// SavedModel and Keras 1's models.
  static std::optional<KerasFile> open(const Path& path);

  bool has_weights() const { return container != Container::json; }
  Hdf5Tree open_weights() const;
};

}  // namespace trainer::keras
