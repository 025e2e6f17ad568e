#pragma once

// For this folder's sources only: what every call of the HDF5 library needs.

#include <fmt/format.h>
#include <hdf5.h>

#include <memory>
#include <mutex>

#include "base/error.h"
#include "formats/hdf5/file.h"

namespace trainer {

/// Held for every call: the library has global state, and is not always built thread-safe.
class Hdf5Lock {
 public:
  Hdf5Lock() : lock_(mutex()) {
    H5dont_atexit();  // Its exit handler crashes on a file that a full disk kept from closing.
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }

  /// A forked child is another thread to the mutex, and would wait for its parent for ever.
  static void reset_in_child() { std::construct_at(&mutex()); }

 private:
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex instance;
    return instance;
  }
  std::scoped_lock<std::recursive_mutex> lock_;
};

inline Hdf5Handle space_of(const Shape& shape) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return Hdf5Handle(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
}

/// The paths of all that a file holds, sorted. Refuses too many, and groups that lie too deep.
Names links_in(hid_t file, const Path& path);

/// The deepest entry of the library's error stack; of a system error, only the system's words.
inline std::string last_cause() {
  std::string cause = "unknown error";
  const auto take_first = [](unsigned depth, const H5E_error2_t* entry, void* text) -> herr_t {
    if (depth == 0 && entry->desc != nullptr) *static_cast<std::string*>(text) = entry->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
  constexpr std::string_view kSystemSays = "error message = '";
  const std::size_t at = cause.find(kSystemSays);
  return at == std::string::npos ? cause : split(cause.substr(at + kSystemSays.size()), '\'')[0];
}

template <class Status>
Status reading(Status status, const Path& path, const std::string& name = "") {
  if (status >= 0) return status;
  throw InputError(
      fmt::format("cannot read {}{}: {}.", name.empty() ? "" : in_quotes(name) + " in ",
                  path.string(), last_cause()),
      "The file is damaged, cut short or still being written. Copy or save it again.");
}

template <class Status>
Status writing(Status status, const Path& path) {
  if (status >= 0) return status;
  throw RunError(fmt::format("cannot write in {}: {}.", path.parent_path().string(), last_cause()),
                 "Check the folder's permissions and its free space.");
}

}  // namespace trainer
