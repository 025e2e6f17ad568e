#pragma once

// A kernel is a plain struct of pointers and sizes with one function, which computes N adjacent
// columns of one row. The CPU calls it with N as wide as its vectors; a CUDA thread, with N = 1.

#include <cstdint>

#ifdef __CUDACC__
#define TRAINER_INLINE __host__ __device__ __forceinline__
#else
#define TRAINER_INLINE inline
#endif

// GCC vectorises a short loop well, but not the straight code that unrolling it first would leave.
#if defined(__GNUC__) && !defined(__CUDACC__) && !defined(__clang__)
#define TRAINER_LANE_LOOP _Pragma("GCC unroll 1")
#define TRAINER_UNROLLED _Pragma("GCC unroll 16")
#else
#define TRAINER_LANE_LOOP
#define TRAINER_UNROLLED
#endif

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

template <int N>
struct Lanes {
  float lane[N];

  TRAINER_INLINE float operator[](int l) const { return lane[l]; }
};

/// The lanes f(0), ..., f(N - 1).
template <int N, class Function>
TRAINER_INLINE Lanes<N> each(Function f) {
  Lanes<N> result;
  TRAINER_LANE_LOOP
  for (int l = 0; l < N; ++l) result.lane[l] = f(l);
  return result;
}

template <int N>
TRAINER_INLINE Lanes<N> splat(float value) {
  return each<N>([&](int) { return value; });
}

template <int N>
TRAINER_INLINE Lanes<N> operator+(const Lanes<N>& a, const Lanes<N>& b) {
  return each<N>([&](int l) { return a[l] + b[l]; });
}

/// What a sum kernel adds to its two sums for each column. Most need both; the rest leave
/// `second` zero.
template <int N>
struct Terms {
  Lanes<N> first;
  Lanes<N> second;
};

/// Base of kernels that handle a whole row at once. They are launched with one column.
struct RowKernel {};

}  // namespace trainer::kernels
