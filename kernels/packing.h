#pragma once

namespace trainer::kernels {

/// How an array of the project's maps to the one that a GPU's library takes:
///
///     plain   (rows, channels, filters)
///     packed  (filters, rows, padded)
///
/// The packed one has `count` of the channels, from `first` on, and then zeros. With one filter
/// nothing is transposed, which serves biases, matrices and images too.
struct Packing {
  int rows = 1, channels = 1, filters = 1;
  int first = 0, count = 1, padded = 1;

  /// Only the type changes.
  static Packing flat(int elements) { return {1, elements, 1, 0, elements, elements}; }
  bool operator==(const Packing& other) const {
    return rows == other.rows && channels == other.channels && filters == other.filters &&
           first == other.first && count == other.count && padded == other.padded;
  }
};

}  // namespace trainer::kernels
