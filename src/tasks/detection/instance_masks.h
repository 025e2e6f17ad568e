#pragma once

#include "data/sources/source.h"
#include "tasks/detection/object.h"

namespace trainer::detection {

/// Masks in which each value or colour but 0 is one object.
class InstanceMasks {
 public:
  InstanceMasks(const ArrayEntry& masks, const ArrayEntry& images, Alignment alignment);

  /// By rising value. Refuses a mask of another size than its image, if that is given.
  Objects read(std::int64_t index, std::optional<Size> image_size) const;

 private:
  Objects objects_in(const Array& array, std::int64_t index, const Path& image,
                     std::optional<Size> image_size) const;

  std::unique_ptr<const Array> masks_, images_;
  bool has_outlines_ = false;  ///< Some mask shows that 255 is no object.
};

}  // namespace trainer::detection
