#include "data/sources/images/image_files.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/sources/classes.h"
#include "formats/image.h"
#include "formats/nifti.h"

namespace trainer {
namespace {

using SharedFiles = std::shared_ptr<const FileList>;

class ImageArray : public Array {
 public:
  explicit ImageArray(SharedFiles files) : files_(std::move(files)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    read_image(file(index), {hint.least_size, hint.channels}, sample);
  }
  Path file(std::int64_t index) const override { return files_->path(index); }

 private:
  SharedFiles files_;
};

class MaskArray : public ImageArray {
 public:
  MaskArray(SharedFiles masks, SharedFiles images)
      : ImageArray(std::move(masks)), images_(std::move(images)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    read_image(file(index), {.mask = true}, sample);
    if (sample.shape().size() > 3) turn_onto_image(index, sample);
  }

  /// How a mask is turned depends on its image too.
  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    const auto own = Array::stamp(index), image = images_.stamp(index);
    if (!own || !image) return std::nullopt;
    return stable_hash(std::to_string(*image), *own);
  }

 private:
  void turn_onto_image(std::int64_t index, Sample& sample) const {
    const auto mask = NiftiHeader::of_file(file(index));
    const auto image = mask ? NiftiHeader::of_file(images_.file(index)) : std::nullopt;
    if (!image) return;
    if (const auto order = turn_onto(*mask, *image)) return reorder_axes(sample, *order);
    throw InputError(fmt::format("{} lies at an angle to its image {}.", file(index).string(),
                                 images_.file(index).string()),
                     "Resample the mask onto the image's grid.");
  }

  ImageArray images_;
};

bool is_nifti_of_floats(const Path& path) {
  try {
    const std::optional<NiftiHeader> header = NiftiHeader::of_file(path);
    return header && header->format.kind == NumberFormat::Kind::floating;
  } catch (const InputError&) {
    return false;  // It is named, or skipped, when it is read.
  }
}

}  // namespace

ArrayEntry image_entry(const std::string& name, FileList files) {
  const auto shared = std::make_shared<const FileList>(std::move(files));
  return {name,
          {shared->size()},
          [=] { return std::make_unique<ImageArray>(shared); },
          Content::images};
}

ArrayEntry mask_entry(const std::string& name, FileList masks, FileList images) {
  const auto own = std::make_shared<const FileList>(std::move(masks));
  const auto theirs = std::make_shared<const FileList>(std::move(images));
  return {name,
          {own->size()},
          [=] { return std::make_unique<MaskArray>(own, theirs); },
          Content::masks};
}

void describe_files(const FileList& files, const SourceOptions& options, Source& source) {
  if (files.size() > 0 && is_nifti_of_floats(files.path(0))) {
    source.remarks.emplace_back("Any voxel that is NaN counts as 0.");
  }
  const bool by_folder = options.split_by == "folder";
  if ((!by_folder && options.split_by != "prefix") || !source.groups.empty()) return;
  Numbering groups;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const Path name = files.name(i);
    const std::string stem = without_image_ending(name.filename().native());
    source.groups.push_back(
        groups.number_of(by_folder ? name.parent_path().native() : stem.substr(0, stem.find('_'))));
  }
}

}  // namespace trainer
