#pragma once

#include <cstdint>

#include "base/data_type.h"
#include "kernels/lanes.h"
#include "kernels/narrow_floats.h"
#include "kernels/wide_access.h"

namespace trainer::kernels {

/// An array that is read and written as float, whatever it is stored as. So no kernel is a
/// template of its types. The branch costs a CPU little, and a GPU's typed instances have none.
struct Values {
  void* data = nullptr;
  DataType type = DataType::f32;

  TRAINER_INLINE explicit operator bool() const { return data != nullptr; }

  template <int N>
  TRAINER_INLINE Lanes<N> load(int index) const {
    if constexpr (kIsWideAccess<N>) {
      return load_wide<N>(data, type, index);
    } else {
      if (is_float()) return Lanes<N>::read(static_cast<const float*>(data) + index);
      if (type == DataType::u8) {
        return Lanes<N>::read(static_cast<const std::uint8_t*>(data) + index);
      }
      const std::uint16_t* from = static_cast<const std::uint16_t*>(data) + index;
      if (type == DataType::bf16) return read_bf16<N>(from);
      return each<N>([&](int l) { return from_f16(from[l]); });
    }
  }

  template <int N>
  TRAINER_INLINE void store(int index, const Lanes<N>& lanes) const {
    if constexpr (kIsWideAccess<N>) {
      store_wide(data, type, index, lanes);
    } else if (is_float()) {
      lanes.write(static_cast<float*>(data) + index);
    } else if (type == DataType::u8) {
      lanes.write(static_cast<std::uint8_t*>(data) + index);
    } else if (type == DataType::bf16) {
      write_bf16(lanes, static_cast<std::uint16_t*>(data) + index);
    } else {
      write_each(lanes, static_cast<std::uint16_t*>(data) + index,
                 [](float x) { return to_f16(x); });
    }
  }

  TRAINER_INLINE float get(int index) const { return load<1>(index)[0]; }
  TRAINER_INLINE void set(int index, float value) const { store(index, Lanes<1>{{value}}); }

 private:
  TRAINER_INLINE bool is_float() const { return __builtin_expect(type == DataType::f32, 1); }

  // GCC would convert a loop in half vectors, and then stall on reading two of them as one.

  template <int N>
  TRAINER_INLINE static Lanes<N> read_bf16(const std::uint16_t* from) {
#ifdef TRAINER_HAS_VECTORS
    if constexpr (Lanes<N>::Floats::kIsVector) {
      const typename Packed<std::uint16_t, N>::Type halves =
          *reinterpret_cast<const typename Packed<std::uint16_t, N>::Unaligned*>(from);
      const auto words = __builtin_convertvector(halves, typename Packed<std::uint32_t, N>::Type);
      return {reinterpret_cast<typename Lanes<N>::Floats::Type>(words << 16U)};
    }
#endif
    return each<N>([&](int l) { return from_bf16(from[l]); });
  }

  template <int N>
  TRAINER_INLINE static void write_bf16(const Lanes<N>& lanes, std::uint16_t* to) {
#ifdef TRAINER_HAS_VECTORS
    if constexpr (Lanes<N>::Floats::kIsVector) {
      using Halves = Packed<std::uint16_t, N>;
      const auto words = reinterpret_cast<typename Packed<std::uint32_t, N>::Type>(lanes.lane);
      *reinterpret_cast<typename Halves::Unaligned*>(to) =
          __builtin_convertvector(rounded_to_bf16(words), typename Halves::Type);
      return;
    }
#endif
    write_each(lanes, to, [](float x) { return to_bf16(x); });
  }

  template <int N, class Convert>
  TRAINER_INLINE static void write_each(const Lanes<N>& lanes, std::uint16_t* to, Convert convert) {
    float values[N];
    lanes.write(values);
    TRAINER_LANE_LOOP
    for (int l = 0; l < N; ++l) to[l] = convert(values[l]);
  }
};

}  // namespace trainer::kernels
