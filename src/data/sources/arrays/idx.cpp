// IDX, the format of MNIST: two zero bytes, a type code, the rank, each size in 32 bits, and then
// the numbers. All of it is big-endian.

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "data/cache/cached_copy.h"
#include "data/sources/arrays/plain_array.h"
#include "data/sources/sources.h"
#include "formats/byte_order.h"
#include "formats/gzip.h"

namespace trainer {
namespace {

namespace fs = std::filesystem;

struct Header {
  NumberFormat format;
  Shape shape;

  std::uint64_t bytes() const { return 4 + 4 * shape.size(); }
};

std::optional<NumberFormat> format_of(unsigned char code) {
  using Kind = NumberFormat::Kind;
  switch (code) {
    case 0x08: return {{Kind::unsigned_integer, 1, true}};
    case 0x09: return {{Kind::signed_integer, 1, true}};
    case 0x0b: return {{Kind::signed_integer, 2, true}};
    case 0x0c: return {{Kind::signed_integer, 4, true}};
    case 0x0d: return {{Kind::floating, 4, true}};
    case 0x0e: return {{Kind::floating, 8, true}};
    default: return std::nullopt;
  }
}

std::optional<Header> read_header(const Path& path) {
  constexpr std::size_t kMaxRank = 7;
  const std::string head = inflated_head(File::open(path), 4 + 4 * kMaxRank);
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(head[i]); };
  if (head.size() < 8 || byte(0) != 0 || byte(1) != 0) return std::nullopt;
  const std::optional<NumberFormat> format = format_of(byte(2));
  const std::size_t rank = byte(3);
  if (!format || rank == 0 || head.size() < 4 + 4 * rank) return std::nullopt;
  Header header{*format, Shape(rank)};
  const Fields fields{head, std::endian::big};
  for (std::size_t i = 0; i < rank; ++i) header.shape[i] = fields.at<std::uint32_t>(4 + 4 * i);
  return header;
}

StoredBytes inflated(const SharedDataFile& original, std::uint64_t size,
                     const SourceOptions& options) {
  const File file = File::open(original->path());
  const auto refuse = [&] {
    throw InputError(file.path().string() + " is damaged: its length is not what its header says.",
                     "Download or copy it again.");
  };
  return cached_copy({original, "", size}, options, [&](CopyWriter& copy) {
    inflate_all(file, [&](std::string_view piece) {
      if (copy.written() + piece.size() > size) refuse();
      copy.append(piece);
    });
    if (copy.written() < size) refuse();
  });
}

ArrayEntry entry_for(const std::string& name, const Path& path, const SourceOptions& options) {
  const auto file = std::make_shared<const DataFile>(path);
  const std::optional<Header> header = read_header(path);
  if (!header) {
    throw InputError(path.string() + " is not an IDX file.", "Download or copy it again.");
  }
  const auto open = [=] {
    const std::uint64_t size = header->bytes() + header->format.bytes_of(header->shape);
    const StoredBytes bytes =
        is_gzip(File::open(path).head(2)) ? inflated(file, size, options) : StoredBytes::of(file);
    return open_plain({bytes.after(header->bytes()), header->format, header->shape});
  };
  return {name, header->shape, open};
}

/// The files of a folder whose names hold `word`, sorted, so that a plain one precedes its .gz.
std::vector<Path> files_with(const Path& folder, std::string_view word) {
  std::vector<Path> files;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && name.find(word) != std::string::npos && entry.is_regular_file()) {
      files.push_back(folder / name);
    }
  }
  std::ranges::sort(files);
  return files;
}

/// train-images-idx3-ubyte goes with train-labels-idx1-ubyte.
std::optional<Path> labels_beside(const Path& images) {
  const std::string name = images.filename().string();
  const std::size_t at = name.rfind("images");
  if (at == std::string::npos) return std::nullopt;
  const std::string start = name.substr(0, at) + "labels";
  for (const Path& file : files_with(images.parent_path(), start)) {
    if (file.filename().string().starts_with(start) && is_idx_file(file)) return file;
  }
  return std::nullopt;
}

}  // namespace

bool is_idx_file(const Path& path) { return read_header(path).has_value(); }

std::optional<Path> idx_images_among(const FileList& files, Purpose purpose) {
  const auto holding = [&](std::string_view word) {
    return files.where([&](std::string_view name) {
      if (name.find(word) == std::string_view::npos) return false;
      return name.find("ubyte") != std::string_view::npos || is_idx_file(files.root() / name);
    });
  };
  const std::string folder = files.root().string();
  const Names words =
      purpose == Purpose::training ? Names{"train-images"} : Names{"t10k-images", "test-images"};
  for (const std::string& word : words) {
    const FileList found = holding(word);
    if (found.size() == 0) continue;
    const std::string_view first = found.name(0), last = found.name(found.size() - 1);
    if (last.starts_with(first)) return found.path(0);
    throw InputError(
        fmt::format("the folder {} holds several sets, such as {} and {}.", folder, first, last),
        "Give the path of one images file.");
  }
  if (holding("-images").size() == 0) return std::nullopt;
  throw InputError(fmt::format("the folder {} holds no file like {}-idx3-ubyte.", folder, words[0]),
                   "Give the path of one images file.");
}

Source open_idx(const Path& images, const SourceOptions& options) {
  Source source{images, {entry_for("x", images, options)}};
  if (const std::optional<Path> labels = labels_beside(images)) {
    source.arrays.push_back(entry_for("y", *labels, options));
  }
  return source;
}

}  // namespace trainer
