// Tells what kind of data a path holds, and reads the kinds that are folders of images.

#include "tasks/detection/dataset.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/sources/files/path_pattern.h"
#include "data/sources/files/proposals.h"
#include "data/sources/images/image_files.h"
#include "data/sources/names.h"
#include "data/sources/own_results.h"
#include "data/sources/sources.h"
#include "formats/images/image.h"

namespace trainer::detection {
namespace {

namespace fs = std::filesystem;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Keeps those that `is_preferred`, if there are any.
template <class Items, class Predicate>
void prefer(Items& items, const Predicate& is_preferred) {
  if (std::ranges::any_of(items, is_preferred)) std::erase_if(items, std::not_fn(is_preferred));
}

void add_coco_files(const FileList& files, std::vector<Path>& found) {
  constexpr std::size_t kHeadBytes = 1U << 16U;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    if (!lower_case(files.name(i)).ends_with(".json")) continue;
    const std::string head = File::open(files.path(i)).head(kHeadBytes);
    if (contains(head, R"("images")") || contains(head, R"("annotations")") ||
        contains(head, R"("categories")")) {
      found.push_back(files.path(i));
    }
  }
}

std::optional<DetectionDataset> open_coco_within(const FolderListing& top,
                                                 const SourceOptions& options) {
  const Path& folder = top.others.root();
  std::vector<Path> files;
  add_coco_files(top.others, files);
  for (const std::string& name : top.folders) {
    if (lower_case(name) != "annotations") continue;
    add_coco_files(FolderListing(folder / name, options).others, files);
  }
  if (files.empty()) return std::nullopt;
  prefer(files, [](const Path& file) { return contains(file.stem().native(), "instances"); });

  const auto part_of = [](const Path& file) { return part_in(file.stem().native()); };
  const auto has = [&](Purpose part) { return std::ranges::count(files, part, part_of) > 0; };
  const bool has_validation = has(Purpose::validation);
  const std::optional<Purpose> part = part_for(options.purpose, has);
  const Path example = files[0];
  std::erase_if(files, [&](const Path& file) { return part_of(file) != part; });
  if (files.size() != 1) {
    throw InputError(fmt::format("cannot tell which COCO file in {} is meant.", folder.string()),
                     fmt::format("Give the path of one, such as {}.", example.string()));
  }
  DetectionDataset dataset = open_coco(files[0], options);
  dataset.source.has_validation = has_validation;
  return dataset;
}

/// The sub-folder that was named, or else the only one with one of `words` in its name.
Names choose_folder(const ImageFolder& folder, const Names& given, const Names& words,
                    Purpose purpose) {
  Names all;
  for (const ImageFolder::Subfolder& subfolder : folder.subfolders) all.push_back(subfolder.name);
  if (given.size() == 1 && folder.find(given[0])) return given;
  if (!given.empty() && purpose != Purpose::validation) {
    throw InputError(fmt::format("{} has no folder of images named {}.",
                                 folder.files.root().string(), in_quotes(join(given, ","))),
                     suggest(given[0], all));
  }
  std::erase_if(all, [&](const std::string& name) {
    return std::ranges::none_of(words, std::bind_front(contains, lower_case(name)));
  });
  const auto has = [&](Purpose part) { return std::ranges::count(all, part, part_in) > 0; };
  prefer(all, [&](const std::string& name) { return part_in(name) == part_for(purpose, has); });
  return all.size() == 1 ? all : Names{};
}

/// Images without ids count from 1.
void add_images(DetectionDataset& dataset, const ArrayEntry& images, const Path& root) {
  const std::unique_ptr<Array> files = images.open();
  for (std::int64_t i = 0; i < images.shape[0]; ++i) {
    const Path file = files->file(i);
    dataset.images.push_back(
        {file, file.lexically_proximate(root).string(), std::to_string(i + 1)});
  }
}

DetectionDataset dataset_of_pairs(Source source, const Path& root, const SourceOptions& options) {
  DetectionDataset dataset{std::move(source)};
  const std::vector<ArrayEntry> arrays = std::exchange(dataset.source.arrays, {});
  add_images(dataset, arrays[0], root);
  if (options.target_count == 0) return dataset;
  dataset.categories = {{kNamelessCategory, "1"}};
  dataset.read_objects =
      open_instance_masks(arrays.back(), arrays.front(), options.images.alignment);
  return dataset;
}

std::optional<DetectionDataset> open_pairs(const ImageFolder& folder, SourceOptions options) {
  const bool is_guess = options.inputs.empty() && options.targets.empty();
  options.inputs = choose_folder(folder, options.inputs, {"image", "img"}, options.purpose);
  options.targets = choose_folder(folder, options.targets,
                                  {"mask", "instance", "segmentationobject"}, options.purpose);
  // Half a guess is none. The masks may lie among the images, or there may be none.
  if (options.inputs == options.targets ||
      (is_guess && (options.inputs.empty() || options.targets.empty()))) {
    options.inputs = options.targets = {};
  }
  std::optional<Source> source = open_paired_images(folder, options);
  if (!source) return std::nullopt;
  return dataset_of_pairs(*std::move(source), folder.files.root(), options);
}

DetectionDataset open_images(const Path& root, const FileList& files,
                             const SourceOptions& options) {
  DetectionDataset dataset{{.path = root}};
  describe_files(files, options, dataset.source);
  add_images(dataset, image_entry("images", files), files.root());
  return dataset;
}

DetectionDataset open_folder(const Path& path, const SourceOptions& options) {
  const FolderListing top(path, options);
  if (options.targets.empty()) {
    if (auto dataset = open_coco_within(top, options)) return *std::move(dataset);
  }
  if (const std::optional<std::string> part = top.part_folder(options.purpose)) {
    DetectionDataset dataset = detection::open_folder(path / *part, options);
    dataset.source.has_validation = top.has_validation_folder();
    return dataset;
  }
  const ImageFolder folder = ImageFolder::scan(top, options);
  if (auto dataset = open_pairs(folder, options)) return *std::move(dataset);
  if (options.target_count == 0) return open_images(path, folder.files, options);
  throw LayoutError(
      fmt::format("the folder {} holds no COCO file, and no images with masks.", path.string()),
      "Give the path of a COCO file, or name the two sub-folders with --inputs and --targets.");
}

DetectionDataset open_layout(const Path& path, SourceOptions options) {
  options.mask_use = MaskUse::objects;
  options.target_shapes.assign(options.target_count, {kFree, kFree, 1});
  try {
    std::optional<Source> source;
    if (has_patterns(options.inputs) || has_patterns(options.targets)) {
      source = open_patterns(path, options);
      options.inputs = options.targets = {};
    }
    return source ? dataset_of_pairs(*std::move(source), path, options)
                  : detection::open_folder(path, options);
  } catch (const LayoutError& error) {
    refuse_layout(error, path, options);
  }
}

DetectionDataset open_any(const Path& path, const SourceOptions& options) {
  if (std::error_code missing; fs::is_directory(path, missing)) {
    DetectionDataset dataset;
    const Names remarks = without_own_results(path, options, [&](const SourceOptions& aware) {
      dataset = detection::open_layout(path, aware);
    });
    dataset.source.remarks.insert(dataset.source.remarks.end(), remarks.begin(), remarks.end());
    return dataset;
  }
  if (options.target_count > 0 || !has_image_signature(File::open(path))) {
    return open_coco(path, options);
  }
  FileList one(path.parent_path());
  one.add(path.filename().native());
  return open_images(path, one, options);
}

}  // namespace

DetectionDataset open_dataset(const Path& path, const SourceOptions& options) {
  DetectionDataset dataset = open_any(path, options);
  if (!dataset.images.empty()) return dataset;
  throw InputError(path.string() + " holds no images.",
                   dataset.source.skipped.empty()
                       ? "Check the path."
                       : "All were skipped. Leave out --skip-bad-samples to see why.");
}

}  // namespace trainer::detection
