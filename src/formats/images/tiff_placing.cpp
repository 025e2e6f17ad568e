// Which axes of a TIFF stack become the depth, and which the channels.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "formats/axes.h"
#include "formats/images/tiff_axes.h"

namespace trainer {
namespace {

/// tifffile calls the first axis of any ImageJ stack channels, unless it is told otherwise.
constexpr std::int64_t kMostLikelyChannels = 16;
/// So few pages are as likely stains as slices.
constexpr std::int64_t kFewPages = 8;

class AxisPlacer {
 public:
  AxisPlacer(const TiffAxes& stated, const ImageRequest& request, const ImageFile& file)
      : use_(request.pages), is_mask_(request.mask), file_(file), axes_(stated.axes) {
    const auto is_in_plane = [](const TiffAxis& axis) {
      return axis.letter == 'Y' || axis.letter == 'X';
    };
    std::erase_if(axes_,
                  [&](const TiffAxis& axis) { return axis.size == 1 && !is_in_plane(axis); });
    for (TiffAxis& axis : axes_) {
      if (is_in_plane(axis)) {
        size_.push_back(axis.size);
      } else if (axis.letter == 'S') {
        samples_ *= axis.size;
      } else {
        pages_.push_back(&axis);
      }
    }
  }
  AxisPlacer(const AxisPlacer&) = delete;
  AxisPlacer& operator=(const AxisPlacer&) = delete;
  ~AxisPlacer() = default;

  /// The axes, of which the channels are now called C or S.
  std::vector<TiffAxis> place() {
    if (pages_.size() == 1) pages_[0]->letter = is_channels(*pages_[0]) ? 'C' : 'Z';
    if (pages_.size() > 1) place_several();
    return axes_;
  }

 private:
  bool is_channels(const TiffAxis& axis) const {
    if (use_.stated != PageAxis::unstated) return use_.stated == PageAxis::channels;
    const Shape& wanted = use_.wanted;
    if (wanted.size() != 3 && wanted.size() != 4) return axis.letter == 'C';
    if (wanted.size() == 3 && suits_flat_input(axis)) return true;
    if (is_mask_) return false;
    if (axis.letter == 'C' && axis.size <= kMostLikelyChannels) {
      if (wanted.size() == 3 && wanted[0] != axis.size) return true;
      refuse(axis, "says that its {} pages are channels, but the model takes a volume",
             "If they are slices, pass --tiff-pages depth. If not, give the model a flat Input "
             "with that many channels.");
    }
    const bool is_resized = use_.blends_pages && wanted[0] != kFree && wanted[0] != axis.size &&
                            (wanted.size() == 4 || wanted.back() > 4);
    if (axis.letter == 'Q' && axis.size <= kFewPages && is_resized) {
      refuse(axis, "does not say whether its {} pages are slices or channels",
             "If they are slices, and may be resized into one another, pass --tiff-pages depth. "
             "If not, give the model a flat Input with that many channels.");
    }
    return false;
  }

  /// An input of three axes may also be a volume without an axis of channels.
  bool suits_flat_input(const TiffAxis& axis) const {
    const Shape& wanted = use_.wanted;
    if (wanted.back() == kFree) return axis.letter != 'Z';
    if (wanted.back() != axis.size * samples_) return false;
    if (axis.letter == 'C' || is_mask_) return true;
    if (wanted[0] == axis.size && wanted.back() > 4) return false;
    const bool fits = axis.size <= kMostLikelyChannels || Shape{wanted[0], wanted[1]} == size_;
    if (fits && axis.letter != 'Z') return true;
    if (size_[1] == wanted.back() && wanted.back() > 4) return false;
    refuse(axis, "has {} pages, which could be the model's channels or its depth",
           "Pass --tiff-pages channels, or --tiff-pages depth.");
  }

  /// One axis can be the depth. Another must be stated as channels, or be what the model lacks.
  void place_several() {
    std::int64_t channels = samples_;
    for (const TiffAxis* axis : pages_) channels *= axis->letter == 'C' ? axis->size : 1;
    std::erase_if(pages_, [](const TiffAxis* axis) { return axis->letter == 'C'; });
    if (pages_.size() < 2 || use_.wanted.empty()) return;
    const auto completes = [&](const TiffAxis* axis) {
      return axis->letter != 'Z' && axis->size * channels == use_.wanted.back();
    };
    if (pages_.size() == 2 && std::ranges::count_if(pages_, completes) == 1) {
      (*std::ranges::find_if(pages_, completes))->letter = 'C';
      return;
    }
    Names listed;
    for (const TiffAxis* axis : pages_) {
      const char* noun = axis->letter == 'T' ? "time point" : "slice";
      listed.push_back(counted(axis->size, axis->letter == 'Q' ? "unnamed step" : noun));
    }
    throw InputError(fmt::format("{} has {}, but a volume has only one axis beside its height, "
                                 "width and channels.",
                                 file_.name, join(listed, " of ")),
                     "Save each time point as a file of its own, with its axes stated, as "
                     "tifffile does with metadata={'axes': 'ZCYX'}.");
  }

  [[noreturn]] void refuse(const TiffAxis& axis, const char* cause, const char* remedy) const {
    throw InputError(fmt::format("{} {}.", file_.name, fmt::format(fmt::runtime(cause), axis.size)),
                     remedy);
  }

  const PageUse& use_;
  bool is_mask_;
  const ImageFile& file_;
  std::vector<TiffAxis> axes_;
  std::vector<TiffAxis*> pages_;
  Shape size_;
  std::int64_t samples_ = 1;
};

}  // namespace

void place_axes(const TiffAxes& stated, const ImageRequest& request, const ImageFile& file,
                Sample& image) {
  const std::vector<TiffAxis> axes = AxisPlacer(stated, request, file).place();
  if (stated.has_planes) reorder_axes(image, {{0}, {3}, {1}, {2}});
  Shape stored, placed;
  AxisOrder order, last;
  std::int64_t channels = 1;
  for (const TiffAxis& axis : axes) {
    const bool is_last = axis.letter == 'C' || axis.letter == 'S';
    (is_last ? last : order).push_back({stored.size()});
    stored.push_back(axis.size);
    if (is_last) channels *= axis.size;
    if (!is_last) placed.push_back(axis.size);
  }
  // Without a model, nothing tells which of several axes is the depth.
  for (; placed.size() > 3; placed.erase(placed.begin())) placed[1] *= placed[0];
  placed.push_back(channels);
  order.insert(order.end(), last.begin(), last.end());
  image.reshape(stored);
  reorder_axes(image, order);
  image.reshape(placed);
}

}  // namespace trainer
