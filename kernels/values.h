#pragma once

#include <cstdint>

#include "base/data_type.h"
#include "kernels/lanes.h"
#include "kernels/narrow_floats.h"

namespace trainer::kernels {

/// An array that is read and written as float, whatever it is stored as. The branch on the type
/// is the same for a whole launch, so it costs little, and no kernel is a template of its types.
struct Values {
  void* data = nullptr;
  DataType type = DataType::f32;

  TRAINER_INLINE explicit operator bool() const { return data != nullptr; }

  template <int N>
  TRAINER_INLINE Lanes<N> load(int index) const {
    if (type == DataType::f32) {
      const float* from = static_cast<const float*>(data) + index;
      return each<N>([&](int l) { return from[l]; });
    }
    if (type == DataType::u8) {
      const std::uint8_t* from = static_cast<const std::uint8_t*>(data) + index;
      return each<N>([&](int l) { return static_cast<float>(from[l]); });
    }
    const std::uint16_t* from = static_cast<const std::uint16_t*>(data) + index;
    if (type == DataType::bf16) return each<N>([&](int l) { return from_bf16(from[l]); });
    return each<N>([&](int l) { return from_f16(from[l]); });
  }

  template <int N>
  TRAINER_INLINE void store(int index, const Lanes<N>& lanes) const {
    if (type == DataType::f32) {
      write<float>(index, lanes, [](float x) { return x; });
    } else if (type == DataType::u8) {
      write<std::uint8_t>(index, lanes, [](float x) { return static_cast<std::uint8_t>(x); });
    } else if (type == DataType::bf16) {
      write<std::uint16_t>(index, lanes, [](float x) { return to_bf16(x); });
    } else {
      write<std::uint16_t>(index, lanes, [](float x) { return to_f16(x); });
    }
  }

  TRAINER_INLINE float get(int index) const { return load<1>(index)[0]; }
  TRAINER_INLINE void set(int index, float value) const { store(index, Lanes<1>{{value}}); }

 private:
  template <class Stored, int N, class Convert>
  TRAINER_INLINE void write(int index, const Lanes<N>& lanes, Convert convert) const {
    Stored* to = static_cast<Stored*>(data) + index;
    TRAINER_LANE_LOOP
    for (int l = 0; l < N; ++l) to[l] = convert(lanes[l]);
  }
};

}  // namespace trainer::kernels
