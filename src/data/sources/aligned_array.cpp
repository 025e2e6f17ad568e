#include "data/sources/aligned_array.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/sources/wrapped_array.h"

namespace trainer {
namespace {

class AlignedArray : public WrappedArray {
 public:
  AlignedArray(const ArrayEntry& entry, const ArrayEntry& leader, Alignment alignment,
               Overlap overlap)
      : WrappedArray(entry), leader_(leader.open()), alignment_(alignment), overlap_(overlap) {}

  void read(std::int64_t index, const ReadHint& hint, Sample& sample) const override {
    const Turn turn = turn_for(index);
    inner().read(index, hint, sample);
    reorient(sample, turn.from, turn.to);
    if (turn.order.size() + 1 == sample.shape().size()) reorder_axes(sample, turn.order);
  }

  std::uint64_t decoding_bytes(std::int64_t index, std::uint64_t decoded) const override {
    const Turn turn = turn_for(index);
    bool moves = turn.from != turn.to;
    for (std::size_t i = 0; i < turn.order.size(); ++i) moves |= turn.order[i] != AxisOrigin{i};
    return std::max(inner().decoding_bytes(index, decoded), moves ? 2 * decoded : 0);
  }

  void check_headers(std::int64_t index) const override {
    inner().check_headers(index);
    turn_for(index);
  }

  std::optional<std::uint64_t> stamp(std::int64_t index) const override {
    return joint_stamp(leader_->stamp(index), inner().stamp(index));
  }

 private:
  struct Turn {
    int from = 1, to = 1;  ///< Orientations.
    AxisOrder order;
  };

  Turn turn_for(std::int64_t index) const {
    std::optional<Pose> own = inner().pose(index);
    std::optional<Pose> leader = own ? leader_->pose(index) : std::nullopt;
    if (!own || !leader) return {};
    if (own->grid && leader->grid) return {.order = order_for(index, *own, *leader)};
    if (own->orientation == leader->orientation || overlap_ == Overlap::loose) return {};
    measure(inner(), index, *own);
    measure(*leader_, index, *leader);
    const bool as_stored = matches_as_stored(*own, *leader, alignment_, file(index).string(),
                                             leader_->file(index).string());
    return as_stored ? Turn{own->orientation, leader->orientation} : Turn{};
  }

  /// For the formats whose headers are not read on their own.
  static void measure(const Array& array, std::int64_t index, Pose& pose) {
    if (!pose.size.empty()) return;
    Sample sample;
    array.read(index, {}, sample);
    pose.size.assign(sample.shape().begin(), sample.shape().end() - 1);
  }

  AxisOrder order_for(std::int64_t index, const Pose& own, const Pose& leader) const {
    if (alignment_ == Alignment::stored || own.size.size() != leader.size.size()) return {};
    const GridMatch match = match_grids(own, leader);
    if (match.flaw.empty()) return match.order;
    const bool may_differ =
        overlap_ == Overlap::loose && (own.size.size() == 2 || own.size != leader.size);
    if (may_differ || is_default_grid(own.grid.value(), leader.grid.value())) return {};
    throw InputError(
        fmt::format("{} {} {}.", file(index).string(), match.flaw, leader_->file(index).string()),
        "Resample it onto that file's grid. To use the files as they are stored, whatever their "
        "headers say, pass --alignment stored.");
  }

  std::unique_ptr<Array> leader_;
  Alignment alignment_;
  Overlap overlap_;
};

std::string orientation_words(int orientation) {
  return orientation == 1 ? "is not turned"
                          : fmt::format("has the orientation tag {}", orientation);
}

}  // namespace

ArrayEntry aligned_to(const ArrayEntry& entry, const ArrayEntry& leader, Alignment alignment,
                      Overlap overlap) {
  if (!entry.sizes_vary() || !leader.sizes_vary() || entry.name == leader.name) return entry;
  ArrayEntry result = entry;
  result.open = [=] { return std::make_unique<AlignedArray>(entry, leader, alignment, overlap); };
  result.reading += fmt::format(" on {} {} {}", leader.name, static_cast<int>(alignment),
                                static_cast<int>(overlap));
  return result;
}

bool matches_as_stored(const Pose& labels, const Pose& photo, Alignment alignment,
                       const std::string& labels_name, const std::string& photo_name) {
  if (labels.orientation == photo.orientation) return false;
  const auto is_oblong = [](const Shape& size) { return size.size() == 2 && size[0] != size[1]; };
  if (swaps_height_and_width(labels.orientation) != swaps_height_and_width(photo.orientation) &&
      is_oblong(labels.size) && is_oblong(photo.size)) {
    return (labels.size[0] > labels.size[1]) != (photo.size[0] > photo.size[1]);
  }
  if (alignment != Alignment::unstated) return alignment == Alignment::stored;
  throw InputError(
      fmt::format("{} {}, but {} {}, and their sizes do not show how one lies on the other.",
                  photo_name, orientation_words(photo.orientation), labels_name,
                  orientation_words(labels.orientation)),
      "If they match in an image viewer, pass --alignment shown. If they match when the tag is "
      "ignored, as Pillow ignores it, pass --alignment stored.");
}

}  // namespace trainer
