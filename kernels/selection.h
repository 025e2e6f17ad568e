#pragma once

// Choosing rows of each sample. Places are floats, like all values, and so are exact up to 2^24.

#include "kernels/math.h"
#include "kernels/values.h"

namespace trainer::kernels {

/// One pass of a merge sort, by falling value. Each element finds its place in the merged run by
/// itself, with a binary search in the other run. One row an element.
struct MergeRuns : RowKernel {
  struct List {
    float* values;
    float* places;  ///< Null before the first pass, when each element is still in its own.
    int run;        ///< The length of each sorted run but the last.
  };
  List from, to;  ///< A merged run is cut off at `to.run`, which may leave the list shorter.
  Divisor count;
  int merged_count;

  TRAINER_INLINE void run(int row) const {
    int list = row;
    const int at = count.take_digit(list);
    const int own = at / from.run;
    const int first = (own ^ 1) * from.run;
    const int left = count.value() - first;
    const float value = from.values[row];
    const float key = ordered(value);

    // Of equals, those in the earlier run come first.
    const bool yields = own % 2 == 1;
    const int other = list * count.value() + first;
    int ahead = 0;
    for (int span = left < from.run ? left : from.run; span > 0; span /= 2) {
      const float rival = ordered(from.values[other + ahead + span / 2]);
      ahead += (yields ? rival >= key : rival > key) ? span - span / 2 : 0;
    }
    const int rank = at - own * from.run + ahead;
    if (rank >= to.run) return;
    const int index = list * merged_count + own / 2 * to.run + rank;
    to.values[index] = value;
    to.places[index] = from.places ? from.places[row] : static_cast<float>(at);
  }

  /// NaN counts as the largest, so that the order is total and the step's guard sees it.
  TRAINER_INLINE static float ordered(float x) { return is_nan(x) ? INFINITY : x; }
};

/// For each sample, `taken` places among its `rows`.
struct RowPlaces {
  Values places;
  Divisor taken;
  int rows;

  TRAINER_INLINE int source_of(int row) const {
    return taken.divide(row) * rows + static_cast<int>(bounded(places.get(row)));
  }
  TRAINER_INLINE float bounded(float place) const {
    return place > 0 ? fminf(place, static_cast<float>(rows - 1)) : 0;
  }
};

struct TakeRows {
  RowPlaces rows;
  Values x, y;
  int width;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, x.load<N>(rows.source_of(at.row) * width + at.column));
  }
};

/// Adds dy's rows back where they were taken. A launch's row is a sample, which walks its places in
/// order, so it needs no atomics.
struct PutRows {
  RowPlaces rows;
  Values dy, dx;
  int width;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    const int first = at.row * rows.taken.value();
    for (int row = first; row < first + rows.taken.value(); ++row) {
      const int index = rows.source_of(row) * width + at.column;
      dx.store(index, dx.load<N>(index) + dy.load<N>(row * width + at.column));
    }
  }
};

}  // namespace trainer::kernels
