#include "data/sources/files/proposals.h"

#include <fmt/format.h>

#include <set>

#include "data/sources/files/family_roles.h"
#include "data/sources/files/file_entries.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/names.h"

namespace trainer {
namespace {

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Whether the pattern takes every file, and its {class} sorts them into classes of several files.
bool sorts_into_classes(const std::string& text, const FileList& files, std::int64_t per_class) {
  const PathPattern pattern(text);
  std::set<std::string_view> classes;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const auto values = pattern.match(files.name(i));
    if (!values) return false;
    classes.insert(values->front());
  }
  return classes.size() > 1 && std::ssize(classes) * per_class <= files.size();
}

/// Those in a folder named like "images", if there is one at the top: its neighbours are no
/// classes.
FileList within_images_folder(const FileList& files) {
  const FileList within = files.where([](std::string_view name) {
    return is_word_for_images(PartName(name.substr(0, name.find('/'))).rest);
  });
  return within.size() == 0 ? files : within;
}

/// The classes are the first folders that differ, or else the start of each file's name.
Names propose_classes(const FileList& files) {
  std::string_view common = files.name(0);
  for (std::int64_t i = 1; i < files.size(); ++i) {
    common = {common.begin(), std::ranges::mismatch(common, files.name(i)).in1};
  }
  const std::string above = as_pattern(common.substr(0, common.rfind('/') + 1));
  const auto line = [](const std::string& pattern) {
    return Names{fmt::format("--inputs {} --targets class", shell_word(pattern))};
  };
  if (sorts_into_classes(above + "{class}/*", files, 1)) return line(above + "{class}/*");
  const std::string_view name = file_name_of(files.name(0));
  for (const char* rest : {"_*", ".*.*", "-*", " *"}) {
    const std::string pattern = above + "{class}" + rest;
    const bool starts_with_word = name.find_first_of("0123456789") > 0;
    if (starts_with_word && sorts_into_classes(pattern, files, 2)) return line(pattern);
  }
  return {};
}

/// A text, XML or JSON file that is named like an image.
std::optional<Path> annotation_among(const FileTree& tree) {
  std::set<std::string_view> stems;
  for (std::int64_t i = 0; i < tree.samples.size(); ++i) {
    stems.insert(sample_stem(file_name_of(tree.samples.name(i))));
  }
  for (std::int64_t i = 0; i < tree.others.size(); ++i) {
    const Path name = tree.others.name(i);
    if (is_among(lower_case(name.extension().native()), {".txt", ".xml", ".json", ".geojson"}) &&
        stems.contains(name.stem().native())) {
      return tree.others.path(i);
    }
  }
  return std::nullopt;
}

}  // namespace

Proposals::Proposals(const Path& folder, const SourceOptions& options) {
  const FileTree tree(folder, options);
  const FileList files = OnePart(tree.samples, options.purpose).files;
  if (files.size() == 0) return;
  if (options.purpose == Purpose::validation) {
    // The other flags are those of the training data too, which they do fit.
    lines = propose_tables(tree, options);
    return;
  }
  if (!wants_flat_targets(options)) propose_masks(files, options, *this);
  if (lines.empty()) lines = propose_tables(tree, options);
  const bool may_classify = wants_flat_targets(options) || options.input_shapes.empty();
  if (lines.empty() && may_classify && !wants_dense_targets(options) && options.target_count > 0) {
    lines = propose_classes(within_images_folder(files));
  }
  if (!lines.empty()) return;
  if (const std::optional<Path> annotation = annotation_among(tree)) {
    obstacle = fmt::format(
        "Files such as {} hold boxes or outlines, which are no masks. For a detector, convert them "
        "into a COCO file: see docs/detection.md. For this model, draw them as images of masks, or "
        "list each image's label in a CSV file.",
        annotation->string());
  }
}

std::string offer(const Names& lines) {
  return fmt::format(
      "{}\n  {}",
      lines.size() == 1 ? "Name the files with:" : "Choose one of these:", join(lines, "\n  "));
}

void refuse_layout(const LayoutError& error, const Path& folder, const SourceOptions& options) {
  const Proposals proposals(folder, options);
  const bool may_skip = error.remedy().find("--skip-bad-samples") != std::string::npos;
  if (may_skip && (proposals.leaves_samples_out || proposals.kinds_of_masks == 0)) throw error;
  if (!proposals.obstacle.empty()) throw InputError(error.what(), proposals.obstacle);
  if (proposals.lines.empty()) throw error;
  throw InputError(
      error.what(),
      (proposals.leaves_samples_out ? "Some images have no mask. " : "") + offer(proposals.lines));
}

}  // namespace trainer
