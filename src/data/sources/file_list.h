#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trainer {

/// The names of many files under one folder. Each costs its letters and five bytes, where a path
/// would cost hundreds. Copies share the letters.
class FileList {
 public:
  explicit FileList(Path root) : root_(std::move(root)) {}

  const Path& root() const { return root_; }
  std::int64_t size() const { return std::ssize(starts_); }
  /// Relative to the root, unless it was added as an absolute path.
  std::string_view name(std::int64_t index) const { return &(*letters_)[starts_[index]]; }
  Path path(std::int64_t index) const { return root_ / name(index); }

  void add(std::string_view name);
  /// Puts those from `first` on in natural order.
  void sort_from(std::int64_t first);
  FileList select(const std::vector<std::int64_t>& indices) const;
  FileList where(const std::function<bool(std::string_view name)>& test) const;

 private:
  Path root_;
  std::shared_ptr<std::string> letters_ = std::make_shared<std::string>();
  std::vector<std::uint32_t> starts_;
};

/// A hash of what a file is found by, or the index of the file that it goes with, and its own
/// index.
using KeyedFile = std::pair<std::uint64_t, std::int64_t>;
std::span<const KeyedFile> with_key(const std::vector<KeyedFile>& sorted, std::uint64_t key);

/// As people count: 2.png precedes 10.png. It does not depend on the locale.
bool precedes_naturally(std::string_view first, std::string_view second);

}  // namespace trainer
