#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "data/cache/cached_copy.h"
#include "data/sources/arrays/joined_array.h"
#include "data/sources/sources.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace trainer {
namespace {

struct Part {
  Path file;
  ArrayEntry entry;
};
using Parts = std::vector<Part>;

std::unique_ptr<Array> open_joined(const Parts& parts, const SourceOptions& options) {
  const Part& first = parts.front();
  std::vector<ArrayRange> ranges;
  for (const auto& [file, entry] : parts) {
    if (without_batch(entry.shape) != without_batch(first.entry.shape)) {
      throw InputError(fmt::format("{} has the shape {} in {}, but {} in {}.",
                                   in_quotes(first.entry.name), to_string(first.entry.shape),
                                   first.file.string(), to_string(entry.shape), file.string()),
                       "The files of one set may differ only in their number of samples.");
    }
    if (entry.shape[0] > 0) ranges.push_back({entry.open(), 0, entry.shape[0]});
    options.progress("files", std::ssize(ranges));
  }
  return join_arrays(std::move(ranges), without_batch(first.entry.shape));
}

/// Were its other arrays broken too, the file's samples would go missing unnoticed.
[[noreturn]] void refuse_broken_part(const std::string& name, const Path& broken,
                                     const Path& sound) {
  throw InputError(fmt::format("{} is an array in {}, but in {} it is a broken link or holds no "
                               "numbers.",
                               in_quotes(name), sound.string(), broken.string()),
                   "Copy the file that it links to, save it again, or move it out of the folder.");
}

/// images.npy and images_007.npy hold "images", and 007.npy holds "x".
std::string array_name_of(const Path& file) {
  std::string stem = file.stem().string();
  const std::size_t last = stem.find_last_not_of("0123456789");
  if (last == std::string::npos) return "x";
  if (last > 0 && (stem[last] == '_' || stem[last] == '-')) stem.resize(last);
  return stem;
}

Source open_part(const Path& path, const SourceOptions& options, std::size_t part_count) {
  const File file = File::open(path);
  if (ZipArchive::has_signature(file)) return open_npz(path, options);
  if (!NpyHeader::has_signature(file.head(NpyHeader::kMaxBytes))) {
    return open_hdf5(path, options, kHeldArrayBytes / part_count);
  }
  const std::string stem = path.stem().string();
  const bool named =
      std::ranges::count(options.inputs, stem) > 0 || std::ranges::count(options.targets, stem) > 0;
  return open_npy(path, named ? stem : array_name_of(path), options);
}

std::int64_t length_of(const Parts& parts) {
  std::int64_t length = 0;
  for (const Part& part : parts) length += std::min(part.entry.shape[0], kMaxElements + 1);
  return length;
}

/// Equal totals would hide that the samples and their labels have slipped apart.
void require_in_step(const Parts& one, const Parts& other) {
  if (one.size() != other.size() || length_of(one) != length_of(other)) return;
  for (std::size_t i = 0; i < one.size(); ++i) {
    if (one[i].entry.shape[0] == other[i].entry.shape[0]) continue;
    throw InputError(
        fmt::format("{} in {} has {}, but {} in {} has {}.", in_quotes(one[i].entry.name),
                    one[i].file.string(), counted(one[i].entry.shape[0], "sample"),
                    in_quotes(other[i].entry.name), other[i].file.string(),
                    with_commas(other[i].entry.shape[0])),
        "Give every sample one entry in each array.");
  }
}

}  // namespace

Source open_array_set(const Path& folder, const std::vector<Path>& files,
                      const SourceOptions& options) {
  const SourceOptions of_parts = sharing_copies(files, options);
  std::map<std::string, Path> holders_of_others;
  Source set{folder};
  std::map<std::string, Parts> parts_by_name;
  for (const Path& file : files) {
    Source part = open_part(file, of_parts, files.size());
    for (const ArrayEntry& entry : part.arrays) parts_by_name[entry.name].push_back({file, entry});
    for (const std::string& name : part.others) {
      if (holders_of_others.emplace(name, file).second) set.others.push_back(name);
    }
    if (set.remarks.empty()) set.remarks = part.remarks;
    options.progress("files", &file - files.data() + 1);
  }

  const Parts* longest = nullptr;
  for (const auto& [name, parts] : parts_by_name) {
    ArrayEntry entry = parts.front().entry;
    entry.shape[0] = length_of(parts);
    if (parts.size() > 1) {
      entry.open = [parts = std::make_shared<const Parts>(parts), options] {
        return open_joined(*parts, options);
      };
    }
    if (const auto broken = holders_of_others.find(name); broken != holders_of_others.end()) {
      entry.open = [broken = *broken, sound = parts.front().file]() -> std::unique_ptr<Array> {
        refuse_broken_part(broken.first, broken.second, sound);
      };
    }
    set.arrays.push_back(entry);
    if (longest != nullptr) require_in_step(*longest, parts);
    if (longest == nullptr || length_of(parts) > length_of(*longest)) longest = &parts;
  }
  if (options.split_by == "file" && longest != nullptr && length_of(*longest) <= kMaxElements) {
    for (std::int32_t i = 0; i < std::ssize(*longest); ++i) {
      set.groups.insert(set.groups.end(), (*longest)[i].entry.shape[0], i);
    }
  }
  set.remarks.push_back(fmt::format("Read {} as one set.", counted(std::ssize(files), "file")));
  return set;
}

}  // namespace trainer
