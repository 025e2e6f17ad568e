#include "data/source.h"

#include <algorithm>

#include "base/error.h"
#include "formats/hdf5.h"

namespace trainer {

const ArrayEntry* Source::find(std::string_view name) const {
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto entry = std::ranges::find(arrays, name, &ArrayEntry::name);
  return entry == arrays.end() ? nullptr : &*entry;
}

Source open_source(const Path& path, const SourceOptions& options) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(path, unreadable)) return open_idx_source(path, options);
  const File file = File::open(path);
  if (Hdf5File::has_signature(file)) return open_hdf5_source(path);
  if (is_idx_file(path)) return open_idx_source(path, options);
  throw InputError(path.string() + (file.size() == 0 ? " is empty." : " is neither HDF5 nor IDX."),
                   "Save the samples as HDF5 arrays named x and y: see docs/data.md.");
}

}  // namespace trainer
