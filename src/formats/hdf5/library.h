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

inline std::vector<hsize_t> to_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

inline Hdf5Handle space_of(const Shape& shape) {
  return Hdf5Handle(
      H5Screate_simple(static_cast<int>(shape.size()), to_sizes(shape).data(), nullptr));
}

/// The same box in memory and in the file. With equal shapes, HDF5 maps them to chunks quickly.
struct Hyperslab {
  Hyperslab(hid_t dataset, const Shape& start, const Shape& size)
      : in_file(H5Dget_space(dataset)), in_memory(space_of(size)) {
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, to_sizes(start).data(), nullptr,
                        to_sizes(size).data(), nullptr);
  }
  /// Whole rows.
  Hyperslab(hid_t dataset, const Shape& shape, std::int64_t first, std::int64_t count)
      : Hyperslab(dataset, with_batch(first, Shape(shape.size() - 1)),
                  with_batch(count, without_batch(shape))) {}

  Hdf5Handle in_file;
  Hdf5Handle in_memory;
};

inline Hdf5Handle access_without_locks() {
  Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, false, true);
  return access;
}

inline Hdf5Handle with_parent_groups() {
  Hdf5Handle links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  return links;
}

/// In the format of just that version of the library.
Hdf5Handle create_hdf5_file(const Path& path, H5F_libver_t version);

/// Teaches the library to read h5py's LZF compression, for which it otherwise needs a plug-in.
void register_lzf_filter();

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
