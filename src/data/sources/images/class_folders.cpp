#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/sources/classes.h"
#include "data/sources/files/family_roles.h"
#include "data/sources/files/file_entries.h"
#include "data/sources/files/proposals.h"
#include "data/sources/names.h"
#include "data/sources/sources.h"

namespace trainer {
namespace {

/// Adds the arrays x and y, and gives the files of x.
FileList add_classes(const ImageFolder& folder, const SourceOptions& options, Source& source) {
  Names names;
  std::vector<std::int32_t> folders;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) {
    folders.resize(subfolder.end - folder.loose_files, static_cast<std::int32_t>(names.size()));
    names.push_back(subfolder.name);
  }
  const ClassList classes(names, draws_pairs(options, 1) ? Names{} : options.classes, source.path);
  const FileList all = folder.files_between(folder.loose_files, folder.files.size());
  const std::vector<std::int64_t> kept = without_masks(all, folders, options, source.remarks);
  std::vector<float> labels(kept.size());
  std::ranges::transform(kept, labels.begin(), [&](auto i) {
    return static_cast<float>(classes.number_of_found[folders[i]]);
  });
  FileList files = all.select(kept);
  source.arrays = {file_entry("x", {files}, FileUse::input(options), files),
                   number_entry("y", std::move(labels))};
  source.arrays[1].content = Content::labels;
  source.arrays[1].classes = classes.names;
  return files;
}

/// train_images beside test_images would otherwise pass for two classes.
void refuse_parts_as_classes(const ImageFolder& folder) {
  const auto count = [&](Purpose part) {
    return std::ranges::count_if(folder.subfolders,
                                 [&](const auto& one) { return part_in(one.name) == part; });
  };
  const auto held_out = count(Purpose::validation) + count(Purpose::testing);
  const bool holds_images = std::ranges::any_of(folder.subfolders, [](const auto& one) {
    return part_in(one.name) && is_word_for_images(PartName(one.name).rest);
  });
  if (!holds_images && (count(Purpose::training) == 0 || held_out == 0)) return;
  throw LayoutError(fmt::format("the folders in {} are parts of the data, and not classes.",
                                folder.files.root().string()),
                    "Give --data the CSV file that lists the labels, or the folder of one part.");
}

/// Without a model, as in `trainer pack`, only the files can show that they are no classes.
void refuse_masks_as_classes(const FileList& files, const SourceOptions& options) {
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (std::ranges::none_of(words_of(files.name(i)), is_word_for_masks)) continue;
    if (!Looks({files.path(i)}).is_flat) return;
    const Proposals proposals(files.root(), options);
    if (proposals.kinds_of_masks == 0 || proposals.lines.empty()) return;
    throw InputError(files.root().string() + " holds images with masks, which are no classes.",
                     "For a classifier, add --model and --loss. " + offer(proposals.lines));
  }
}

/// A single class makes sense only to a model that already knows others.
bool has_classes(const ImageFolder& folder, const SourceOptions& options) {
  if (folder.subfolders.size() != 1) return folder.subfolders.size() > 1;
  const std::string& name = folder.subfolders[0].name;
  return !options.classes.empty() &&
         (is_among(name, options.classes) || !is_word_for_images(lower_case(name)));
}

}  // namespace

Source open_class_folders(const ImageFolder& folder, const SourceOptions& options) {
  Source source{.path = folder.files.root(),
                .has_validation = folder.has_validation,
                .remarks = folder.remarks};
  const bool wants_labels = options.target_count > 0 && options.targets != Names{"x"};
  const bool labelled = wants_labels && has_classes(folder, options);
  if (wants_labels && wants_dense_targets(options)) {
    throw LayoutError(
        fmt::format("cannot tell which files in {} are the images' {}.", source.path.string(),
                    options.targets_are_values ? "targets" : "masks"),
        "Put a masks folder beside an images folder, or name both by patterns: see "
        "docs/sources.md. An autoencoder needs --targets x. For one class an image, add Flatten or "
        "a "
        "global pooling before the model's last layer.");
  }
  if (wants_labels && !labelled && !options.input_shapes.empty()) {
    throw LayoutError(
        fmt::format("the images in {} have no labels.", source.path.string()),
        "Sort them into a folder for each class, put a masks folder beside an images folder, or "
        "give a CSV of paths and labels. For labels in the names, use a pattern such as --inputs "
        "'{age}_*.jpg' --targets age. An autoencoder needs --targets x.");
  }
  if (labelled) refuse_parts_as_classes(folder);
  if (labelled && folder.loose_files > 0) {
    source.remarks.push_back(
        fmt::format("Ignored {} outside the class folders.", counted(folder.loose_files, "image")));
  }

  const FileList files = labelled ? add_classes(folder, options, source) : folder.files;
  if (!labelled) source.arrays = {file_entry("x", {files}, FileUse::input(options), files)};
  if (labelled && options.input_shapes.empty()) refuse_masks_as_classes(folder.files, options);
  describe_samples(files, options, source);
  // A model may bring along the names that its training data had.
  if (options.purpose != Purpose::training) {
    if (options.inputs.size() == 1) source.inputs = {"x"};
    if (labelled && options.targets.size() == 1 && !draws_pairs(options, 1)) source.targets = {"y"};
  }
  return source;
}

}  // namespace trainer
