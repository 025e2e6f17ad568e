#pragma once

// What a COCO file says, entry by entry.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "tasks/detection/object.h"
#include "tasks/detection/polygon.h"

namespace trainer::detection {

/// A whole number or a text.
struct CocoId {
  std::string text;
  std::optional<std::int64_t> number;

  /// Numbers by value, and then texts.
  bool operator<(const CocoId& other) const {
    return number && other.number ? *number < *other.number
                                  : std::pair(!number, text) < std::pair(!other.number, other.text);
  }
};

struct CocoFile {
  struct Image {
    CocoId id;
    std::string name;
    Size size;  ///< Zero unless stated.
  };
  struct Category {
    CocoId id;
    std::string name;
  };
  struct Annotation {
    std::int64_t position = 0;  ///< In the file's list.
    std::string image, category;
    bool is_crowd = false;
    std::optional<Box> box;
    std::vector<Polygon> polygons;
    Mask runs;         ///< Where there are no polygons.
    std::string flaw;  ///< Completes "it ...". Such an annotation spoils only its own image.
  };

  /// Holds one entry at a time as JSON, so memory stays near the size of the file.
  static CocoFile read(const Path& path, const std::function<void(std::int64_t entries)>& progress);

  std::vector<Image> images;
  std::vector<Category> categories;
  std::vector<Annotation> annotations;
};

}  // namespace trainer::detection
