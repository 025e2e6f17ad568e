#include "data/sources/tables/row_store.h"

#include <fmt/format.h>
#include <unistd.h>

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

void RowStore::spill() {
  try {
    if (!writer_) {
      const Path folder = cache_folder_or_default(cache_folder_);
      std::error_code reported_below;
      std::filesystem::create_directories(folder, reported_below);
      const Path path = folder / fmt::format("rows-{}", ::getpid());
      writer_ = File::create(path);
      reader_ = File::open(path);
      std::filesystem::remove(path);
    }
    writer_->write({reinterpret_cast<const char*>(held_.data()), held_.size() * sizeof(float)});
  } catch (const RunError& failure) {
    throw InputError(failure.what(),
                     "A large table's numbers are kept there. Choose another --cache-dir.");
  }
  spilled_ += held_.size();
  held_.clear();
}

void RowStore::read(std::int64_t first, std::int64_t count, std::vector<float>& rows) const {
  const std::size_t start = first * width_;
  rows.resize(count * width_);
  const std::size_t from_file = std::min(rows.size(), spilled_ - std::min(start, spilled_));
  if (from_file > 0) {
    reader_->read_at(start * sizeof(float), rows.data(), from_file * sizeof(float));
  }
  if (from_file == rows.size()) return;
  std::copy_n(&held_[start + from_file - spilled_], rows.size() - from_file, &rows[from_file]);
}

}  // namespace trainer
