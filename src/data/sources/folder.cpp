// Tells what kind of data a folder holds.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/files/file_entries.h"
#include "data/sources/files/numpy_files.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"
#include "data/sources/pack/pack.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

const Names kTableExtensions{".csv", ".tsv"};

std::vector<Path> files_with_extension(const FileList& files, const Names& extensions) {
  std::vector<Path> paths;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const std::string extension = lower_case(Path(files.name(i)).extension().native());
    if (std::ranges::count(extensions, extension) > 0) paths.push_back(files.path(i));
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

/// The sub-folder that holds all of the part that is asked for.
std::optional<std::string> part_to_enter(const FolderListing& top, std::int64_t data_files,
                                         const SourceOptions& options) {
  const auto is_folder = [&](const std::string& name) { return is_among(name, top.folders); };
  if (std::ranges::any_of(options.inputs, is_folder) &&
      (options.insists_on_inputs || std::ranges::any_of(options.targets, is_folder))) {
    return std::nullopt;
  }
  std::optional<std::string> part = top.part_folder(options.purpose);
  // train_plots and test_plots may lie beside the data.
  if (part && data_files > 0 && !PartName(*part).rest.empty() &&
      FileTree(top.others.root() / *part, options).samples.size() <= data_files) {
    return std::nullopt;
  }
  return part;
}

/// In train_images/{id_code}.png with --targets diagnosis, both are columns of a table.
bool names_columns(const FolderListing& top, const SourceOptions& options) {
  const std::vector<Path> tables = files_with_extension(top.others, kTableExtensions);
  if (tables.empty() || options.inputs.empty()) return false;
  // labels.csv does not list what is to be predicted, but test.csv does.
  const auto is_named_for_part = [](const Path& table) { return part_of(table).has_value(); };
  if (options.target_count == 0 && std::ranges::none_of(tables, is_named_for_part)) return false;
  const PathPattern first(options.inputs[0]);
  const auto is_column = [&](const std::string& name) {
    return !PathPattern::is_pattern(name) && !first.field(name) && name != "x" &&
           !is_among(name, top.folders);
  };
  if (!options.targets.empty()) return std::ranges::any_of(options.targets, is_column);
  return options.target_count > 0 && !first.field("class") && !first.field("label");
}

/// Whether sub-folders of .npy files are meant, and are not just features that someone has kept.
bool takes_numpy_folders(const ImageFolder& images, bool has_tables, const SourceOptions& options) {
  const auto is_meant = [&](const std::string& name) {
    const std::string rest = PartName(name).rest;
    return is_among(name, options.inputs) || is_among(name, options.targets) ||
           is_among(name, options.weights) ||
           (!wants_flat_targets(options) && (is_word_for_images(rest) || is_word_for_masks(rest)));
  };
  if (images.numpy_folders.empty()) return false;
  if (std::ranges::any_of(images.numpy_folders, is_meant)) return true;
  return images.files.size() == 0 && !has_tables;
}

Source open_files_of_samples(const ImageFolder& folder, const SourceOptions& options) {
  std::optional<Source> paired = open_paired_images(folder, options);
  return paired ? *std::move(paired) : open_class_folders(folder, options);
}

/// Nothing where the files at the top are the data: a few previews may lie beside arrays or tables.
std::optional<Source> open_samples(const FolderListing& top, const std::vector<Path>& arrays,
                                   std::int64_t tables, const SourceOptions& options) {
  const ImageFolder images = ImageFolder::scan(top, options);
  if (arrays.empty() && takes_numpy_folders(images, tables > 0, options)) {
    return open_files_of_samples(ImageFolder::scan(top, options, true), options);
  }
  if (images.files.size() > std::ssize(arrays) + tables) {
    return open_files_of_samples(images, options);
  }
  const auto is_sample = [&](const Path& file) {
    return is_numpy_name(file.native()) && !is_among(file.stem().native(), options.inputs);
  };
  if (arrays.empty() || !std::ranges::all_of(arrays, is_sample)) return std::nullopt;
  const NumpyUnit unit = unit_of(top.others, options);
  if (unit == NumpyUnit::shard || (unit == NumpyUnit::neither && images.files.size() == 0)) {
    return std::nullopt;
  }
  return open_files_of_samples(ImageFolder::scan(top, options, true), options);
}

Source open_layout(const Path& folder, const SourceOptions& options) {
  const FolderListing top(folder, options);
  if (const std::optional<Path> idx = idx_images_among(top.others, options.purpose)) {
    return open_idx(*idx, options);
  }
  auto arrays = files_with_extension(top.others, {".h5", ".hdf5", ".hdf", ".mat", ".npy", ".npz"});
  const auto tables = files_with_extension(top.others, kTableExtensions);
  if (const auto part = part_to_enter(top, std::ssize(arrays) + std::ssize(tables), options)) {
    Source source = open_layout(folder / *part, options);
    source.has_validation = top.has_validation_folder();
    return source;
  }
  if (std::optional<Source> source = open_samples(top, arrays, std::ssize(tables), options)) {
    return *std::move(source);
  }
  // A pack beside other data was made from that, and is no part of it.
  if (arrays.size() + tables.size() > 1) {
    std::vector<Path> unpacked = arrays;
    std::int64_t seen = 0;
    std::erase_if(unpacked, [&](const Path& file) {
      options.progress("files", ++seen);
      return !part_of(file) && is_pack(file);
    });
    if (!unpacked.empty() || !tables.empty()) arrays = std::move(unpacked);
  }
  if (!arrays.empty()) return open_files(folder, arrays, options, open_array_set);
  if (!tables.empty()) return open_files(folder, tables, options, open_tables);
  throw InputError(fmt::format("the folder {} holds no images, arrays or tables.", folder.string()),
                   "Check the path. docs/sources.md shows how a folder of each kind is laid out.");
}

std::optional<Source> open_by_patterns(const Path& folder, const SourceOptions& options) {
  if (!has_patterns(options.inputs) && !has_patterns(options.targets)) return std::nullopt;
  const FolderListing top(folder, options);
  if (!names_columns(top, options)) return open_patterns(folder, options);
  return open_files(folder, files_with_extension(top.others, kTableExtensions), options,
                    open_tables);
}

}  // namespace

Source open_folder(const Path& folder, const SourceOptions& options) {
  try {
    std::optional<Source> source = open_by_patterns(folder, options);
    return source ? *std::move(source) : open_layout(folder, options);
  } catch (const LayoutError& error) {
    refuse_layout(error, folder, options);
  }
}

}  // namespace trainer
