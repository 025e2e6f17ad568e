#pragma once

// Winograd's minimal filtering (Lavin and Gray, 2016) on tiles of 6 x 6. A convolution is a product
// of polynomials, so it takes one multiplication at each of six points: 0, +-a, +-b and infinity.
// These points round less than the usual 1 and 2.

#include <array>
#include <cstddef>

namespace trainer::winograd {

inline constexpr int kSide = 6;
inline constexpr int kPoints = kSide * kSide;
inline constexpr float kA = 0.625F, kB = 1.5F;

template <class V>
using Six = std::array<V, kSide>;

constexpr float power(float base, std::size_t exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

/// A polynomial's values at the points.
template <class V, std::size_t kLength>
Six<V> evaluate(const std::array<V, kLength>& terms) {
  V even_a = terms[0], even_b = terms[0], odd_a = terms[1] * kA, odd_b = terms[1] * kB;
#pragma GCC unroll 4
  for (std::size_t i = 2; i < kLength; ++i) {
    (i % 2 == 0 ? even_a : odd_a) += terms[i] * power(kA, i);
    (i % 2 == 0 ? even_b : odd_b) += terms[i] * power(kB, i);
  }
  return {terms[0],       even_a + odd_a, even_a - odd_a,
          even_b + odd_b, even_b - odd_b, terms[kLength - 1]};
}

/// The transpose of `evaluate`.
template <std::size_t kLength, class V>
std::array<V, kLength> collect(const Six<V>& at) {
  const V even_a = at[1] + at[2], odd_a = at[1] - at[2];
  const V even_b = at[3] + at[4], odd_b = at[3] - at[4];
  std::array<V, kLength> terms;
#pragma GCC unroll 6
  for (std::size_t i = 0; i < kLength; ++i) {
    terms[i] =
        (i % 2 == 0 ? even_a : odd_a) * power(kA, i) + (i % 2 == 0 ? even_b : odd_b) * power(kB, i);
  }
  terms[0] += at[0];
  terms[kLength - 1] += at[5];
  return terms;
}

/// Six inputs times the numerators of the points' Lagrange polynomials.
template <class V>
Six<V> spread(const Six<V>& d) {
  constexpr float kAA = kA * kA, kBB = kB * kB;
  const V even_a = d[4] - d[2] * kBB, odd_a = d[3] - d[1] * kBB;
  const V even_b = d[4] - d[2] * kAA, odd_b = d[3] - d[1] * kAA;
  return {d[4] + d[0] * (kAA * kBB) - d[2] * (kAA + kBB),
          even_a + odd_a * kA,
          even_a - odd_a * kA,
          even_b + odd_b * kB,
          even_b - odd_b * kB,
          d[5] + d[1] * (kAA * kBB) - d[3] * (kAA + kBB)};
}

/// Divides by their denominators. That is left to the filter's side, which is the smallest.
template <class V>
Six<V> scale(const Six<V>& at) {
  constexpr float kAA = kA * kA, kBB = kB * kB;
  constexpr float kForA = 1 / (2 * kAA * (kAA - kBB)), kForB = 1 / (2 * kBB * (kBB - kAA));
  return {
      at[0] * (1 / (kAA * kBB)), at[1] * kForA, at[2] * kForA, at[3] * kForB, at[4] * kForB, at[5]};
}

/// Applies a transform of kLength values down the columns of a square, and then along its rows.
/// write(i, row) takes each row of the result.
template <std::size_t kLength, class Read, class Transform, class Write>
void by_rows(const Read& read, const Transform& transform, const Write& write) {
  using Line = std::array<decltype(read(0, 0)), kLength>;
  using Result = decltype(transform(Line{}));
  constexpr std::size_t kResults = std::tuple_size_v<Result>;
  std::array<Line, kResults> halfway;
  // Unrolled, these two loops would need more addresses than there are registers.
#pragma GCC unroll 1
  for (std::size_t j = 0; j < kLength; ++j) {
    Line line;
#pragma GCC unroll 6
    for (std::size_t i = 0; i < kLength; ++i) line[i] = read(i, j);
    const Result column = transform(line);
#pragma GCC unroll 6
    for (std::size_t i = 0; i < kResults; ++i) halfway[i][j] = column[i];
  }
#pragma GCC unroll 1
  for (std::size_t i = 0; i < kResults; ++i) write(i, transform(halfway[i]));
}

/// The same, where write(i, j, value) takes each value.
template <std::size_t kLength, class Read, class Transform, class Write>
void on_both_axes(const Read& read, const Transform& transform, const Write& write) {
  by_rows<kLength>(read, transform,
                   [&]<class V, std::size_t kResults>(int i, const std::array<V, kResults>& row) {
#pragma GCC unroll 6
                     for (std::size_t j = 0; j < kResults; ++j) write(i, j, row[j]);
                   });
}

}  // namespace trainer::winograd
