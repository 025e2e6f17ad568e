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
  ImageArray(SharedFiles files, Content content) : files_(std::move(files)), content_(content) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    // A job that takes masks for pictures asks for channels.
    if (content_ == Content::masks && hint.channels == 0) {
      return read_mask(file(index), hint, sample);
    }
    read_image(file(index), {hint.least_size, hint.channels, false, hint.pages}, sample);
  }

  void check_headers(std::int64_t index) const override {
    if (!has_image_extension(files_->name(index))) pose(index);
  }

  Path file(std::int64_t index) const override { return files_->path(index); }

 private:
  SharedFiles files_;
  Content content_;
};

ArrayEntry entry_of_images(const std::string& name, FileList files, Content content) {
  const auto shared = std::make_shared<const FileList>(std::move(files));
  return {name,
          {shared->size()},
          [=] { return std::make_unique<ImageArray>(shared, content); },
          content};
}

}  // namespace

ArrayEntry image_entry(const std::string& name, FileList files) {
  return entry_of_images(name, std::move(files), Content::images);
}

ArrayEntry mask_entry(const std::string& name, FileList masks) {
  return entry_of_images(name, std::move(masks), Content::masks);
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
