#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "data/sources/aligned_array.h"
#include "data/sources/images/image_files.h"
#include "data/sources/spread.h"
#include "tasks/detection/dataset.h"

namespace trainer::detection {
namespace {

using MasksByValue = std::map<float, Mask>;

/// PASCAL VOC and DAVIS give it to the outlines of objects, and to what was not labelled.
constexpr float kVoidValue = 255;

template <class Value>
MasksByValue separate(std::span<const Value> values, Size size, std::optional<float> missing) {
  MasksByValue masks;
  for (std::int64_t x = 0; x < size.width; ++x) {
    for (std::int64_t top = 0, bottom = 1; top < size.height; top = bottom++) {
      const float value = values[top * size.width + x];
      while (bottom < size.height && values[bottom * size.width + x] == value) ++bottom;
      if (!(value > 0) || value == missing) continue;
      masks.try_emplace(value, size)
          .first->second.add(x * size.height + top, x * size.height + bottom);
    }
  }
  return masks;
}

MasksByValue separate(const Array& masks, std::int64_t index, Size& size) {
  Sample mask;
  masks.read(index, {}, mask);
  if (mask.shape().size() != 3 || mask.shape()[2] != 1) {
    throw InputError(masks.file(index).string() + " has several pages or bands.",
                     "Save one mask for each image, with a value for each object.");
  }
  size = {mask.shape()[0], mask.shape()[1]};
  return mask.visit([&](auto values) { return separate(values, size, mask.missing); });
}

/// Objects that are counted from 1 leave a gap below it. Those in evenly spread greys do not.
bool shows_void(const MasksByValue& masks) {
  if (masks.size() < 2 || masks.rbegin()->first != kVoidValue) return false;
  const float last_object = std::next(masks.rbegin())->first;
  const auto objects = static_cast<float>(masks.size() - 1);
  return last_object < kVoidValue - 1 && last_object < std::max(64.0F, 2 * objects);
}

class InstanceMasks {
 public:
  InstanceMasks(const ArrayEntry& masks, const ArrayEntry& images, Alignment alignment)
      : masks_(aligned_to(masks, images, alignment).open()), images_(images.open()) {
    constexpr std::int64_t kProbes = 16;
    for (const std::int64_t index : spread_over(masks.shape[0], kProbes)) {
      try {
        Size size;
        has_outlines_ = has_outlines_ || shows_void(separate(*masks_, index, size));
      } catch (const InputError&) {
        continue;  // It is named, or skipped, when it is read.
      }
    }
  }

  Objects read(std::int64_t index, std::optional<Size> image_size) const {
    const std::vector<Path> paths = masks_->files(index);
    if (paths.size() == 1) return objects_in(*masks_, index, images_->file(index), image_size);
    // Joined into one mask, they would be one object.
    FileList files{Path()};
    for (const Path& path : paths) files.add(path.native());
    const std::unique_ptr<const Array> each = mask_entry("", files).open();
    Objects all;
    for (std::int64_t i = 0; i < files.size(); ++i) {
      std::ranges::move(objects_in(*each, i, images_->file(index), image_size),
                        std::back_inserter(all));
    }
    return all;
  }

 private:
  Objects objects_in(const Array& array, std::int64_t index, const Path& image,
                     std::optional<Size> image_size) const {
    Size size;
    MasksByValue masks = separate(array, index, size);
    if (image_size && size != *image_size) {
      throw InputError(fmt::format("{} is {}x{}, but its image {} is {}x{}.",
                                   array.file(index).string(), size.height, size.width,
                                   image.string(), image_size->height, image_size->width),
                       "Export it again at the size of its image.");
    }
    if (shows_void(masks) || (has_outlines_ && masks.size() == 1)) masks.erase(kVoidValue);
    Objects objects;
    objects.reserve(masks.size());
    for (auto& [value, mask] : masks) objects.push_back({mask.bounds(), std::move(mask)});
    return objects;
  }

  std::unique_ptr<const Array> masks_, images_;
  bool has_outlines_ = false;  ///< Some mask shows that 255 is no object.
};

}  // namespace

ObjectReader open_instance_masks(const ArrayEntry& masks, const ArrayEntry& images,
                                 Alignment alignment) {
  return std::bind_front(&InstanceMasks::read,
                         std::make_shared<const InstanceMasks>(masks, images, alignment));
}

}  // namespace trainer::detection
