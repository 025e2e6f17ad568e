#include <algorithm>
#include <array>

#include "base/error.h"
#include "data/sources/files/numpy_files.h"
#include "data/sources/own_results.h"
#include "data/sources/pack/pack.h"
#include "data/sources/sources.h"
#include "formats/csv.h"
#include "formats/dicom/dicom.h"
#include "formats/gzip.h"
#include "formats/hdf5/file.h"
#include "formats/images/image.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace trainer {
namespace {

/// From protocol 2 on, a pickle starts with its version. Older ones start with their first object.
bool is_pickle(std::string_view head) {
  constexpr std::array kStarts{"\x80\2", "\x80\3", "\x80\4", "\x80\5", "(dp",
                               "(lp",    "}q",     "]q",     "cnumpy", "(cnumpy"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return head.starts_with(start); });
}

bool is_json(std::string_view head) {
  const std::size_t first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string_view::npos || head[first] != '{') return false;
  const std::size_t second = head.find_first_not_of(" \t\r\n", first + 1);
  return second != std::string_view::npos && head[second] == '"';
}

FileList list_of_one(const Path& path) {
  FileList files(path.parent_path());
  files.add(path.filename().native());
  return files;
}

bool is_single_sample(const Path& path, const SourceOptions& options) {
  return options.target_count == 0 && unit_of(list_of_one(path), options) == NumpyUnit::sample;
}

Source open_single_image(const Path& path, const SourceOptions& options) {
  ImageFolder folder{list_of_one(path)};
  folder.loose_files = 1;
  Source source = open_class_folders(folder, options);
  source.path = path;
  return source;
}

Source open_data_folder(const Path& folder, const SourceOptions& options) {
  Source source;
  const Names remarks = without_own_results(
      folder, options, [&](const SourceOptions& aware) { source = open_folder(folder, aware); });
  source.remarks.insert(source.remarks.end(), remarks.begin(), remarks.end());
  return source;
}

Source open_by_content(const Path& path, const SourceOptions& options) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(path, unreadable)) {
    if (!options.takes_volumes() || !is_dicom_series(path)) return open_data_folder(path, options);
    return open_single_image(
        (std::filesystem::absolute(path) / "").lexically_normal().parent_path(), options);
  }
  const File file = File::open(path);
  if (file.size() == 0) throw InputError(path.string() + " is empty.", "Copy or save it again.");

  constexpr std::size_t kHeadBytes = 512;
  const std::string head = file.head(kHeadBytes);
  if (NpyHeader::has_signature(head)) {
    return is_single_sample(path, options) ? open_single_image(path, options)
                                           : open_npy(path, "x", options);
  }
  if (ZipArchive::has_signature(file)) return open_npz(path, options);
  if (is_pack(path)) return open_pack(path, options);
  if (Hdf5File::has_signature(file)) return open_hdf5(path, options, kHeldArrayBytes);
  if (has_image_signature(file)) return open_single_image(path, options);
  if (is_idx_file(path)) return open_idx(path, options);
  if (is_pickle(inflated_head(file, kHeadBytes))) refuse_pickle(path);
  if (head.starts_with("MATLAB")) {
    throw InputError(path.string() + " is in MATLAB's old format.",
                     "Save it again in MATLAB, with save(NAME, '-v7.3').");
  }
  if (is_gzip(head)) {
    throw InputError(path.string() + " is gzipped, but is not a whole IDX or NIfTI file.",
                     "Unpack it first.");
  }
  if (is_script_address(head)) return open_script(path);
  if (is_json(head)) {
    throw InputError(path.string() + " is JSON, and not a table.",
                     "Only a model with a MaskRCNN layer reads COCO files, and they need no pack: "
                     "see docs/detection.md.");
  }
  if (looks_like_text(head)) return open_tables(path, {path}, options);
  throw InputError(path.string() + " is not HDF5, NumPy, IDX, CSV, an image or a volume.",
                   "Save the samples as one of these: see docs/sources.md.");
}

}  // namespace

Source open_source(const Path& path, const SourceOptions& options) {
  Source source = open_by_content(path, options);
  const ImageSettings packed = std::exchange(source.images, options.images);
  source.images.complete(packed);
  return source;
}

}  // namespace trainer
