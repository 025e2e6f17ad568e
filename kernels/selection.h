#pragma once

// Choosing the largest values of each sample. Places are floats, like all values, and so are exact
// up to 2^24.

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

  /// NaN counts as the largest, so that the order is total and the finite check sees it.
  TRAINER_INLINE static float ordered(float x) { return is_nan(x) ? INFINITY : x; }
};

}  // namespace trainer::kernels
