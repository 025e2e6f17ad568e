#include "data/sources/arrays/joined_array.h"

#include <algorithm>

namespace trainer {
namespace {

class JoinedArray : public Array {
 public:
  JoinedArray(std::vector<ArrayRange> ranges, const Shape& shape) : ranges_(std::move(ranges)) {
    const Patch one_value{Shape(shape.size()), Shape(shape.size(), 1), shape};
    Sample sample;
    for (const ArrayRange& range : ranges_) {
      starts_.push_back(starts_.back() + range.count);
      if (shape.empty() || element_count(shape) == 0 ||
          !range.array->read_patch(range.first, one_value, sample)) {
        range.array->read(range.first, {}, sample);
      }
      has_floats_ = has_floats_ || !sample.holds_bytes();
    }
  }

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    const auto [array, there] = locate(index);
    array->read(there, hint, sample);
    widen(sample);
  }
  bool read_patch(std::int64_t index, const Patch& patch, Sample& sample) const override {
    const auto [array, there] = locate(index);
    if (!array->read_patch(there, patch, sample)) return false;
    widen(sample);
    return true;
  }
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    const auto [array, there] = locate(index);
    const std::optional<std::uint64_t> own = array->stamp(there);
    if (!own) return std::nullopt;
    return stable_hash(std::to_string(there) + (has_floats_ ? " as floats" : ""), *own);
  }

 private:
  std::pair<const Array*, std::int64_t> locate(std::int64_t index) const {
    const std::size_t part = std::ranges::upper_bound(starts_, index) - starts_.begin() - 1;
    return {ranges_[part].array.get(), index - starts_[part] + ranges_[part].first};
  }

  void widen(Sample& sample) const {
    if (!has_floats_ || !sample.holds_bytes()) return;
    const Sample bytes = sample;
    bytes.to_floats(sample.make_floats(bytes.shape()).data());
  }

  std::vector<ArrayRange> ranges_;
  std::vector<std::int64_t> starts_{0};
  bool has_floats_ = false;
};

}  // namespace

std::unique_ptr<Array> join_arrays(std::vector<ArrayRange> ranges, const Shape& sample_shape) {
  return std::make_unique<JoinedArray>(std::move(ranges), sample_shape);
}

}  // namespace trainer
