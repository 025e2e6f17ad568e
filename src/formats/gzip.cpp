#include "formats/gzip.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

#include "base/error.h"

namespace trainer {
namespace {

constexpr std::size_t kGzipPieceBytes = 1U << 18U;
constexpr int kGzipWindow = MAX_WBITS + 16;

class Inflater {
 public:
  Inflater() {
    if (inflateInit2(&stream_, kGzipWindow) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  void give(std::string_view input) {
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = input.size();
  }

  /// Fewer only when the input is used up, or damaged.
  std::string take(std::size_t count) {
    std::string bytes(count, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_out = count;
    do {
      // A file may hold several members, as bgzip writes them, and then padding.
      if (status_ == Z_STREAM_END) {
        if (stream_.avail_in == 0 || *stream_.next_in == 0) break;
        inflateReset(&stream_);
      }
      status_ = inflate(&stream_, Z_NO_FLUSH);
    } while (status_ == Z_STREAM_END && stream_.avail_out > 0);
    bytes.resize(count - stream_.avail_out);
    return bytes;
  }

  void pass_on(std::string_view input, const ByteSink& sink) {
    give(input);
    for (std::string piece; !(piece = take(kGzipPieceBytes)).empty();) sink(piece);
  }

  void require_end(const std::string& name) const {
    if (status_ == Z_STREAM_END) return;
    throw InputError(fmt::format("{} is damaged: {}.", name,
                                 stream_.msg != nullptr ? stream_.msg : "unexpected end of file"),
                     "Download or copy it again.");
  }

 private:
  z_stream stream_{};
  int status_ = Z_OK;
};

}  // namespace

std::string inflated_head(std::string_view head, std::size_t count) {
  if (!is_gzip(head)) return std::string(head.substr(0, count));
  Inflater inflater;
  inflater.give(head.substr(0, kGzipPieceBytes));
  return inflater.take(count);
}

std::string inflated_head(const File& file, std::size_t count) {
  constexpr std::size_t kRoomForGzipHeader = 4096;
  return inflated_head(file.head(count + kRoomForGzipHeader), count);
}

void inflate_all(std::string_view bytes, const std::string& name, const ByteSink& take) {
  if (!is_gzip(bytes)) return take(bytes);
  Inflater inflater;
  for (std::size_t at = 0; at < bytes.size(); at += kGzipPieceBytes) {
    inflater.pass_on(bytes.substr(at, kGzipPieceBytes), take);
  }
  inflater.require_end(name);
}

void inflate_all(const File& file, const ByteSink& take) {
  const bool is_gzipped = is_gzip(file.head(2));
  Inflater inflater;
  std::string input;
  for (std::uint64_t at = 0, size = file.size(); at < size; at += input.size()) {
    input.resize(std::min<std::uint64_t>(kGzipPieceBytes, size - at));
    file.read_at(at, input.data(), input.size());
    is_gzipped ? inflater.pass_on(input, take) : take(input);
  }
  if (is_gzipped) inflater.require_end(file.path().string());
}

std::string gzipped(std::string_view bytes) {
  ensure(bytes.size() < UINT32_MAX / 4 * 3, "zlib takes the bytes in one call");
  constexpr int kDefaultMemoryLevel = 8;
  z_stream stream{};
  std::string packed(compressBound(bytes.size()) + 32, '\0');  // The rest is gzip's framing.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, kDefaultMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  ensure(status == Z_STREAM_END, "zlib's bound leaves room for all");
  return packed;
}

}  // namespace trainer
