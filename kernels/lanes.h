#pragma once

// A kernel is a plain struct of pointers and sizes with one function, which computes N adjacent
// columns of one row. The CPU calls it with N as wide as its vectors. A CUDA thread calls it with
// N = 1, or with 16 bytes of values if the kernel has `describe(arrays)`, which names
//
//     arrays.stored(...)        those that all have one storage type, which becomes a constant
//     arrays.fixed(type, ...)   those that are expected to have this type
//     arrays.any(array)         any other that is read or written N at a time
//     arrays.offset(n)          what it adds to an index, apart from whole rows
//
// With `kOnlyFloats`, the storage type can only be fp32.

#include <cstdint>

#include "kernels/inline.h"

// GCC vectorises a short loop well, but not the straight code that unrolling it first would leave.
#if defined(__GNUC__) && !defined(__CUDACC__) && !defined(__clang__)
#define TRAINER_LANE_LOOP _Pragma("GCC unroll 1")
#define TRAINER_HAS_VECTORS
#define TRAINER_UNROLLED _Pragma("GCC unroll 16")
#elif defined(__CUDA_ARCH__)
// An array stays in a GPU's registers only if every index is a constant.
#define TRAINER_LANE_LOOP _Pragma("unroll")
#define TRAINER_UNROLLED _Pragma("unroll 16")
#else
#define TRAINER_LANE_LOOP
#define TRAINER_UNROLLED
#endif

/// The commonest `describe`, which only names the stored arrays.
#define TRAINER_DESCRIBE_STORED(...)             \
  template <class Arrays>                        \
  TRAINER_INLINE void describe(Arrays& arrays) { \
    arrays.stored(__VA_ARGS__);                  \
  }

namespace trainer::kernels {

/// The index space of a launch.
struct Extent {
  int rows;
  int columns;
};

struct Position {
  int row;
  int column;
  int index;  ///< row * columns + column
};

/// N numbers. For GCC on a CPU they are one vector, which can stay in a register.
template <class Number, int N>
struct Packed {
  static constexpr bool kIsVector = false;
  using Type = Number[N];
};

#ifdef TRAINER_HAS_VECTORS
template <class Number, int N>
requires(N >= 4 && N <= 16) struct Packed<Number, N> {
  static constexpr bool kIsVector = true;
  using Type [[gnu::vector_size(N * sizeof(Number))]] = Number;
  using Unaligned [[gnu::vector_size(N * sizeof(Number)), gnu::aligned(sizeof(Number))]] = Number;
};
#endif

template <int N>
struct Lanes {
  using Floats = Packed<float, N>;
  typename Floats::Type lane;

  TRAINER_INLINE float operator[](int l) const { return lane[l]; }

  /// From floats or from bytes.
  template <class Number>
  TRAINER_INLINE static Lanes read(const Number* from) {
    Lanes lanes;
    if constexpr (Floats::kIsVector) {
      convert(*reinterpret_cast<const typename Packed<Number, N>::Unaligned*>(from), lanes.lane);
    } else {
      for (int l = 0; l < N; ++l) lanes.lane[l] = from[l];
    }
    return lanes;
  }

  template <class Number>
  TRAINER_INLINE void write(Number* to) const {
    if constexpr (Floats::kIsVector) {
      typename Packed<Number, N>::Type numbers;
      convert(lane, numbers);
      *reinterpret_cast<typename Packed<Number, N>::Unaligned*>(to) = numbers;
    } else {
      for (int l = 0; l < N; ++l) to[l] = static_cast<Number>(lane[l]);
    }
  }

 private:
  /// Processors convert between bytes and floats in steps.
  template <class From, class To>
  static void convert([[maybe_unused]] From from, [[maybe_unused]] To& to) {
#ifdef TRAINER_HAS_VECTORS
    using Ints = typename Packed<std::int32_t, N>::Type;
    using Shorts = typename Packed<std::int16_t, N>::Type;
    if constexpr (sizeof from == sizeof to) {
      to = from;
    } else if constexpr (sizeof from < sizeof to) {
      to = __builtin_convertvector(
          __builtin_convertvector(__builtin_convertvector(from, Shorts), Ints), To);
    } else {
      to = __builtin_convertvector(
          __builtin_convertvector(__builtin_convertvector(from, Ints), Shorts), To);
    }
#endif
  }
};

/// The lanes f(0), ..., f(N - 1).
template <int N, class Function>
TRAINER_INLINE Lanes<N> each(Function f) {
  float results[N];
  TRAINER_LANE_LOOP
  for (int l = 0; l < N; ++l) results[l] = f(l);
  return Lanes<N>::read(results);
}

/// The lanes f(a[l], b[l], ...), for an f of only arithmetic and `?:`. That works on whole vectors
/// too, which is faster than `each`. But where one choice feeds another, GCC 12 may join their
/// conditions and then go lane by lane on AVX-512: use `each` there.
template <int N, class Function, class... More>
TRAINER_INLINE Lanes<N> lanewise(Function f, const Lanes<N>& a, const More&... more) {
  Lanes<N> result;
  if constexpr (Lanes<N>::Floats::kIsVector) {
    result.lane = f(a.lane, more.lane...);
  } else {
    TRAINER_LANE_LOOP
    for (int l = 0; l < N; ++l) result.lane[l] = f(a[l], more[l]...);
  }
  return result;
}

template <int N>
TRAINER_INLINE Lanes<N> splat(float value) {
  if constexpr (Lanes<N>::Floats::kIsVector) {
    return {value - Lanes<N>{}.lane};
  } else {
    return each<N>([&](int) { return value; });
  }
}

/// 0, 1, ... N - 1
template <int N>
TRAINER_INLINE Lanes<N> lane_numbers() {
  Lanes<N> numbers{};
  TRAINER_UNROLLED
  for (int l = 0; l < N; ++l) numbers.lane[l] = static_cast<float>(l);
  return numbers;
}

/// 1 or 0.
template <int N>
TRAINER_INLINE Lanes<N> are_equal(const Lanes<N>& a, const Lanes<N>& b) {
  return each<N>([&](int l) { return a[l] == b[l] ? 1.0F : 0.0F; });
}

#define TRAINER_LANES_OPERATOR(sign)                                            \
  template <int N>                                                              \
  TRAINER_INLINE Lanes<N> operator sign(const Lanes<N>& a, const Lanes<N>& b) { \
    return lanewise([](auto x, auto y) { return x sign y; }, a, b);             \
  }                                                                             \
  template <int N>                                                              \
  TRAINER_INLINE Lanes<N> operator sign(const Lanes<N>& a, float b) {           \
    return lanewise([=](auto x) { return x sign b; }, a);                       \
  }
TRAINER_LANES_OPERATOR(+)
TRAINER_LANES_OPERATOR(-)
TRAINER_LANES_OPERATOR(*)
TRAINER_LANES_OPERATOR(/)
#undef TRAINER_LANES_OPERATOR

/// What a sum kernel adds to its two sums for each column. Most need both; the rest leave
/// `second` zero.
template <int N>
struct Terms {
  Lanes<N> first;
  Lanes<N> second;

  TRAINER_INLINE Terms operator+(const Terms& other) const {
    return {first + other.first, second + other.second};
  }
};

/// Base of kernels that handle a whole row at once. They are launched with one column.
struct RowKernel {};

}  // namespace trainer::kernels
