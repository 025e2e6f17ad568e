#pragma once

#include "device/cpu/vectors.h"
#include "kernels/epilogue.h"

namespace trainer {

/// A tensor of fp32 or bf16 that sums are written to, through its epilogue.
struct Output {
  kernels::Values y;
  kernels::Epilogue epilogue{};
  /// What lies so many elements further on is written soon, and is prefetched unless this is zero.
  std::int64_t ahead = 0;

  /// Writes R vectors of the same channels, each at first + offsets[r]. It reads all before it
  /// writes any, so two may have the same offset even where y takes the addend's memory.
  template <int N, int R, class Lanes = AllLanes<N>>
  void write(Vector<N>* sums, std::int64_t first, const std::int32_t* offsets, std::int64_t channel,
             Lanes lanes = {}) const {
    if (y.type == DataType::f32) return write_as<float, N, R>(sums, first, offsets, channel, lanes);
    write_as<Bf16, N, R>(sums, first, offsets, channel, lanes);
  }

  template <int N>
  void write(Vector<N> sum, std::int64_t index, std::int64_t channel) const {
    const std::int32_t offset = 0;
    write<N, 1>(&sum, index, &offset, channel);
  }

 private:
  template <class Element, int N, int R, class Lanes>
  void write_as(Vector<N>* sums, std::int64_t first, const std::int32_t* offsets,
                std::int64_t channel, Lanes lanes) const {
    const Vector<N> zero{};
    if (epilogue.addend) {
      const Element* addend = start_of<Element, R>(epilogue.addend, first, offsets);
      TRAINER_UNROLL
      for (int r = 0; r < R; ++r) sums[r] += lanes.read(addend + offsets[r]);
    }
    if (epilogue.bias) {
      const Vector<N> bias = lanes.read(static_cast<const float*>(epilogue.bias.data) + channel);
      TRAINER_UNROLL
      for (int r = 0; r < R; ++r) sums[r] += bias;
    }
    if (epilogue.has_relu) {
      TRAINER_UNROLL
      for (int r = 0; r < R; ++r) sums[r] = sums[r] < zero ? zero : sums[r];
    }
    if (epilogue.mask) {
      const Element* mask = start_of<Element, R>(epilogue.mask, first, offsets);
      TRAINER_UNROLL
      for (int r = 0; r < R; ++r) sums[r] = lanes.read(mask + offsets[r]) > zero ? sums[r] : zero;
    }
    Element* to = start_of<Element, R>(y, first, offsets);
    TRAINER_UNROLL
    for (int r = 0; r < R; ++r) lanes.write(to + offsets[r], sums[r]);
  }

  template <class Element, int R>
  Element* start_of(kernels::Values tensor, std::int64_t first, const std::int32_t* offsets) const {
    Element* start = static_cast<Element*>(tensor.data) + first;
    if (ahead != 0) {
      const Element* later = as_base(start + ahead);
      TRAINER_UNROLL
      for (int r = 0; r < R; ++r) __builtin_prefetch(later + offsets[r]);
    }
    return as_base(start);
  }
};

}  // namespace trainer
