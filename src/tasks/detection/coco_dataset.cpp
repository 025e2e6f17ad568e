// Joins a COCO file's entries to each other, and to the image files.

#include <fmt/format.h>

#include <unordered_map>

#include "base/error.h"
#include "data/sources/images/image_files.h"
#include "tasks/detection/coco_file.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {
namespace {

namespace fs = std::filesystem;

using Positions = std::unordered_map<std::string, std::int64_t>;

std::string as_json(const CocoId& id) { return id.number ? id.text : json_string(id.text); }

/// Sorts the entries by id, and says where each id then is. 7 and "7" are the same.
template <class Entry>
Positions sort_by_id(std::vector<Entry>& entries, const char* list, const Path& file) {
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) { return a.id < b.id; });
  Positions positions;
  for (const Entry& entry : entries) {
    if (positions.emplace(entry.id.text, positions.size()).second) continue;
    throw InputError(
        fmt::format("{}: two {} have the id {}.", file.string(), list, in_quotes(entry.id.text)),
        "Give each its own. Files that were merged must be numbered anew.");
  }
  return positions;
}

/// Where COCO itself and the usual labelling tools put the images, the likeliest first.
std::vector<Path> likely_folders(const Path& file, const SourceOptions& options) {
  const Path beside = file.has_parent_path() ? file.parent_path() : ".";
  const Path above = (beside / "..").lexically_normal();
  const std::string stem = file.stem().string(), part = stem.substr(stem.rfind('_') + 1);
  Names names{part, "images/" + part, "", "images", "data", "JPEGImages"};
  // The name was given for the training data, and the validation data may have another.
  if (!options.inputs.empty() && options.purpose != Purpose::validation) names.clear();
  names.insert(names.begin(), options.inputs.begin(), options.inputs.end());
  std::vector<Path> folders;
  for (const Path& base : {beside, above}) {
    for (const std::string& name : names) folders.push_back((base / name).lexically_normal());
  }
  return folders;
}

FileList find_images(const CocoFile& coco, const Path& file, const SourceOptions& options) {
  constexpr std::size_t kProbes = 16;
  const auto name_of = [&](std::size_t image, bool keeps_folders) {
    std::string name = coco.images[image].name;
    std::ranges::replace(name, '\\', '/');
    return keeps_folders ? name : name.substr(name.rfind('/') + 1);
  };
  const std::size_t count = coco.images.size(), probes = std::min(kProbes, count);
  struct {
    std::size_t found = 0;
    Path folder;
    bool keeps_folders = true;
  } best;
  // Some tools write the folders that the images had on their own machine.
  for (const bool keeps_folders : {true, false}) {
    for (const Path& folder : likely_folders(file, options)) {
      std::size_t found = 0;
      for (std::size_t probe = 0; probe < probes; ++probe) {
        std::error_code missing;
        found += fs::exists(folder / name_of(probe * count / probes, keeps_folders), missing);
      }
      if (found > best.found) best = {found, folder, keeps_folders};
    }
  }
  if (best.found == 0 && count > 0) {
    throw InputError(fmt::format("cannot find the images of {}, such as {}.", file.string(),
                                 in_quotes(coco.images[0].name)),
                     "Put them beside it, or name their folder with --inputs, as seen from the "
                     "file's own folder.");
  }
  FileList files(best.folder);
  for (std::size_t image = 0; image < count; ++image) files.add(name_of(image, best.keeps_folders));
  return files;
}

/// Each image's annotations. Their polygons become masks only when they are needed.
class Annotations {
 public:
  Annotations(Path file, CocoFile& coco, const Positions& images, Positions categories)
      : file_(std::move(file)), categories_(std::move(categories)), by_image_(images.size()) {
    for (CocoFile::Annotation& annotation : coco.annotations) {
      const auto image = images.find(annotation.image);
      if (image == images.end()) {
        ++strays;
      } else {
        by_image_[image->second].push_back(std::move(annotation));
      }
    }
  }

  /// With masks, if the image's size is given.
  Objects of(std::int64_t index, std::optional<Size> size) const {
    Objects objects;
    for (const CocoFile::Annotation& annotation : by_image_[index]) {
      if (!annotation.flaw.empty()) refuse(annotation, annotation.flaw);
      const auto category = categories_.find(annotation.category);
      if (category == categories_.end()) {
        refuse(annotation, fmt::format("has the category {}, which is not among the 'categories'",
                                       in_quotes(annotation.category)));
      }
      Mask mask = size ? mask_of(annotation, *size) : Mask();
      const Box box = annotation.box ? *annotation.box : mask.bounds();
      objects.push_back({box, std::move(mask), category->second, annotation.is_crowd});
    }
    return objects;
  }

  std::int64_t strays = 0;  ///< Those of images that the file does not list.

 private:
  [[noreturn]] void refuse(const CocoFile::Annotation& annotation, const std::string& flaw) const {
    throw InputError(fmt::format("{}: annotations[{}], of image {}, {}.", file_.string(),
                                 annotation.position, in_quotes(annotation.image), flaw),
                     "Mend or remove that entry.");
  }

  Mask mask_of(const CocoFile::Annotation& annotation, Size size) const {
    if (annotation.polygons.empty()) {
      const Size own = annotation.runs.size();
      if (own == size) return annotation.runs;
      refuse(annotation, fmt::format("has run lengths for {}x{} pixels, but the image is {}x{}",
                                     own.height, own.width, size.height, size.width));
    }
    Mask mask(size);
    for (const Polygon& polygon : annotation.polygons) mask.unite(rasterize(polygon, size));
    return mask;
  }

  Path file_;
  Positions categories_;
  std::vector<std::vector<CocoFile::Annotation>> by_image_;
};

}  // namespace

DetectionDataset open_coco(const Path& file, const SourceOptions& options) {
  if (!options.targets.empty()) {
    throw InputError(fmt::format("--targets is set, but {} holds its own.", file.string()),
                     "Leave it out. It names the sub-folder of instance masks in a folder.");
  }
  CocoFile coco = CocoFile::read(file, std::bind_front(options.progress, "entries"));
  const Positions images = sort_by_id(coco.images, "images", file);
  const auto annotations = std::make_shared<const Annotations>(
      file, coco, images, sort_by_id(coco.categories, "categories", file));
  DetectionDataset dataset{.source = {.path = file},
                           .read_objects = std::bind_front(&Annotations::of, annotations)};
  const FileList files = find_images(coco, file, options);
  describe_files(files, options, dataset.source);
  // A prediction has no annotations that could be misread.
  const bool is_free = options.target_count == 0 && options.images.alignment == Alignment::unstated;
  const Alignment alignment = is_free ? Alignment::shown : options.images.alignment;
  for (std::int64_t i = 0; i < files.size(); ++i) {
    const CocoFile::Image& image = coco.images[i];
    dataset.images.push_back({files.path(i), image.name, as_json(image.id), image.size, alignment});
  }
  for (const CocoFile::Category& category : coco.categories) {
    dataset.categories.push_back({category.name, as_json(category.id)});
  }
  if (annotations->strays > 0) {
    dataset.source.remarks.push_back(fmt::format("Ignored {} whose image the file does not list.",
                                                 counted(annotations->strays, "annotation")));
  }
  return dataset;
}

}  // namespace trainer::detection
