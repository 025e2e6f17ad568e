#include "data/sources/files/numpy_files.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/shapes.h"
#include "data/sources/names.h"
#include "data/sources/spread.h"
#include "formats/axes.h"
#include "formats/images/image.h"
#include "formats/npy.h"

namespace trainer {
namespace {

NpyHeader header_of_sample(const File& file) {
  const std::string name = file.path().string(), head = file.head(NpyHeader::kMaxBytes);
  if (!NpyHeader::has_signature(head)) {
    throw InputError(name + " is not a NumPy file.", "Save it again with numpy.save.");
  }
  NpyHeader header = NpyHeader::parse(head, name);
  if (!header.format || element_count(header.shape) < 1) {
    throw InputError(name + " holds no numbers.", "Save it again as an array of numbers.");
  }
  if (element_count(header.shape) > kMaxVolumeValues) {
    throw InputError(fmt::format("{} has the shape {}, which is more than {} values.", name,
                                 to_string(header.shape), with_commas(kMaxVolumeValues)),
                     "Cut it into tiles, or scale it down.");
  }
  if (header.values_at + header.format->bytes_of(header.shape) > file.size()) {
    throw InputError(name + " is cut short.", "Copy or save it again.");
  }
  return header;
}

class NumpyFiles : public Array {
 public:
  /// Pictures are given the model's `shape`, and numbers the one that they must have.
  NumpyFiles(std::shared_ptr<const FileList> files, Shape shape, Content content)
      : files_(std::move(files)), shape_(std::move(shape)), content_(content) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    read_numpy_sample(file(index), sample);
    if (content_ != Content::numbers) return put_channels_last(index, sample);
    if (sample.shape() == shape_) return;
    throw InputError(fmt::format("{} has the shape {}, but others have {}.", file(index).string(),
                                 to_string(sample.shape()), to_string(shape_)),
                     "Only images and volumes are resized. Pad or cut these to one shape.");
  }
  Path file(std::int64_t index) const override { return files_->path(index); }
  std::optional<Pose> pose(std::int64_t /*index*/) const override { return Pose{}; }

 private:
  void put_channels_last(std::int64_t index, Sample& sample) const {
    const Shape stored = sample.shape();
    if (stored.size() + 1 == shape_.size()) return sample.reshape(with_last(stored, 1));
    if (stored.size() != shape_.size()) {
      throw InputError(fmt::format("{} has the shape {}, but the model has {}.",
                                   file(index).string(), to_string(stored), to_string(shape_)),
                       "Save one sample in each file. Sizes are resized, but the axes must agree.");
    }
    const auto is_channels = [&](std::int64_t size) { return size == shape_.back() || size == 1; };
    if (is_channels(stored.front()) && !is_channels(stored.back())) move_first_axis_last(sample);
  }

  std::shared_ptr<const FileList> files_;
  Shape shape_;
  Content content_;
};

/// Nothing for a bad file, which is named, or skipped, when it is read.
std::optional<Shape> shape_in_file(const Path& path) {
  try {
    return header_of_sample(File::open(path)).shape;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// Whether it has one axis more than the model's input. A last axis of size 1 may come or go.
bool has_batch_axis(const Shape& stored, const Shape& input) {
  const auto axes = [](const Shape& shape) {
    return shape.size() - (!shape.empty() && shape.back() == 1 ? 1 : 0);
  };
  return stored.size() > input.size() || axes(stored) > axes(input);
}

bool is_picture_for(const Shape& stored, const Shape& input) {
  if (!is_spatial(input)) return false;
  if (stored.size() != input.size()) return stored.size() + 1 == input.size() && input.back() == 1;
  return stored.back() == input.back() || stored.front() == input.back();
}

/// Whether it has the input's axes, and its rows are no whole samples.
bool is_unflattened(const Shape& stored, const Shape& input) {
  return is_spatial(input) && stored.size() == input.size() &&
         element_count(without_batch(stored)) != element_count(input);
}

}  // namespace

void read_numpy_sample(const Path& path, Sample& sample) {
  const File file = File::open(path);
  const NpyHeader header = header_of_sample(file);
  const NumberFormat format = header.format.value();
  std::vector<std::byte> stored(format.bytes_of(header.shape));
  file.read_at(header.values_at, stored.data(), stored.size());
  format.to_sample(stored.data(), header.column_major ? reversed(header.shape) : header.shape,
                   sample);
  if (header.column_major) reverse_axes(sample);
}

ArrayEntry numpy_entry(const std::string& name, FileList files, const Shape& shape,
                       Content content) {
  const auto shared = std::make_shared<const FileList>(std::move(files));
  if (is_spatial(shape)) {
    return {name,
            {shared->size()},
            [=] { return std::make_unique<NumpyFiles>(shared, shape, content); },
            content};
  }
  std::optional<Shape> found;
  for (std::int64_t i = 0; i < shared->size() && !found; ++i) {
    found = shape_in_file(shared->path(i));
  }
  const Shape stored = found ? *found : header_of_sample(File::open(shared->path(0))).shape;
  return {name, with_batch(shared->size(), stored),
          [=] { return std::make_unique<NumpyFiles>(shared, stored, Content::numbers); }};
}

NumpyUnit unit_of(const FileList& files, const SourceOptions& options) {
  if (options.input_shapes.empty()) return NumpyUnit::shard;
  const FileList arrays = files.where(is_numpy_name);
  constexpr std::int64_t kMostProbes = 17;
  NumpyUnit unit = NumpyUnit::neither;
  for (const std::int64_t index : spread_over(arrays.size(), kMostProbes)) {
    const std::optional<Shape> stored = shape_in_file(arrays.path(index));
    if (!stored) continue;
    for (const Shape& input : options.input_shapes) {
      if (has_batch_axis(*stored, input)) return NumpyUnit::shard;
      // An x.npy of flattened images is no picture to resize.
      const bool may_be_resized =
          arrays.size() > 2 || (options.target_count == 0 && is_unflattened(*stored, input));
      if (conform(*stored, input) || (may_be_resized && is_picture_for(*stored, input))) {
        unit = NumpyUnit::sample;
      }
    }
  }
  return unit;
}

}  // namespace trainer
