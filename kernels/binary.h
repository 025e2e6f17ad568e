#pragma once

#include "kernels/scalar_ops.h"
#include "kernels/strided.h"

namespace trainer::kernels {

/// Comparisons give 1 or 0.
enum class Binary {
  add,
  subtract,
  multiply,
  divide,
  power,
  maximum,
  minimum,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  keep,  ///< a where b is not zero, and else zero, even if a is NaN.
};

struct ApplyBinary {
  RowAxes axes;
  Strided first, second;
  Values y;
  Binary kind;

  template <int N>
  TRAINER_INLINE Lanes<N> apply(const Lanes<N>& a, const Lanes<N>& b) const {
    switch (kind) {
      case Binary::add: break;
      case Binary::subtract: return each<N>([&](int l) { return a[l] - b[l]; });
      case Binary::multiply: return each<N>([&](int l) { return a[l] * b[l]; });
      case Binary::divide: return each<N>([&](int l) { return a[l] / b[l]; });
      case Binary::power: return each<N>([&](int l) { return powf(a[l], b[l]); });
      case Binary::maximum: return each<N>([&](int l) { return larger(a[l], b[l]); });
      case Binary::minimum: return each<N>([&](int l) { return -larger(-a[l], -b[l]); });
      case Binary::less: return each<N>([&](int l) { return truth(a[l] < b[l]); });
      case Binary::less_equal: return each<N>([&](int l) { return truth(a[l] <= b[l]); });
      case Binary::greater: return each<N>([&](int l) { return truth(a[l] > b[l]); });
      case Binary::greater_equal: return each<N>([&](int l) { return truth(a[l] >= b[l]); });
      case Binary::equal: return each<N>([&](int l) { return truth(a[l] == b[l]); });
      case Binary::not_equal: return each<N>([&](int l) { return truth(a[l] != b[l]); });
      case Binary::keep: return each<N>([&](int l) { return b[l] != 0 ? a[l] : 0; });
    }
    return a + b;
  }

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, apply(first.load<N>(axes, at), second.load<N>(axes, at)));
  }
};

}  // namespace trainer::kernels
