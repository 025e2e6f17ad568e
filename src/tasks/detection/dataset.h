#pragma once

// What every kind of data for detection looks like: image files, and what is known to be in them.

#include <functional>
#include <string>
#include <vector>

#include "data/sources/source.h"
#include "tasks/detection/image.h"

namespace trainer::detection {

// Ids are kept as JSON spells them, so that results have them as the data does: 7, or "a7".

struct Category {
  std::string name;
  std::string id;
};
using Categories = std::vector<Category>;

/// The one category of instance masks, which name none.
inline constexpr const char* kNamelessCategory = "object";

struct DetectionDataset {
  /// The path that was chosen, and the remarks, groups and skipped samples. It has no arrays.
  Source source;
  std::vector<DetectionImage> images;
  Categories categories;  ///< None for images alone.

  /// An image's objects, given its size. They may be read on many threads at once. An InputError
  /// makes the image a bad sample. Unset for images alone.
  std::function<Objects(std::int64_t index, Size size)> read_objects;
  /// The same without their masks, and without a look at the image.
  std::function<Objects(std::int64_t index)> list_objects;
};

/// A COCO file, or a folder: with such a file, with instance masks, or, where `options` ask for no
/// targets, with images alone. It has at least one image.
DetectionDataset open_dataset(const Path& path, const SourceOptions& options);

/// Its images are in the order of their ids, and so are its categories.
DetectionDataset open_coco(const Path& file, const SourceOptions& options);

/// For the JSON that is written by hand.
std::string json_string(const std::string& text);

}  // namespace trainer::detection
