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
    if (is_float()) return Lanes<N>::read(static_cast<const float*>(data) + index);
    if (type == DataType::u8) return Lanes<N>::read(static_cast<const std::uint8_t*>(data) + index);
    const std::uint16_t* from = static_cast<const std::uint16_t*>(data) + index;
    if (type == DataType::bf16) return each<N>([&](int l) { return from_bf16(from[l]); });
    return each<N>([&](int l) { return from_f16(from[l]); });
  }

  template <int N>
  TRAINER_INLINE void store(int index, const Lanes<N>& lanes) const {
    if (is_float()) {
      lanes.write(static_cast<float*>(data) + index);
    } else if (type == DataType::u8) {
      lanes.write(static_cast<std::uint8_t*>(data) + index);
    } else if (type == DataType::bf16) {
      write_narrow(index, lanes, [](float x) { return to_bf16(x); });
    } else {
      write_narrow(index, lanes, [](float x) { return to_f16(x); });
    }
  }

  TRAINER_INLINE float get(int index) const { return load<1>(index)[0]; }
  TRAINER_INLINE void set(int index, float value) const { store(index, Lanes<1>{{value}}); }

 private:
  TRAINER_INLINE bool is_float() const { return __builtin_expect(type == DataType::f32, 1); }

  template <int N, class Convert>
  TRAINER_INLINE void write_narrow(int index, const Lanes<N>& lanes, Convert convert) const {
    std::uint16_t* to = static_cast<std::uint16_t*>(data) + index;
    float values[N];
    lanes.write(values);
    TRAINER_LANE_LOOP
    for (int l = 0; l < N; ++l) to[l] = convert(values[l]);
  }
};

}  // namespace trainer::kernels
