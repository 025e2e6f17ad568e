#pragma once

#include "kernels/values.h"

namespace trainer::kernels {

/// The element-wise steps that an operation applies to its result before it stores it, in this
/// order. Each is optional.
struct Epilogue {
  Values addend;
  Values bias;  ///< One for each column.
  Values mask;  ///< A ReLU's output. A gradient passes only where that is positive.
  bool has_relu = false;

  template <class Arrays>
  TRAINER_INLINE void describe(Arrays& arrays) {
    arrays.stored(addend, mask);
    arrays.fixed(DataType::f32, bias);
  }

  TRAINER_INLINE explicit operator bool() const {
    return addend.data != nullptr || bias.data != nullptr || mask.data != nullptr || has_relu;
  }

  template <int N>
  TRAINER_INLINE Lanes<N> apply(Position at, Lanes<N> y) const {
    if (addend) y = y + addend.load<N>(at.index);
    if (bias) y = y + bias.load<N>(at.column);
    if (has_relu) y = lanewise([](auto x) { return x < 0 ? 0 : x; }, y);
    if (!mask) return y;
    return lanewise([](auto x, auto passed) { return passed > 0 ? x : 0; }, y,
                    mask.load<N>(at.index));
  }
};

/// In a pass of its own, where a library turns out not to apply it after all.
struct ApplyEpilogue {
  Epilogue epilogue;
  Values y;

  template <int N>
  TRAINER_INLINE void run(Position at) const {
    y.store(at.index, epilogue.apply(at, y.load<N>(at.index)));
  }
};

}  // namespace trainer::kernels
