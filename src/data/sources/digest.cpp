#include "data/sources/digest.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace trainer {
namespace {

/// `read(offset, count)` gives some of the bytes.
template <class Read>
std::uint64_t digest_of_pieces(std::uint64_t size, const Read& read) {
  constexpr std::uint64_t kPiece = 1U << 13U, kAtOnce = 1U << 20U;
  std::uint64_t hash = stable_hash(std::to_string(size));
  if (size > 3 * kPiece) {
    const std::string middle = read((size - kPiece) / 2, kPiece);
    if (!is_mostly_blank(middle)) {
      return stable_hash(read(0, kPiece) + middle + read(size - kPiece, kPiece), hash);
    }
  }
  for (std::uint64_t offset = 0; offset < size; offset += kAtOnce) {
    hash = stable_hash(read(offset, std::min(kAtOnce, size - offset)), hash);
  }
  return hash;
}

}  // namespace

bool is_mostly_blank(std::string_view bytes) {
  std::array<std::size_t, 256> counts{};
  for (const char byte : bytes) ++counts[static_cast<unsigned char>(byte)];
  // Small whole numbers in wide types are mostly zeros too, but take many other values.
  constexpr std::int64_t kFewValues = 16;
  return std::ranges::count_if(counts, [](std::size_t count) { return count > 0; }) <= kFewValues &&
         2 * std::ranges::max(counts) >= bytes.size();
}

std::uint64_t digest_of_contents(std::string_view contents) {
  return digest_of_pieces(contents.size(), [&](std::uint64_t offset, std::uint64_t count) {
    return std::string(contents.substr(offset, count));
  });
}

std::optional<std::uint64_t> digest_of_file(const Path& path) {
  std::error_code missing;
  if (path.empty() || !std::filesystem::is_regular_file(path, missing)) return std::nullopt;
  const File file = File::open(path);
  return digest_of_pieces(file.size(), [&](std::uint64_t offset, std::uint64_t count) {
    std::string bytes(count, '\0');
    file.read_at(offset, bytes.data(), count);
    return bytes;
  });
}

}  // namespace trainer
