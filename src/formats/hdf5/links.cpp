#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "formats/hdf5/library.h"
#include "formats/linked_files.h"

namespace trainer {
namespace {

using LinkedNames = std::set<std::string>;

void add_storage_files(hid_t dataset, LinkedNames& names) {
  const Hdf5Handle creation(H5Dget_create_plist(dataset));
  std::array<char, PATH_MAX> name{};
  std::size_t sources = 0;
  if (H5Pget_layout(creation) == H5D_VIRTUAL) H5Pget_virtual_count(creation, &sources);
  for (std::size_t i = 0; i < sources; ++i) {
    H5Pget_virtual_filename(creation, i, name.data(), name.size());
    names.insert(name.data());
  }
  for (int i = 0; i < H5Pget_external_count(creation); ++i) {
    H5Pget_external(creation, i, name.size() - 1, name.data(), nullptr, nullptr);
    names.insert(name.data());
  }
}

/// The library's time for a link grows with its depth.
bool lies_too_deep(std::string_view link) {
  return std::ranges::count(link, '/') > Hdf5File::kMaxGroupDepth;
}

herr_t add_linked_file(hid_t group, const char* link, const H5L_info_t* info, void* found) {
  if (lies_too_deep(link)) return 1;
  LinkedNames& names = *static_cast<LinkedNames*>(found);
  if (info->type == H5L_TYPE_HARD) {
    const Hdf5Handle object(H5Oopen(group, link, H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) add_storage_files(object, names);
  } else if (info->type == H5L_TYPE_EXTERNAL) {
    std::string value(info->u.val_size, '\0');
    const char* file = nullptr;
    if (H5Lget_val(group, link, value.data(), value.size(), H5P_DEFAULT) >= 0 &&
        H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, nullptr) >= 0) {
      names.insert(file);
    }
  }
  return 0;
}

}  // namespace

Names links_in(hid_t file, const Path& path) {
  Names names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<Names*>(list)->emplace_back(name);
    return static_cast<Names*>(list)->size() > Hdf5File::kMaxLinks || lies_too_deep(name) ? 1 : 0;
  };
  if (reading(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, collect, &names), path) == 0) return names;
  if (lies_too_deep(names.back())) {
    throw InputError(fmt::format("{} has groups that lie more than {} deep within each other.",
                                 path.string(), Hdf5File::kMaxGroupDepth),
                     "Save its arrays again, nearer to the file's root.");
  }
  throw InputError(fmt::format("{} holds more than {} objects.", path.string(),
                               with_commas(Hdf5File::kMaxLinks)),
                   "Store the samples along the first axis of one array.");
}

std::vector<Path> hdf5_linked_files(const Path& path) {
  const Hdf5Lock lock;
  const Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access_without_locks()));
  LinkedNames names;
  if (file >= 0) H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, add_linked_file, &names);
  names.erase(".");  // A virtual data set's word for its own file.
  std::vector<Path> places;
  for (const Path name : names) {
    places.insert(places.end(),
                  {name, path.parent_path() / name, path.parent_path() / name.filename()});
  }
  return places;
}

}  // namespace trainer
