#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/cache/cached_copy.h"
#include "data/sources/arrays/plain_array.h"
#include "data/sources/sources.h"
#include "formats/axes.h"
#include "formats/npy.h"
#include "formats/zip.h"

namespace trainer {
namespace {

/// `locate` finds the whole .npy file, which may lie in a larger one.
void add_array(Source& source, const std::string& name, const NpyHeader& header,
               const SourceOptions& options, const std::function<StoredBytes()>& locate) {
  if (!header.format || header.shape.empty()) return source.others.push_back(name);
  const auto open = [=] {
    PlainNumbers numbers{locate().after(header.values_at), *header.format, header.shape};
    if (!header.column_major) return open_plain(std::move(numbers));
    numbers.shape = reversed(header.shape);
    return open_column_major(std::move(numbers), name, options);
  };
  source.arrays.push_back({name, header.shape, open});
}

[[noreturn]] void refuse_objects(const std::string& subject) {
  throw InputError(subject + " holds pickled Python objects, which are never run.",
                   "If you trust it, load it with allow_pickle=True, and save "
                   "numpy.stack(array).astype('float32') instead.");
}

void refuse_other_archives(const ZipArchive& zip) {
  const auto holds = [&](std::string_view extension) {
    return std::ranges::any_of(zip.entries(),
                               [&](const auto& entry) { return entry.name.ends_with(extension); });
  };
  if (holds(".npy")) return;
  if (holds("/data.pkl")) refuse_pickle(zip.path());
  if (holds("workbook.xml") || holds("content.xml")) {
    throw InputError(zip.path().string() + " is a spreadsheet.", "Save its sheet as CSV.");
  }
  throw InputError(zip.path().string() + " is a ZIP archive without NumPy arrays.",
                   "Unpack it, and give the folder.");
}

/// The archive is opened anew, so that thousands of shards need not stay open.
StoredBytes locate(const SharedDataFile& file, const ZipArchive::Entry& entry,
                   const NpyHeader& header, const SourceOptions& options) {
  file->require_unchanged();
  const ZipArchive zip(file->path());
  if (entry.size - header.values_at != header.format->bytes_of(header.shape)) {
    throw InputError(
        fmt::format("{} in {} does not have the length of an array of shape {}.",
                    in_quotes(entry.name), zip.path().string(), to_string(header.shape)),
        "Download or save it again.");
  }
  if (const auto offset = zip.offset_of(entry)) return StoredBytes::of(file, *offset);
  return cached_copy({file, entry.name, entry.size}, options, [&](CopyWriter& copy) {
    zip.stream(entry, [&](std::string_view piece) { copy.append(piece); });
  });
}

}  // namespace

void refuse_pickle(const Path& path) {
  throw InputError(path.string() + " is a Python pickle, which is never run: it could do anything.",
                   "If you trust it, load it in Python, and save its arrays with "
                   "numpy.savez('data.npz', x=images, y=labels).");
}

Source open_npy(const Path& path, const std::string& array_name, const SourceOptions& options) {
  const auto file = std::make_shared<const DataFile>(path);
  const auto header = NpyHeader::parse(File::open(path).head(NpyHeader::kMaxBytes), path.string());
  if (header.pickled) refuse_objects(path.string());
  Source source{path};
  add_array(source, array_name, header, options, [=] { return StoredBytes::of(file); });
  return source;
}

Source open_npz(const Path& path, const SourceOptions& options) {
  const auto file = std::make_shared<const DataFile>(path);
  const ZipArchive zip(path);
  refuse_other_archives(zip);
  Source source{path};
  std::string pickled;
  std::uint64_t largest = 0;
  for (const ZipArchive::Entry& entry : zip.entries()) {
    if (!entry.name.ends_with(".npy") || entry.name.starts_with("__MACOSX/")) continue;
    const std::string name = entry.name.substr(0, entry.name.rfind('.'));
    const std::string subject = fmt::format("{} in {}", in_quotes(name), path.string());
    const auto header = NpyHeader::parse(zip.head(entry, NpyHeader::kMaxBytes), subject);
    add_array(source, name, header, options, [=] { return locate(file, entry, header, options); });
    if (entry.size > largest) pickled = header.pickled ? subject : "";
    largest = std::max(largest, entry.size);
    options.progress("arrays", std::ssize(source.arrays));
  }
  // Small pickled notes may stand beside the samples, unread.
  if (!pickled.empty() && options.inputs.empty()) refuse_objects(pickled);
  return source;
}

}  // namespace trainer
