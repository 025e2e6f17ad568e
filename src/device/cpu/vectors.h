#pragma once

// The compiler's own vector types, for loops inside `vectorize` whose registers must be placed
// exactly. All others are clearer with kernels::Lanes.

#include <cstddef>
#include <cstdint>

#include "device/cpu/vectorize.h"
#include "kernels/epilogue.h"

namespace trainer {

template <int N>
struct VectorTypes {
  using InRegister [[gnu::vector_size(N * sizeof(float))]] = float;
  using InMemory [[gnu::vector_size(N * sizeof(float)), gnu::aligned(4)]] = float;
};

template <>
struct VectorTypes<1> {
  using InRegister = float;
  using InMemory = float;
};

template <int N>
using Vector = typename VectorTypes<N>::InRegister;

template <int N>
Vector<N> load(const float* from) {
  return *reinterpret_cast<const typename VectorTypes<N>::InMemory*>(from);
}

template <int N>
void store(float* to, Vector<N> values) {
  *reinterpret_cast<typename VectorTypes<N>::InMemory*>(to) = values;
}

/// Calls step(lanes, first) until `count` columns are covered, with the widest vectors that fit.
template <int N, class Step>
void in_vectors(std::int64_t count, const Step& step, std::int64_t first = 0) {
  for (; first + N <= count; first += N) step(LaneCount<N>{}, first);
  if constexpr (N > 1) in_vectors<(N > 4 ? N / 2 : 1)>(count, step, first);
}

/// A kernels::Epilogue on fp32 tensors.
class VectorEpilogue {
 public:
  explicit VectorEpilogue(const kernels::Epilogue& epilogue)
      : addend_(static_cast<const float*>(epilogue.addend.data)),
        bias_(static_cast<const float*>(epilogue.bias.data)),
        mask_(static_cast<const float*>(epilogue.mask.data)),
        has_relu_(epilogue.has_relu) {}

  template <int N>
  Vector<N> apply(Vector<N> y, std::int64_t index, std::int64_t channel) const {
    const Vector<N> zero{};
    if (addend_) y += load<N>(addend_ + index);
    if (bias_) y += load<N>(bias_ + channel);
    if (has_relu_) y = y < zero ? zero : y;
    if (mask_) y = load<N>(mask_ + index) > zero ? y : zero;
    return y;
  }

  /// In place, on the rows of y from `first` to `end`.
  template <int N>
  void apply_to_rows(float* y, std::int64_t first, std::int64_t end, std::int64_t channels) const {
    if (!addend_ && !bias_ && !mask_ && !has_relu_) return;
    for (std::int64_t row = first; row < end; ++row) {
      in_vectors<N>(channels, [&](auto lanes, std::int64_t channel) {
        const std::int64_t index = row * channels + channel;
        store<lanes>(y + index, apply<lanes>(load<lanes>(y + index), index, channel));
      });
    }
  }

 private:
  const float *addend_, *bias_, *mask_;
  bool has_relu_;
};

}  // namespace trainer
