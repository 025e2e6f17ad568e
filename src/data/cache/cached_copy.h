#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "data/sources/source.h"

namespace trainer {

/// A copy that is being written.
class CopyWriter {
 public:
  CopyWriter(const Path& draft, std::uint64_t size, const SourceOptions& options);
  CopyWriter(const CopyWriter&) = delete;
  CopyWriter& operator=(const CopyWriter&) = delete;
  ~CopyWriter();

  void write_at(std::uint64_t offset, std::string_view bytes);
  void append(std::string_view bytes) { write_at(written_, bytes); }
  std::uint64_t written() const { return written_; }

 private:
  int descriptor_;
  std::uint64_t written_ = 0;
  const SourceOptions& options_;
};

/// Whether the cache's limit and its disk have room for such a copy, or it is already there.
bool can_cache_copy(const Path& original, const std::string& part, std::uint64_t size,
                    const SourceOptions& options);

/// A part of `original` in a form that can be read in any order. `write` makes it in the cache
/// folder, once for all of the host's ranks and for later runs, and again if the original changes.
File cached_copy(const Path& original, const std::string& part, std::uint64_t size,
                 const SourceOptions& options, const std::function<void(CopyWriter&)>& write);

}  // namespace trainer
