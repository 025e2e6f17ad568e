#include "data/sources/tables/row_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/cache/cache_folder.h"

namespace trainer {

void RowStore::append(std::span<const float> row) {
  constexpr std::size_t kHeldValues = 2U << 20U;
  if (held_.size() + row.size() > kHeldValues) spill();
  held_.insert(held_.end(), row.begin(), row.end());
  ++rows_;
}

RowStore RowStore::select(const std::vector<std::int32_t>& rows) const {
  RowStore selected(width_, cache_folder_);
  std::vector<float> values;
  for (const std::int32_t row : rows) {
    read(row, 1, values);
    selected.append(values);
  }
  return selected;
}

void RowStore::spill() {
  try {
    const CacheFolder folder({cache_folder_});
    const std::size_t bytes = held_.size() * sizeof(float);
    if (folder.free_bytes() < bytes) throw std::runtime_error(folder.path().string() + " is full");
    if (!file_) file_ = folder.create_nameless();
    file_.write_at(spilled_ * sizeof(float), held_.data(), bytes);
  } catch (const std::runtime_error& failure) {
    throw InputError(
        fmt::format("the cache cannot take a large table's numbers: {}.", failure.what()),
        "Choose another folder with --cache-dir.");
  }
  spilled_ += held_.size();
  held_.clear();
}

void RowStore::read(std::int64_t first, std::int64_t count, std::vector<float>& rows) const {
  const std::size_t start = first * width_;
  rows.resize(count * width_);
  const std::size_t from_file = std::min(rows.size(), spilled_ - std::min(start, spilled_));
  if (!file_.read_at(start * sizeof(float), rows.data(), from_file * sizeof(float))) {
    throw RunError("cannot read a table's numbers back from the cache.",
                   "Check the disk of --cache-dir, and start the run again.");
  }
  if (from_file == rows.size()) return;
  std::copy_n(&held_[start + from_file - spilled_], rows.size() - from_file, &rows[from_file]);
}

}  // namespace trainer
