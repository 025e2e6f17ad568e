#include <algorithm>

#include "data/sources/derived_arrays.h"
#include "formats/axes.h"

namespace trainer {
namespace {

class TurnedArray : public Array {
 public:
  TurnedArray(std::unique_ptr<Array> stored, Shape shape)
      : stored_(std::move(stored)), shape_(std::move(shape)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    stored_->read(index, hint, sample);
    sample.reshape(shape_);
    move_first_axis_last(sample);
  }
  bool read_patch(std::int64_t index, const Patch& patch, Sample& sample) const override {
    if (patch.size.size() + 1 != shape_.size()) return false;
    const Patch stored{with_batch(0, patch.origin), with_batch(shape_[0], patch.size), shape_};
    if (!stored_->read_patch(index, stored, sample)) return false;
    move_first_axis_last(sample);
    return true;
  }
  std::uint64_t decoding_bytes(std::int64_t /*index*/, std::uint64_t decoded) const override {
    return 2 * decoded;
  }
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    const std::optional<std::uint64_t> stored = stored_->stamp(index);
    return stored ? std::optional(stable_hash("channels last", *stored)) : std::nullopt;
  }

 private:
  std::unique_ptr<Array> stored_;
  Shape shape_;
};

}  // namespace

ArrayEntry with_channels_last(const ArrayEntry& entry, const Shape& wanted) {
  const Shape sample = without_batch(entry.shape);
  if (entry.content != Content::numbers || !entry.columns.empty() || sample.size() < 2 ||
      sample.size() != wanted.size() || sample[0] != wanted.back()) {
    return entry;
  }
  ArrayEntry turned = entry;
  std::rotate(turned.shape.begin() + 1, turned.shape.begin() + 2, turned.shape.end());
  turned.open = [open = entry.open, sample] {
    return std::make_unique<TurnedArray>(open(), sample);
  };
  return turned;
}

}  // namespace trainer
