#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>

#include "base/error.h"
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

class JoinedArray : public Array {
 public:
  explicit JoinedArray(const Parts& parts) {
    Sample sample;
    for (const auto& [file, entry] : parts) {
      require_same_samples(parts.front(), file, entry.shape);
      if (entry.shape[0] == 0) continue;
      arrays_.push_back(entry.open());
      starts_.push_back(starts_.back() + entry.shape[0]);
      arrays_.back()->read(0, {}, sample);
      has_floats_ = has_floats_ || !sample.holds_bytes();
    }
  }

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    const std::size_t part = part_of(index);
    arrays_[part]->read(index - starts_[part], hint, sample);
    if (!has_floats_ || !sample.holds_bytes()) return;
    const Sample bytes = sample;
    bytes.to_floats(sample.make_floats(bytes.shape()).data());
  }

 private:
  static void require_same_samples(const Part& first, const Path& file, const Shape& shape) {
    if (without_batch(shape) == without_batch(first.entry.shape)) return;
    throw InputError(fmt::format("{} has the shape {} in {}, but {} in {}.",
                                 in_quotes(first.entry.name), to_string(first.entry.shape),
                                 first.file.string(), to_string(shape), file.string()),
                     "The files of one set may differ only in their number of samples.");
  }

  std::size_t part_of(std::int64_t index) const {
    return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
  }

  std::vector<std::unique_ptr<Array>> arrays_;
  std::vector<std::int64_t> starts_{0};
  bool has_floats_ = false;
};

/// Every part stays open, and the usual limit is only 1,024 files.
void allow_many_open_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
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
  allow_many_open_files();
  Source set{folder};
  std::map<std::string, Parts> parts_by_name;
  for (const Path& file : files) {
    Source part = open_part(file, options, files.size());
    for (const ArrayEntry& entry : part.arrays) parts_by_name[entry.name].push_back({file, entry});
    set.others.insert(set.others.end(), part.others.begin(), part.others.end());
    if (set.remarks.empty()) set.remarks = part.remarks;
    options.progress("files", &file - files.data() + 1);
  }

  const Parts* longest = nullptr;
  for (const auto& [name, parts] : parts_by_name) {
    ArrayEntry entry = parts.front().entry;
    entry.shape[0] = length_of(parts);
    if (parts.size() > 1) {
      entry.open = [parts = parts] { return std::make_unique<JoinedArray>(parts); };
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
