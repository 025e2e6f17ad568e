#pragma once

#include <cstdint>
#include <memory>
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

 private:
  Path root_;
  std::shared_ptr<std::string> letters_ = std::make_shared<std::string>();
  std::vector<std::uint32_t> starts_;
};

/// As people count: 2.png precedes 10.png. It does not depend on the locale.
bool precedes_naturally(std::string_view first, std::string_view second);

}  // namespace trainer
