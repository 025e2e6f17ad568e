#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/classes.h"
#include "data/sources/images/image_files.h"
#include "data/sources/names.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

/// Labels that come in runs, one for each folder.
class FolderLabels : public Array {
 public:
  FolderLabels(std::vector<std::int64_t> ends, std::vector<std::int32_t> labels)
      : ends_(std::move(ends)), labels_(std::move(labels)) {}

  void read(std::int64_t index, const ReadHint& /*hint*/, Sample& sample) const override {
    read_floats(index, 1, sample.make_floats({}).data());
  }
  void read_floats(std::int64_t first, std::int64_t count, float* values) const override {
    for (std::int64_t i = 0; i < count; ++i) {
      const auto run = std::ranges::upper_bound(ends_, first + i) - ends_.begin();
      values[i] = static_cast<float>(labels_[run]);
    }
  }

 private:
  std::vector<std::int64_t> ends_;
  std::vector<std::int32_t> labels_;
};

ArrayEntry labels_of(const ImageFolder& folder, const SourceOptions& options) {
  Names names;
  std::vector<std::int64_t> ends;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) {
    names.push_back(subfolder.name);
    ends.push_back(subfolder.end - folder.loose_files);
  }
  const ClassList classes(names, draws_pairs(options, 1) ? Names{} : options.classes,
                          folder.files.root());
  const auto open = [ends, labels = classes.number_of_found] {
    return std::make_unique<FolderLabels>(ends, labels);
  };
  return {"y", {ends.back()}, open, Content::labels, classes.names};
}

/// train_images beside test_images would otherwise pass for two classes.
void refuse_parts_as_classes(const ImageFolder& folder) {
  const auto count = [&](Purpose part) {
    return std::ranges::count_if(folder.subfolders,
                                 [&](const auto& one) { return part_in(one.name) == part; });
  };
  const auto held_out = count(Purpose::validation) + count(Purpose::testing);
  if (count(Purpose::training) == 0 || held_out == 0) return;
  throw InputError(fmt::format("the folders in {} are parts of the data, and not classes.",
                               folder.files.root().string()),
                   "Give --data the CSV file that lists the labels, or the folder of one part.");
}

}  // namespace

Source open_class_folders(const ImageFolder& folder, const SourceOptions& options) {
  Source source{.path = folder.files.root(),
                .has_validation = folder.has_validation,
                .remarks = folder.remarks};
  // A single class makes sense only to a model that already knows others.
  const std::size_t fewest_classes = options.classes.empty() ? 2 : 1;
  const bool wants_labels = options.target_count > 0 && options.targets != Names{"x"};
  const bool labelled = wants_labels && folder.subfolders.size() >= fewest_classes;
  if (wants_labels && !labelled && !options.input_shapes.empty()) {
    throw InputError(
        fmt::format("the images in {} have no labels.", source.path.string()),
        "Sort them into a folder for each class, put a masks folder beside an images folder, or "
        "give a CSV of paths and labels. An autoencoder needs --targets x.");
  }
  if (labelled) refuse_parts_as_classes(folder);
  if (labelled && folder.loose_files > 0) {
    source.remarks.push_back(
        fmt::format("Ignored {} outside the class folders.", counted(folder.loose_files, "image")));
  }

  FileList files = folder.files_between(labelled ? folder.loose_files : 0, folder.files.size());
  describe_files(files, options, source);
  source.arrays.push_back(image_entry("x", std::move(files)));
  if (labelled) source.arrays.push_back(labels_of(folder, options));
  // A model may bring along the names that its training data had.
  if (options.purpose != Purpose::training) {
    if (options.inputs.size() == 1) source.inputs = {"x"};
    if (labelled && options.targets.size() == 1 && !draws_pairs(options, 1)) source.targets = {"y"};
  }
  return source;
}

}  // namespace trainer
