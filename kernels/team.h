#pragma once

// Kernels that reduce along their rows, such as softmax. A team runs each row: on a GPU one thread,
// part of a warp or a block, by the row's width. The kernel is written once for any team, which
// gives it:
//
//     read(array)          the row of a matrix, to `load` stretches from
//     each(visit)          calls visit(stretch) for the caller's part of the row
//     write(array, make)   stores make(stretch) for that part
//     sum, maximum         of lanes, over the whole team
//     get, set             of an array that has one value for each row
//
// Everything is in lanes, a row's single values too. So the CPU can also put N narrow rows side by
// side, one in each lane: see device/cpu/row_teams.h.

#include "kernels/values.h"

namespace trainer::kernels {

/// Base of kernels with `run(team)` or `terms(team)`. They are launched with their matrix's extent,
/// and a sum has one column.
struct TeamKernel {};

/// Base of kernels with `run(block, row)`, whose rows take steps that depend on each other.
/// `block.for_each(begin, end, visit)` returns when the block has visited every number.
struct BlockKernel {};

/// Combines the lanes in a fixed tree.
template <int N, class Combine>
TRAINER_INLINE float fold(const Lanes<N>& lanes, Combine combine) {
  if constexpr (N == 1) {
    return lanes[0];
  } else {
    float all[N];
    lanes.write(all);
    using Half = Lanes<N / 2>;
    return fold(lanewise(combine, Half::read(all), Half::read(all + N / 2)), combine);
  }
}

/// A team whose lanes lie along one row. `Members` has a thread's `rank()` among `size()`, and
/// `combine(value, how)` over all of them.
template <int N, class Members>
class AlongRow {
 public:
  static constexpr int kLanes = N;

  /// N adjacent columns. The first and the last stretch may reach beyond the row.
  struct Stretch {
    int index, column, width;
    Lanes<N> columns;

    TRAINER_INLINE bool is_whole() const { return N == 1 || (column >= 0 && column <= width - N); }

    /// With `neutral` in the lanes beyond the row.
    TRAINER_INLINE Lanes<N> within(const Lanes<N>& lanes, float neutral) const {
      if (is_whole()) return lanes;
      return kernels::each<N>([&](int l) {
        const float x = lanes[l];
        return static_cast<unsigned>(column + l) < static_cast<unsigned>(width) ? x : neutral;
      });
    }
  };

  struct Reader {
    Values values;
    int count;

    TRAINER_INLINE Lanes<N> load(const Stretch& at) const {
      if (N == 1 || at.index <= count - N) return values.load<N>(at.index);
      return kernels::each<N>(
          [&](int l) { return l < count - at.index ? values.get(at.index + l) : 0; });
    }
  };

  /// A team beyond the last row only keeps step with its warp.
  TRAINER_INLINE AlongRow(Members members, Extent extent, int row)
      : members_(members),
        row_(row < extent.rows ? row : 0),
        width_(row < extent.rows ? extent.columns : 0),
        count_(extent.rows * extent.columns) {}

  TRAINER_INLINE bool leads() const { return members_.rank() == 0 && width_ > 0; }

  TRAINER_INLINE Reader read(const Values& values) const { return {values, count_}; }

  template <class Visit>
  TRAINER_INLINE void each(Visit visit) const {
    const int first = row_ * width_;
    // A GPU's wide accesses start at multiples of their size, which a row of odd width does not.
    const int lead_in = Members::kAlignsStretches ? first % N : 0;
    for (int column = members_.rank() * N - lead_in; column < width_;
         column += members_.size() * N) {
      visit(
          Stretch{first + column, column, width_, lane_numbers<N>() + static_cast<float>(column)});
    }
  }

  template <class Make>
  TRAINER_INLINE void write(const Values& values, Make make) const {
    each([&](const Stretch& at) {
      const Lanes<N> lanes = make(at);
      if (at.is_whole()) return values.store(at.index, lanes);
      TRAINER_LANE_LOOP
      for (int l = 0; l < N; ++l) {
        if (at.column + l >= 0 && at.column + l < width_) values.set(at.index + l, lanes[l]);
      }
    });
  }

  TRAINER_INLINE Lanes<N> sum(const Lanes<N>& lanes) const {
    return combine(lanes, [](auto a, auto b) { return a + b; });
  }
  /// Of lanes without NaN.
  TRAINER_INLINE Lanes<N> maximum(const Lanes<N>& lanes) const {
    return combine(lanes, [](auto a, auto b) { return a < b ? b : a; });
  }

  TRAINER_INLINE Lanes<N> get(const Values& values) const { return splat<N>(values.get(row_)); }
  TRAINER_INLINE void set(const Values& values, const Lanes<N>& lanes) const {
    if (leads()) values.set(row_, lanes[0]);
  }

 private:
  template <class How>
  TRAINER_INLINE Lanes<N> combine(const Lanes<N>& lanes, How how) const {
    return splat<N>(members_.combine(fold(lanes, how), how));
  }

  Members members_;
  int row_, width_, count_;
};

}  // namespace trainer::kernels
