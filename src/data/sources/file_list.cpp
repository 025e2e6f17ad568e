#include "data/sources/file_list.h"

#include <algorithm>

#include "base/error.h"

namespace trainer {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Takes the digits off the front of `text`, and gives them without leading zeros.
std::string_view take_number(std::string_view& text) {
  while (text.starts_with('0')) text.remove_prefix(1);
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

bool precedes_naturally(std::string_view first, std::string_view second) {
  std::string_view a = first, b = second;
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view one = take_number(a), other = take_number(b);
      if (one != other) return std::pair(one.size(), one) < std::pair(other.size(), other);
    } else if (a[0] != b[0]) {
      return a < b;
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? first < second : a.empty();
}

void FileList::add(std::string_view name) {
  if (letters_->size() + name.size() >= UINT32_MAX) {
    throw InputError("the names of the files in " + root_.string() + " take more than 4 GiB.",
                     "Store the samples in HDF5 files.");
  }
  starts_.push_back(letters_->size());
  letters_->append(name).push_back('\0');
}

void FileList::sort_from(std::int64_t first) {
  const auto name_at = [&](std::uint32_t start) { return std::string_view(&(*letters_)[start]); };
  std::ranges::sort(starts_.begin() + first, starts_.end(), precedes_naturally, name_at);
}

FileList FileList::select(const std::vector<std::int64_t>& indices) const {
  FileList selected(root_);
  selected.letters_ = letters_;
  selected.starts_.reserve(indices.size());
  for (const std::int64_t index : indices) selected.starts_.push_back(starts_[index]);
  return selected;
}

std::span<const KeyedFile> with_key(const std::vector<KeyedFile>& sorted, std::uint64_t key) {
  return {std::ranges::lower_bound(sorted, key, {}, &KeyedFile::first),
          std::ranges::upper_bound(sorted, key, {}, &KeyedFile::first)};
}

FileList FileList::where(const std::function<bool(std::string_view)>& test) const {
  FileList selected = select({});
  for (std::int64_t i = 0; i < size(); ++i) {
    if (test(name(i))) selected.starts_.push_back(starts_[i]);
  }
  return selected;
}

}  // namespace trainer
