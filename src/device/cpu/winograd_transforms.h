#pragma once

// Winograd's minimal filtering (Lavin and Gray, 2016). A convolution is a product of polynomials,
// so it takes one multiplication at each of five points, +-a, +-b and infinity, or at six with 0.
// These points round less than the usual 1 and 2.

#include <array>
#include <cstddef>

namespace trainer::winograd {

inline constexpr float kA = 0.625F, kB = 1.5F;
inline constexpr float kAA = kA * kA, kBB = kB * kB;

constexpr float power(float base, std::size_t exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

/// A polynomial's values at the points.
template <std::size_t kSide, class V, std::size_t kLength>
std::array<V, kSide> evaluate(const std::array<V, kLength>& terms) {
  V even_a = terms[0], even_b = terms[0], odd_a = terms[1] * kA, odd_b = terms[1] * kB;
#pragma GCC unroll 4
  for (std::size_t i = 2; i < kLength; ++i) {
    (i % 2 == 0 ? even_a : odd_a) += terms[i] * power(kA, i);
    (i % 2 == 0 ? even_b : odd_b) += terms[i] * power(kB, i);
  }
  std::array<V, kSide> at{even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b,
                          terms[kLength - 1]};
  if constexpr (kSide == 6) at[5] = terms[0];
  return at;
}

/// The transpose of `evaluate`.
template <std::size_t kLength, class V, std::size_t kSide>
std::array<V, kLength> collect(const std::array<V, kSide>& at) {
  const V even_a = at[0] + at[1], odd_a = at[0] - at[1];
  const V even_b = at[2] + at[3], odd_b = at[2] - at[3];
  std::array<V, kLength> terms;
#pragma GCC unroll 6
  for (std::size_t i = 0; i < kLength; ++i) {
    terms[i] =
        (i % 2 == 0 ? even_a : odd_a) * power(kA, i) + (i % 2 == 0 ? even_b : odd_b) * power(kB, i);
  }
  terms[kLength - 1] += at[4];
  if constexpr (kSide == 6) terms[0] += at[5];
  return terms;
}

/// The inputs times the numerators of the points' Lagrange polynomials. The point 0 multiplies all
/// the others' by x, which shifts their inputs by one.
template <class V, std::size_t kSide>
std::array<V, kSide> spread(const std::array<V, kSide>& inputs) {
  const V* d = &inputs[kSide - 5];
  const V high_a = d[3] - d[1] * kBB, low_a = d[2] - d[0] * kBB;
  const V high_b = d[3] - d[1] * kAA, low_b = d[2] - d[0] * kAA;
  std::array<V, kSide> at{high_a + low_a * kA, high_a - low_a * kA, high_b + low_b * kB,
                          high_b - low_b * kB, d[4] + d[0] * (kAA * kBB) - d[2] * (kAA + kBB)};
  if constexpr (kSide == 6) at[5] = d[3] + inputs[0] * (kAA * kBB) - d[1] * (kAA + kBB);
  return at;
}

/// Divides by their denominators. That is left to the filter's side, which is the smallest.
template <class V, std::size_t kSide>
std::array<V, kSide> scale(const std::array<V, kSide>& at) {
  constexpr auto kFor = [](float point, float other) {
    return 1 / (2 * power(point, kSide - 4) * (point * point - other * other));
  };
  std::array<V, kSide> scaled{at[0] * kFor(kA, kB), at[1] * kFor(-kA, kB), at[2] * kFor(kB, kA),
                              at[3] * kFor(-kB, kA), at[4]};
  if constexpr (kSide == 6) scaled[5] = at[5] * (1 / (kAA * kBB));
  return scaled;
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
