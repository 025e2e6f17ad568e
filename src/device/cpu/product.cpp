#include "device/cpu/product.h"

#include <algorithm>

#include "device/cpu/vectors.h"

namespace trainer {
namespace {

/// AVX-512 has twice as many registers as the other instruction sets.
template <int N>
constexpr int kBlockVectors = N == kWidestLanes ? 4 : 2;

/// R rows by V vectors of c.
template <int N, int R, int V>
void multiply_block(const Product& p, const float* a, const std::int32_t* a_rows, const float* b,
                    float* c) {
  Vector<N> sums[R][V] = {};
  const float* rows[R];
#pragma GCC unroll 8
  for (int r = 0; r < R; ++r) rows[r] = a + a_rows[r];
  const std::int64_t b_stride = p.b_stride;
  const std::int32_t* const end = p.a_depth + p.depth;
#pragma GCC unroll 2
  for (const std::int32_t* k = p.a_depth; k != end; ++k, b += b_stride) {
    Vector<N> factors[V];
#pragma GCC unroll 4
    for (int v = 0; v < V; ++v) factors[v] = load<N>(b + v * N);
#pragma GCC unroll 8
    for (int r = 0; r < R; ++r) {
      const float scalar = rows[r][*k];
#pragma GCC unroll 4
      for (int v = 0; v < V; ++v) sums[r][v] += factors[v] * scalar;
    }
  }
  const std::int64_t c_stride = p.c_stride;
  const bool accumulates = p.accumulates;
#pragma GCC unroll 8
  for (int r = 0; r < R; ++r, c += c_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < V; ++v) {
      store<N>(c + v * N, accumulates ? sums[r][v] + load<N>(c + v * N) : sums[r][v]);
    }
  }
}

template <int N, int V>
void multiply_columns(const Product& p, const float* a, const float* b, float* c) {
  std::int64_t row = 0;
  const auto block = [&](auto height) {
    multiply_block<N, height, V>(p, a, p.a_rows + row, b, c + row * p.c_stride);
    row += height;
  };
  // Eight rows are better taken as four and four than as six and two.
  while (p.rows - row >= Product::kBlockRows && p.rows - row != 8) {
    block(LaneCount<Product::kBlockRows>{});
  }
  while (p.rows - row >= 4) block(LaneCount<4>{});
  if (p.rows - row >= 2) block(LaneCount<2>{});
  if (p.rows - row == 1) block(LaneCount<1>{});
}

/// Each width is a function of its own, so that the compiler has all registers for it.
template <int N, int V>
void multiply_from(const Product& p, std::int64_t first) {
  const std::int64_t end = first + (p.columns - first) / (N * V) * (N * V);
  if (end > first) {
    vectorize([&](auto widest) {
      if constexpr (widest >= N) {
        for (std::int64_t i = 0; i < p.outer.count; ++i) {
          for (std::int64_t j = 0; j < p.inner.count; ++j) {
            for (std::int64_t column = first; column < end; column += N * V) {
              multiply_columns<N, V>(p, p.a + i * p.outer.a + j * p.inner.a,
                                     p.b + i * p.outer.b + j * p.inner.b + column,
                                     p.c + i * p.outer.c + j * p.inner.c + column);
            }
          }
        }
      }
    });
  }
  if (end == p.columns) return;
  if constexpr (V > 1) {
    multiply_from<N, V / 2>(p, end);
  } else if constexpr (N > 1) {
    multiply_from<(N > 4 ? N / 2 : 1), 1>(p, end);
  }
}

}  // namespace

Offsets multiples(std::int64_t count, std::int64_t step) {
  Offsets offsets(count);
  for (std::int64_t i = 0; i < count; ++i) offsets[i] = static_cast<std::int32_t>(i * step);
  return offsets;
}

int Product::block_columns() {
  int columns = 0;
  vectorize([&](auto widest) { columns = widest * kBlockVectors<widest>; });
  return columns;
}

void Product::run() const {
  void (*multiply)(const Product&, std::int64_t) = nullptr;
  vectorize([&](auto widest) { multiply = multiply_from<widest, kBlockVectors<widest>>; });
  multiply(*this, 0);
}

}  // namespace trainer
