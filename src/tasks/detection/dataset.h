#pragma once

// What every kind of data for detection looks like: image files, and what is known to be in them.

#include <functional>
#include <string>
#include <vector>

#include "data/sources/source.h"
#include "tasks/detection/object.h"

namespace trainer::detection {

// Ids are kept as JSON spells them, so that results have them as the data does: 7, or "a7".

struct Category {
  std::string name;
  std::string id;
};
using Categories = std::vector<Category>;

/// The one category of instance masks, which name none.
inline constexpr const char* kNamelessCategory = "object";

struct DetectionImage {
  /// Whether its annotations were made without a look at its orientation tag. Refuses to guess.
  bool is_labelled_as_stored() const;
  /// As its annotations see it.
  void read(int channels, Sample& image) const;

  Path file;
  std::string name;  ///< As the data has it, or from the data's folder on.
  std::string id;
  Size size;  ///< Zero unless the data states it.
  /// Of annotations that are coordinates. A mask is turned to lie on its image instead.
  std::optional<Alignment> alignment;
};

/// An image's objects. Without its size, they may lack their masks. They may be read on many
/// threads at once. An InputError makes the image a bad sample.
using ObjectReader = std::function<Objects(std::int64_t index, std::optional<Size> size)>;

struct DetectionDataset {
  /// The path that was chosen, and the remarks, groups and skipped samples. It has no arrays.
  Source source;
  std::vector<DetectionImage> images;
  Categories categories;      ///< None for images alone.
  ObjectReader read_objects;  ///< Unset for images alone.
};

/// A COCO file, or a folder: with such a file, with instance masks, or, where `options` ask for no
/// targets, with images alone. It has at least one image.
DetectionDataset open_dataset(const Path& path, const SourceOptions& options);

/// Its images are in the order of their ids, and so are its categories.
DetectionDataset open_coco(const Path& file, const SourceOptions& options);

/// Masks in which each value or colour but 0 is one object. The objects come by rising value.
ObjectReader open_instance_masks(const ArrayEntry& masks, const ArrayEntry& images,
                                 Alignment alignment);

/// For the JSON that is written by hand.
std::string json_string(const std::string& text);

}  // namespace trainer::detection
