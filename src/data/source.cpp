#include "data/source.h"

#include "base/error.h"
#include "formats/hdf5.h"

namespace trainer {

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
