#include <algorithm>

#include "data/sources/classes.h"
#include "data/sources/derived_arrays.h"

namespace trainer {
namespace {

/// What becomes of one column. One of plain numbers has no `places`.
struct Recoding {
  std::size_t stored_width = 1, width = 1;
  bool was_number = true, is_number = true;
  std::vector<std::int32_t> places;  ///< Among the wanted values, of each stored one.

  /// `to` holds zeros.
  void apply(const float* from, float* to) const {
    if (places.empty()) {
      *to = *from;
    } else if (was_number) {
      mark(static_cast<std::size_t>(*from), to);
    } else {
      for (std::size_t value = 0; value < stored_width; ++value) {
        if (from[value] != 0) mark(value, to);
      }
    }
  }

  void mark(std::size_t value, float* to) const {
    const std::int32_t place = places.at(value);
    to[is_number ? 0 : place] = is_number ? static_cast<float>(place) : 1;
  }
};

class EncodedArray : public Array {
 public:
  EncodedArray(std::unique_ptr<Array> stored, std::vector<Recoding> columns, Shape shape)
      : stored_(std::move(stored)), columns_(std::move(columns)), shape_(std::move(shape)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    thread_local std::vector<float> stored;
    stored_->read(index, hint, sample);
    stored.resize(sample.size());
    sample.to_floats(stored.data());
    const std::span<float> values = sample.make_floats(shape_);
    std::ranges::fill(values, 0);
    for (std::size_t from = 0, to = 0; from < stored.size();) {
      for (const Recoding& column : columns_) {
        column.apply(&stored[from], &values[to]);
        from += column.stored_width;
        to += column.width;
      }
    }
  }

 private:
  std::unique_ptr<Array> stored_;
  std::vector<Recoding> columns_;
  Shape shape_;
};

}  // namespace

ArrayEntry with_categories(const ArrayEntry& entry, const std::vector<Categories>& wanted,
                           const Path& where) {
  using enum Categories::Encoding;
  ArrayEntry encoded = entry;
  for (Categories& own : encoded.categories) {
    const Categories* other = categories_of(own.column, wanted);
    if (other != nullptr) own = {own.column, other->values, other->encoding};
  }
  if (encoded.categories == entry.categories) return entry;

  const bool holds_tags = entry.categories[0].encoding == tags;
  if (holds_tags) encoded.columns = encoded.categories[0].values;
  std::vector<Recoding> columns;
  encoded.shape.back() = 0;
  std::size_t next = 0;  // Categories come in the order of their columns.
  for (const std::string& name : holds_tags ? Names{entry.categories[0].column} : entry.columns) {
    Recoding& column = columns.emplace_back();
    if (next < entry.categories.size() && entry.categories[next].column == name) {
      const Categories &from = entry.categories[next], &to = encoded.categories[next];
      column = {from.width(), to.width(), from.encoding == number, to.encoding == number,
                ClassList(from.values, to.values, where, holds_tags ? "label" : "category")
                    .number_of_found};
      ++next;
    }
    encoded.shape.back() += static_cast<std::int64_t>(column.width);
  }
  encoded.open = [open = entry.open, columns, shape = without_batch(encoded.shape)] {
    return std::make_unique<EncodedArray>(open(), columns, shape);
  };
  return encoded;
}

}  // namespace trainer
