#include "data/sources/files/file_entries.h"

#include <fmt/format.h>

#include <cmath>

#include "base/error.h"
#include "data/shapes.h"
#include "data/sources/files/numpy_files.h"
#include "data/sources/images/image_files.h"
#include "data/sources/names.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

/// Where a sample's masks overlap, the highest value wins.
class JoinedMasks : public Array {
 public:
  using Ends = std::shared_ptr<const std::vector<std::int64_t>>;

  JoinedMasks(std::unique_ptr<Array> masks, Ends ends)
      : masks_(std::move(masks)), ends_(std::move(ends)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    masks_->read(first(index), hint, sample);
    Sample next;
    for (std::int64_t i = first(index) + 1; i < (*ends_)[index]; ++i) {
      masks_->read(i, hint, next);
      if (next.shape().size() > 3) turn_onto_first(i, first(index), next);
      if (next.shape() != sample.shape()) {
        throw InputError(
            fmt::format("{} has the shape {}, but {} has {}.", masks_->file(i).string(),
                        to_string(next.shape()), file(index).string(), to_string(sample.shape())),
            "The masks of one image need one size.");
      }
      if (sample.holds_bytes() && !next.holds_bytes()) std::swap(sample, next);
      overlay(next, sample);
    }
  }

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    return masks_->decoding_bytes(first(index), decoded) + decoded;
  }

  Path file(std::int64_t index) const override { return masks_->file(first(index)); }

  std::optional<Pose> pose(std::int64_t index) const override { return masks_->pose(first(index)); }

  std::vector<Path> files(std::int64_t index) const override {
    std::vector<Path> all;
    for (std::int64_t i = first(index); i < (*ends_)[index]; ++i) all.push_back(masks_->file(i));
    return all;
  }

  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    std::optional<std::uint64_t> all = 0;
    for (std::int64_t i = first(index); i < (*ends_)[index]; ++i) {
      all = joint_stamp(masks_->stamp(i), all);
    }
    return all;
  }

 private:
  std::int64_t first(std::int64_t index) const { return index == 0 ? 0 : (*ends_)[index - 1]; }

  void turn_onto_first(std::int64_t mask, std::int64_t leader, Sample& sample) const {
    const std::optional<Pose> own = masks_->pose(mask), other = masks_->pose(leader);
    if (!own || !other || !own->grid || !other->grid) return;
    const GridMatch match = match_grids(*own, *other);
    if (match.flaw.empty()) return reorder_axes(sample, match.order);
    throw InputError(fmt::format("{} {} {}.", masks_->file(mask).string(), match.flaw,
                                 masks_->file(leader).string()),
                     "Resample the masks of one image onto one grid.");
  }

  static void overlay(const Sample& from, Sample& to) {
    if (to.holds_bytes()) {
      const std::span<std::uint8_t> values = to.values<std::uint8_t>();
      std::ranges::transform(values, from.values<std::uint8_t>(), values.begin(),
                             [](std::uint8_t a, std::uint8_t b) { return std::max(a, b); });
      return;
    }
    const std::span<float> values = to.values<float>();
    from.visit([&](auto others) {
      std::ranges::transform(values, others, values.begin(),
                             [](float a, float b) { return std::fmax(a, b); });
    });
  }

  std::unique_ptr<Array> masks_;
  Ends ends_;
};

class NumberList : public Array {
 public:
  explicit NumberList(std::shared_ptr<const std::vector<float>> numbers)
      : numbers_(std::move(numbers)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    sample.make_floats({})[0] = (*numbers_)[index];
  }

 private:
  std::shared_ptr<const std::vector<float>> numbers_;
};

/// Several names for a single input or output are its channels.
Shape shape_for_name(const std::vector<Shape>& shapes, std::size_t index) {
  if (index < shapes.size()) return shapes[index];
  return shapes.empty() ? Shape{} : shapes.front();
}

/// A row that is only predicted may name no file.
bool are_numpy_files(const FileList& files) {
  std::int64_t first = 0;
  while (first < files.size() && files.name(first).empty()) ++first;
  return first < files.size() && is_numpy_name(files.name(first));
}

/// Without a model, a .npy mask has the axes of its image.
Shape axes_of_mask(const FileList& leaders) {
  if (are_numpy_files(leaders)) return {};
  Sample image;
  read_image(leaders.path(0), {}, image);
  return with_last(without_last(image.shape()), 1);
}

ArrayEntry entry_of_single_files(const std::string& name, const FileList& files, const FileUse& use,
                                 const FileList& leaders) {
  const bool are_masks = use.content == Content::masks;
  if (are_numpy_files(files)) {
    return numpy_entry(name, files,
                       use.shape.empty() && are_masks ? axes_of_mask(leaders) : use.shape,
                       use.content);
  }
  return are_masks ? mask_entry(name, files) : image_entry(name, files);
}

bool is_dense_shape(const Shape& shape) {
  return is_spatial(shape) && without_last(shape) != Shape(shape.size() - 1, 1);
}

}  // namespace

FileUse FileUse::input(const SourceOptions& options, std::size_t index) {
  return {Content::images, shape_for_name(options.input_shapes, index)};
}

FileUse FileUse::target(const SourceOptions& options, const std::string& name, std::size_t index) {
  const auto is_mask = [](const std::string& word) { return word.starts_with("mask"); };
  const bool are_values =
      options.targets_are_values && std::ranges::none_of(words_of(name), is_mask);
  return {are_values ? Content::images : Content::masks,
          shape_for_name(options.target_shapes, index)};
}

FileUse FileUse::weights(const SourceOptions& options) {
  return {Content::images, shape_for_name(options.target_shapes, 0)};
}

ArrayEntry file_entry(const std::string& name, const FileGroups& files, const FileUse& use,
                      const FileList& leaders) {
  ArrayEntry entry = entry_of_single_files(name, files.files, use, leaders);
  if (files.ends.empty()) return entry;
  entry.shape[0] = files.size();
  entry.open = [open = entry.open,
                ends = std::make_shared<const std::vector<std::int64_t>>(files.ends)] {
    return std::make_unique<JoinedMasks>(open(), ends);
  };
  return entry;
}

void describe_samples(const FileList& files, const SourceOptions& options, Source& source) {
  describe_files(files, options, source);
  // A pack keeps only the values of numbers, and not their files.
  if (source.arrays.front().sizes_vary() || !are_numpy_files(files)) return;
  source.name_of = [files](std::int64_t index) { return files.path(index).string(); };
}

ArrayEntry number_entry(const std::string& name, std::vector<float> numbers) {
  const auto shared = std::make_shared<const std::vector<float>>(std::move(numbers));
  return {name, {std::ssize(*shared)}, [=] { return std::make_unique<NumberList>(shared); }};
}

bool wants_dense_targets(const SourceOptions& options) {
  return !options.target_shapes.empty() &&
         std::ranges::all_of(options.target_shapes, is_dense_shape);
}

bool wants_flat_targets(const SourceOptions& options) {
  return !options.target_shapes.empty() && std::ranges::none_of(options.target_shapes, is_spatial);
}

}  // namespace trainer
