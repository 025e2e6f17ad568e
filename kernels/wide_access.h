#pragma once

// A GPU moves up to 16 bytes in one instruction, if their address is a multiple of their number.
// The CUDA launcher gives a kernel several lanes only where that holds.

#include <cstdint>

#include "base/data_type.h"
#include "kernels/lanes.h"
#include "kernels/narrow_floats.h"

namespace trainer::kernels {

#if defined(__CUDA_ARCH__) || defined(TRAINER_SIMULATED_GPU)
template <int N>
inline constexpr bool kIsWideAccess = N == 4 || N == 8;
#else
template <int N>
inline constexpr bool kIsWideAccess = false;
#endif

/// A host build of the CUDA kernels supplies it.
void check_wide_access(const void* address, std::size_t alignment);

/// N stored numbers, as whole words.
template <class Number, int N>
struct alignas(N * sizeof(Number) < 16 ? N * sizeof(Number) : 16) WideWords {
  static constexpr int kPerWord = 4 / sizeof(Number);
  std::uint32_t word[N / kPerWord];

  TRAINER_INLINE static WideWords read(const void* array, int index) {
    const void* from = static_cast<const Number*>(array) + index;
#ifdef __CUDA_ARCH__
    return *static_cast<const WideWords*>(from);
#else
    check_wide_access(from, alignof(WideWords));
    WideWords words;
    memcpy(&words, from, sizeof words);
    return words;
#endif
  }

  /// Writes the words pack(l), where l is the first lane of each.
  template <class Pack>
  TRAINER_INLINE static void write(void* array, int index, Pack pack) {
    WideWords words;
    TRAINER_LANE_LOOP
    for (int w = 0; w < N / kPerWord; ++w) words.word[w] = pack(w * kPerWord);
    void* to = static_cast<Number*>(array) + index;
#ifdef __CUDA_ARCH__
    *static_cast<WideWords*>(to) = words;
#else
    check_wide_access(to, alignof(WideWords));
    memcpy(to, &words, sizeof words);
#endif
  }

  /// In the low bits.
  TRAINER_INLINE std::uint32_t bits_from(int lane) const {
    return word[lane / kPerWord] >> (lane % kPerWord * 8 * sizeof(Number));
  }
};

template <int N>
TRAINER_INLINE Lanes<N> load_wide(const void* array, DataType type, int index) {
  if (type == DataType::f32) {
    const auto words = WideWords<float, N>::read(array, index);
    return each<N>([&](int l) { return same_bits<float>(words.word[l]); });
  }
  if (type == DataType::u8) {
    const auto words = WideWords<std::uint8_t, N>::read(array, index);
    return each<N>([&](int l) { return static_cast<float>(words.bits_from(l) & 0xffU); });
  }
  const auto words = WideWords<std::uint16_t, N>::read(array, index);
  if (type == DataType::bf16) {
    return each<N>([&](int l) {
      return same_bits<float>(l % 2 == 0 ? words.word[l / 2] << 16U
                                         : words.word[l / 2] & 0xffff0000U);
    });
  }
  return each<N>([&](int l) { return from_f16(static_cast<std::uint16_t>(words.bits_from(l))); });
}

template <int N>
TRAINER_INLINE void store_wide(void* array, DataType type, int index, const Lanes<N>& x) {
  using Halves = WideWords<std::uint16_t, N>;
  if (type == DataType::f32) {
    WideWords<float, N>::write(array, index, [&](int l) { return same_bits<std::uint32_t>(x[l]); });
  } else if (type == DataType::u8) {
    WideWords<std::uint8_t, N>::write(array, index, [&](int l) {
      const auto byte = [&](int b) {
        return (static_cast<std::uint32_t>(x[l + b]) & 0xffU) << (8 * b);
      };
      return byte(0) | byte(1) | byte(2) | byte(3);
    });
  } else if (type == DataType::bf16) {
    Halves::write(array, index, [&](int l) { return pack_bf16(x[l], x[l + 1]); });
  } else {
    Halves::write(array, index, [&](int l) { return pack_f16(x[l], x[l + 1]); });
  }
}

}  // namespace trainer::kernels
