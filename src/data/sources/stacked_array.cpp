#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/gaps.h"
#include "data/masks/mask_files.h"
#include "data/shapes.h"
#include "data/sources/aligned_array.h"
#include "data/sources/derived_arrays.h"

namespace trainer {
namespace {

class StackedArray : public Array {
 public:
  explicit StackedArray(const std::vector<ArrayEntry>& parts) : content_(parts[0].content) {
    for (const ArrayEntry& part : parts) parts_.push_back(part.open());
  }

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    ReadHint each{.pages = hint.pages};
    if (!each.pages.wanted.empty()) each.pages.wanted.back() = kFree;
    bool has_gaps = false;
    std::vector<Sample> parts(parts_.size());
    std::int64_t channels = 0;
    for (std::size_t p = 0; p < parts.size(); ++p) {
      parts_[p]->read(index, each, parts[p]);
      has_gaps |= mark_own_gaps(parts[p]);
      if (parts[p].shape().empty()) parts[p].reshape({1});
      channels += parts[p].shape().back();
      if (without_last(parts[p].shape()) == without_last(parts[0].shape())) continue;
      throw InputError(fmt::format("{} has the shape {}, but {} has {}.",
                                   parts_[p]->file(index).string(), to_string(parts[p].shape()),
                                   file(index).string(), to_string(parts[0].shape())),
                       "Files that are stacked as channels need one size.");
    }
    const Shape shape = with_last(without_last(parts[0].shape()), channels);
    if (std::ranges::all_of(parts, &Sample::holds_bytes)) {
      interleave(parts, channels, sample.make_bytes(shape).data());
    } else {
      interleave(parts, channels, sample.make_floats(shape).data());
    }
    if (has_gaps) sample.missing = NAN;
  }

  std::uint64_t decoding_bytes(std::int64_t /*index*/, std::uint64_t decoded) const override {
    return 2 * decoded;
  }
  Path file(std::int64_t index) const override { return parts_[0]->file(index); }
  std::optional<std::uint64_t> digest(std::int64_t index) const override {
    return parts_[0]->digest(index);
  }

  std::optional<Pose> pose(std::int64_t index) const override { return parts_[0]->pose(index); }
  void check_headers(std::int64_t index) const override {
    for (const auto& part : parts_) part->check_headers(index);
  }

  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    std::optional<std::uint64_t> all = 0;
    for (const auto& part : parts_) all = joint_stamp(part->stamp(index), all);
    return all;
  }

 private:
  /// Each file may have another value for "no data". Returns whether it has one.
  bool mark_own_gaps(Sample& part) const {
    if (!part.missing) return false;
    Scratch scratch{std::move(part)};
    mark_gaps(scratch, content_, std::nullopt);
    part = std::move(scratch.sample);
    return true;
  }

  template <class Value>
  static void interleave(const std::vector<Sample>& parts, std::size_t channels, Value* to) {
    for (const Sample& part : parts) {
      const std::size_t width = part.shape().back();
      part.visit([&](auto values) {
        for (std::size_t row = 0; row < values.size() / width; ++row) {
          std::copy_n(&values[row * width], width, to + row * channels);
        }
      });
      to += width;
    }
  }

  Content content_;
  std::vector<std::unique_ptr<Array>> parts_;
};

Shape with_channels(const Shape& shape) { return shape.size() == 1 ? with_last(shape, 1) : shape; }

}  // namespace

ArrayEntry stack(const std::vector<ArrayEntry>& parts, const Path& path,
                 const ImageSettings& images) {
  const ArrayEntry& first = parts.front();
  Names names;
  std::vector<ArrayEntry> laid;
  std::string reading;
  std::int64_t channels = 0;
  for (const ArrayEntry& part : parts) {
    if (part.sizes_vary() != first.sizes_vary() ||
        without_last(with_channels(part.shape)) != without_last(with_channels(first.shape))) {
      throw InputError(fmt::format("{} {} and {} {} in {} cannot be stacked into one array.",
                                   in_quotes(first.name), to_string(first.shape),
                                   in_quotes(part.name), to_string(part.shape), path.string()),
                       "Name one array for each of the model's inputs and outputs, or several that "
                       "differ only in their last axis.");
    }
    names.push_back(part.name);
    laid.push_back(with_mask_style(aligned_to(part, first, images.alignment), images.labels));
    reading += laid.back().reading;
    channels += with_channels(part.shape).back();
  }
  ArrayEntry stacked{join(names, ","), first.shape,
                     [laid] { return std::make_unique<StackedArray>(laid); }, first.content};
  stacked.reading = reading;
  if (first.sizes_vary()) return stacked;
  stacked.content = Content::numbers;
  stacked.shape = with_last(without_last(with_channels(first.shape)), channels);
  return stacked;
}

}  // namespace trainer
