#include "data/sources/images/image_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/error.h"
#include "data/sources/names.h"
#include "formats/dicom/dicom.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

bool is_litter(std::string_view name) {
  constexpr std::array<std::string_view, 7> kLitter{
      "__MACOSX", "@eaDir", "__pycache__", "Thumbs.db", "desktop.ini", "lost+found", "DICOMDIR"};
  return name.starts_with('.') || std::ranges::count(kLitter, name) > 0;
}

/// Only a name that says nothing costs a look into the file.
bool is_image(const fs::directory_entry& entry, const std::string& name) {
  if (has_image_extension(name)) return true;
  constexpr std::array<std::string_view, 8> kOthers{".txt", ".json", ".xml", ".csv",
                                                    ".npy", ".npz",  ".h5",  ".mat"};
  std::error_code unreadable;
  return std::ranges::none_of(kOthers, [&](auto extension) { return name.ends_with(extension); }) &&
         entry.is_regular_file(unreadable) && has_image_signature(File::open(entry.path()));
}

/// A plain "train", or else the only folder of its part, where all parts are named alike.
/// Beside a folder of masks, train_images is no part of its own.
std::optional<std::string> folder_of_part(const Names& folders, Purpose part) {
  Names found;
  std::set<std::string> rests;
  for (const std::string& folder : folders) {
    if (part_named(lower_case(folder)) == part) return folder;
  }
  for (const std::string& folder : folders) {
    const PartName name(folder);
    if (is_word_for_masks(name.rest)) return std::nullopt;
    if (!name.part || name.is_glued) continue;
    rests.insert(name.rest);
    if (name.part == part) found.push_back(folder);
  }
  return found.size() == 1 && rests.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

class Scanner {
 public:
  Scanner(ImageFolder& result, const SourceOptions& options, bool takes_numpy)
      : result_(result), options_(options), listing_options_(options), takes_numpy_(takes_numpy) {
    listing_options_.progress = [this](std::string_view things, std::int64_t done) {
      options_.progress(things, result_.files.size() + done);
    };
  }

  void add_folder(const std::string& relative, int depth) {
    const Path path = result_.files.root() / relative;
    require_shallow(path, depth);
    const FolderListing listing(path, listing_options_);
    if (const auto part = depth == 1 ? listing.part_folder(options_.purpose) : std::nullopt) {
      result_.has_validation = result_.has_validation || listing.has_validation_folder();
      return add_folder(relative + '/' + *part, depth + 1);
    }
    const std::string prefix = relative + '/';
    add_files(listing, prefix);
    for (const std::string& name : listing.folders) add_folder(prefix + name, depth + 1);
  }

  void add_files(const FolderListing& listing, const std::string& prefix) {
    for (std::int64_t i = 0; i < listing.images.size(); ++i) {
      result_.files.add(prefix + std::string(listing.images.name(i)));
    }
    for (std::int64_t i = 0; i < listing.others.size(); ++i) {
      const std::string name = prefix + std::string(listing.others.name(i));
      numpy_files += is_numpy_name(name) ? 1 : 0;
      if (takes_numpy_ && listing.images.size() == 0 && is_numpy_name(name)) {
        result_.files.add(name);
      } else if (ignored++ == 0) {
        first_ignored = name;
      }
    }
  }

  std::int64_t ignored = 0, numpy_files = 0;
  std::string first_ignored;

 private:
  ImageFolder& result_;
  const SourceOptions& options_;
  SourceOptions listing_options_;
  bool takes_numpy_;
};

}  // namespace

void require_shallow(const Path& folder, std::int64_t depth) {
  constexpr int kMaxDepth = 16;
  if (depth <= kMaxDepth) return;
  throw InputError(fmt::format("{} lies more than {} folders deep.", folder.string(), kMaxDepth),
                   "Remove the link that leads back to a folder above it.");
}

FolderListing::FolderListing(const Path& folder, const SourceOptions& options)
    : images(folder), others(folder) {
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    if (is_litter(name) || options.is_result(*entry)) continue;
    std::error_code broken_link;
    if (!entry->is_directory(broken_link)) {
      (is_image(*entry, name) ? images : others).add(name);
    } else if (options.takes_volumes() && is_dicom_series(entry->path())) {
      images.add(name);
    } else {
      folders.push_back(name);
    }
    options.progress("files", images.size());
  }
  if (failure) {
    throw InputError(fmt::format("cannot list {}: {}.", folder.string(), failure.message()),
                     "Check the folder's permissions.");
  }
  std::ranges::sort(folders, precedes_naturally);
  images.sort_from(0);
  others.sort_from(0);
}

std::optional<std::string> FolderListing::part_folder(Purpose purpose) const {
  const auto has = [&](Purpose part) { return folder_of_part(folders, part).has_value(); };
  // Beside "bus" and "car", a lone "train" is a class.
  const bool has_parts = has(Purpose::training) &&
                         (folders.size() == 1 || has(Purpose::validation) || has(Purpose::testing));
  if (!has_parts) return std::nullopt;
  if (const auto part = part_for(purpose, has)) return folder_of_part(folders, *part);
  throw InputError(images.root().string() + " has no val or test folder to validate on.",
                   "Hold out a part of the training data with --validation-split.");
}

bool FolderListing::has_validation_folder() const {
  return folder_of_part(folders, Purpose::validation).has_value();
}

ImageFolder ImageFolder::scan(const FolderListing& top, const SourceOptions& options,
                              bool takes_numpy) {
  ImageFolder result{FileList(top.images.root())};
  Scanner scanner(result, options, takes_numpy);
  scanner.add_files(top, "");
  result.loose_files = result.files.size();
  for (const std::string& name : top.folders) {
    const std::int64_t first = result.files.size(), numpy_files = scanner.numpy_files;
    scanner.add_folder(name, 1);
    if (result.files.size() > first) {
      result.subfolders.push_back({name, first, result.files.size()});
    } else {
      if (scanner.numpy_files > numpy_files) result.numpy_folders.push_back(name);
      result.remarks.push_back(fmt::format("The folder {} holds no images.", in_quotes(name)));
    }
  }
  if (scanner.ignored > 0) {
    result.remarks.push_back(fmt::format("Ignored {} of other kinds, such as {}.",
                                         counted(scanner.ignored, "file"),
                                         in_quotes(scanner.first_ignored)));
  }
  return result;
}

const ImageFolder::Subfolder* ImageFolder::find(std::string_view name) const {
  if (name.ends_with('/')) name.remove_suffix(1);
  const auto found = std::ranges::find(subfolders, name, &Subfolder::name);
  return found == subfolders.end() ? nullptr : &*found;
}

FileList ImageFolder::files_between(std::int64_t first, std::int64_t end) const {
  std::vector<std::int64_t> indices(end - first);
  std::iota(indices.begin(), indices.end(), first);
  return files.select(indices);
}

}  // namespace trainer
