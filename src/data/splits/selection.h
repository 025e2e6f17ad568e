#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "data/sources/source.h"
#include "data/splits/order.h"

namespace trainer {

/// One of several cross-validation folds.
struct Fold {
  std::int64_t number = 0;  ///< From 0.
  std::int64_t count = 0;   ///< Zero without folds.
};

/// Some of a source's samples, in the source's order. It takes memory only if samples were left
/// out, or chosen by group.
class Selection {
 public:
  explicit Selection(std::int64_t total) : subset_(Subset::all(total)), size_(total) {}
  explicit Selection(std::vector<std::int32_t> members);

  std::int64_t size() const { return size_; }
  /// The index in the source.
  std::int64_t operator[](std::int64_t position) const {
    return members_ ? (*members_)[subset_[position]] : subset_[position];
  }

  /// Those whose index in the source passes the test, which sees them in order.
  Selection where(const std::function<bool(std::int64_t)>& test) const;
  /// `positions` are sorted.
  Selection without(const std::vector<std::int64_t>& positions) const;

  struct Split {
    double fraction = 0;
    SplitRule rule = SplitRule::random;
    std::uint64_t seed = 0;
    std::string by;  ///< --split-by
    Fold fold;
  };
  /// Keeps the training part, and returns the rest. Refuses to leave either empty.
  Selection hold_out(const Source& source, const Split& split);

 private:
  Selection hold_out_ends(const Source& source, const Split& split);
  Selection hold_out_groups(const Source& source, const Split& split);
  Selection hold_out_fold(const Source& source, const Split& split);

  Subset subset_;
  std::int64_t size_;
  std::shared_ptr<const std::vector<std::int32_t>> members_;
};

/// The two sides of a split.
struct Division {
  /// Refuses to leave either empty.
  static Division draw(Selection all, const Source& source, const Selection::Split& split);
  /// `is_held_out` has a flag for each index in the source. Windows that share a row with such a
  /// sample are on neither side.
  static Division of(const Selection& all, const Source& source,
                     const std::vector<bool>& is_held_out);

  Selection training, validation;
};

/// For --split-by: a number for each of the source's samples, at least up to `last`.
std::vector<std::int32_t> groups_of(const Source& source, const std::string& name,
                                    std::int64_t last);

/// Flags also the windows that share a row with a flagged one.
std::vector<bool> with_overlapping_windows(const Source& source, const std::vector<bool>& flags);

}  // namespace trainer
