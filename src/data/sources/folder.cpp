// Tells what kind of data a folder holds.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/names.h"
#include "data/sources/pack/pack.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

std::vector<Path> files_ending_in(const FileList& files, const Names& endings) {
  std::vector<Path> paths;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const std::string ending = lower_case(Path(files.name(i)).extension().native());
    if (std::ranges::count(endings, ending) > 0) paths.push_back(files.path(i));
  }
  return paths;
}

/// The name of a .npy file is its array's, and parts among arrays are chosen later.
std::optional<Purpose> part_of(const Path& file) {
  return file.extension() == ".npy" ? std::nullopt : part_in(file.stem().native());
}

/// Where files are named like train.h5 and val.h5, only one part's are read.
template <class Open>
Source open_files(const Path& folder, std::vector<Path> files, const SourceOptions& options,
                  const Open& open) {
  const auto has = [&](Purpose part) { return std::ranges::count(files, part, part_of) > 0; };
  if (!has(Purpose::training) && !has(Purpose::validation) && !has(Purpose::testing)) {
    return open(folder, files, options);
  }
  const bool has_validation = has(Purpose::validation);
  const std::optional<Purpose> part = part_for(options.purpose, has);
  if (!part) {
    throw InputError(
        fmt::format("{} holds files that are named for parts of the data, but none for {}.",
                    folder.string(),
                    options.purpose == Purpose::training ? "training" : "validation"),
        "Give the path of one file, or name the files with train, val and test.");
  }
  const auto unnamed = std::ranges::count(files, std::optional<Purpose>(), part_of);
  std::erase_if(files, [&](const Path& file) { return part_of(file) != part; });
  Source source = files.size() == 1 ? open_source(files[0], options) : open(folder, files, options);
  source.has_validation = has_validation;
  if (unnamed > 0) {
    source.remarks.push_back(fmt::format("Ignored {} without train, val or test in the name.",
                                         counted(unnamed, "file")));
  }
  return source;
}

}  // namespace

Source open_folder(const Path& folder, const SourceOptions& options) {
  const FolderListing top(folder, options);
  if (const std::optional<Path> idx = idx_images_among(top.others, options.purpose)) {
    return open_idx(*idx, options);
  }
  if (const std::optional<std::string> part = top.part_folder(options.purpose)) {
    Source source = open_folder(folder / *part, options);
    source.has_validation = top.has_validation_folder();
    return source;
  }

  // A few previews may lie beside the arrays, or a table beside the images.
  const ImageFolder images = ImageFolder::scan(top, options);
  auto arrays = files_ending_in(top.others, {".h5", ".hdf5", ".hdf", ".mat", ".npy", ".npz"});
  const auto tables = files_ending_in(top.others, {".csv", ".tsv"});
  if (images.files.size() > std::ssize(arrays) + std::ssize(tables)) {
    std::optional<Source> paired = open_paired_images(images, options);
    return paired ? *std::move(paired) : open_class_folders(images, options);
  }
  // A pack beside other data was made from that, and is no part of it.
  if (arrays.size() + tables.size() > 1) {
    std::vector<Path> unpacked = arrays;
    std::erase_if(unpacked, [](const Path& file) { return !part_of(file) && is_pack(file); });
    if (!unpacked.empty() || !tables.empty()) arrays = std::move(unpacked);
  }
  if (!arrays.empty()) return open_files(folder, arrays, options, open_array_set);
  if (!tables.empty()) return open_files(folder, tables, options, open_tables);
  throw InputError(fmt::format("the folder {} holds no images, arrays or tables.", folder.string()),
                   "Check the path. docs/sources.md shows how a folder of each kind is laid out.");
}

}  // namespace trainer
