#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/detection/box.h"

namespace trainer::detection {

/// Some pixels of an image, as runs. As in COCO, pixels are counted down each column in turn.
class Mask {
 public:
  Mask() = default;
  explicit Mask(Size size) : size_(size) {}

  /// COCO's counts: of pixels outside and inside, in turn. Nothing unless they add up to the size.
  static std::optional<Mask> from_counts(Size size, std::span<const std::int64_t> counts);
  /// The same, from COCO's compressed text.
  static std::optional<Mask> from_text(Size size, std::string_view text);
  std::string to_text() const;

  /// Adds the pixels from `first` up to `end`. No earlier run may have begun after `first`.
  void add(std::int64_t first, std::int64_t end);
  void unite(const Mask& other);

  Size size() const { return size_; }
  std::int64_t area() const;
  std::int64_t area_shared_with(const Mask& other) const;
  Box bounds() const;

  /// Calls `use(x, top, bottom)` for each piece of a run that lies in one column.
  template <class Use>
  void for_each_stroke(const Use& use) const {
    for (const Run& run : runs_) {
      for (std::int64_t x = run.first / size_.height; x * size_.height < run.end; ++x) {
        const std::int64_t start = x * size_.height;
        use(x, std::max<std::int64_t>(run.first - start, 0),
            std::min(run.end - start, size_.height));
      }
    }
  }

 private:
  struct Run {
    std::int32_t first, end;
  };

  Size size_;
  std::vector<Run> runs_;  ///< In order, and none touches the next.
};

}  // namespace trainer::detection
