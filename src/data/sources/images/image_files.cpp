#include "data/sources/images/image_files.h"

#include "data/masks/mask_files.h"
#include "data/sources/classes.h"
#include "data/sources/names.h"
#include "formats/images/image.h"

namespace trainer {
namespace {

using SharedFiles = std::shared_ptr<const FileList>;

class ImageArray : public Array {
 public:
  explicit ImageArray(SharedFiles files) : files_(std::move(files)) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    read_image(file(index), {hint.least_size, hint.channels, false, hint.pages}, sample);
  }
  Path file(std::int64_t index) const override { return files_->path(index); }

 private:
  SharedFiles files_;
};

class MaskArray : public ImageArray {
 public:
  using ImageArray::ImageArray;

  /// A job that takes them for pictures asks for channels.
  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    hint.channels > 0 ? ImageArray::read(index, hint, sample)
                      : read_mask(file(index), hint, sample);
  }
};

}  // namespace

ArrayEntry image_entry(const std::string& name, FileList files) {
  const auto shared = std::make_shared<const FileList>(std::move(files));
  return {name,
          {shared->size()},
          [=] { return std::make_unique<ImageArray>(shared); },
          Content::images};
}

ArrayEntry mask_entry(const std::string& name, FileList masks) {
  const auto own = std::make_shared<const FileList>(std::move(masks));
  return {name, {own->size()}, [=] { return std::make_unique<MaskArray>(own); }, Content::masks};
}

void describe_files(const FileList& files, const SourceOptions& options, Source& source) {
  const bool by_folder = options.split_by == "folder";
  if ((!by_folder && options.split_by != "prefix") || !source.groups.empty()) return;
  Numbering groups;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const Path name = files.name(i);
    const std::string stem(sample_stem(name.filename().native()));
    source.groups.push_back(
        groups.number_of(by_folder ? name.parent_path().native() : stem.substr(0, stem.find('_'))));
  }
}

}  // namespace trainer
