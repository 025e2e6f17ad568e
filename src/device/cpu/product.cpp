#include "device/cpu/product.h"

#include <algorithm>

#include "device/cpu/own_routine.h"

namespace trainer {
namespace {

using Terms = Product::Terms;

/// AVX-512 has twice as many registers as the other instruction sets.
constexpr int panel_vectors(int lanes) { return lanes == kWidestLanes ? 4 : 2; }

/// Of a register block.
constexpr int kFewRows = 4, kMostRows = 8;

/// Where the rows of a register block, or of a few in a row, have their operands.
struct Block {
  const float *a, *b, *c;
  const std::int32_t *a_rows, *c_rows, *output_rows;
  std::int64_t first, channel;  ///< In the output.
};

/// Some rows of one panel of a product.
struct Strip {
  const Product& product;
  const Output& output;
  std::int64_t rows, columns;
  Block start;
};

#ifdef __x86_64__
[[gnu::target("avx512f")]] inline Vector<16> add_pair_products(Vector<16> sums, Vector<16> pairs,
                                                               Words<16> others) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(pairs), "v"(others));
  return sums;
}
#endif

/// The columns that do not fill a vector, where there are no masks. Their sums lie N apart.
template <int N>
[[gnu::noinline]] void write_last_columns(const Strip& strip, const Block& block, int count,
                                          const float* sums) {
  const std::int64_t first = strip.columns / N * N;
  in_vectors<4>(strip.columns - first, [&](auto lanes, std::int64_t column) {
    Vector<lanes> part[kMostRows];
    std::int32_t offsets[kMostRows];
    for (int r = 0; r < kMostRows; ++r) {
      part[r] = load<lanes>(sums + std::min(r, count - 1) * N + column);
      offsets[r] = block.output_rows[std::min(r, count - 1)];
    }
    strip.output.write<lanes, kMostRows>(part, block.first + first + column, offsets,
                                         block.channel + first + column);
  });
}

template <Terms kTerms, int N>
Vector<N> add_term(Vector<N> sums, const float* a, Vector<N> b, int vector) {
  if constexpr (kTerms == Terms::pairs) {
    return add_pair_products(sums, b, Words<N>{} + __builtin_bit_cast(std::uint32_t, *a));
  } else if constexpr (kTerms == Terms::depthwise) {
    return sums + b * load<N>(a + vector * N);
  } else {
    return sums + b * *a;
  }
}

/// R rows by V vectors.
template <Terms kTerms, int N, int V, int R>
void multiply_block(const Strip& strip, const Block& block) {
  const Product& p = strip.product;
  Vector<N> sums[V][R] = {};
  if (p.accumulates) {
    TRAINER_UNROLL
    for (int r = 0; r < R; ++r) {
      TRAINER_UNROLL
      for (int v = 0; v < V; ++v) {
        sums[v][r] = load<N>(block.c + block.c_rows[r] + v * N);
      }
    }
  }

  const float* rows[R];
  TRAINER_UNROLL
  for (int r = 0; r < R; ++r) rows[r] = as_base(block.a + block.a_rows[r]);
  const float* b = block.b;
  const std::int64_t b_stride = p.b_stride;
  const std::int32_t* const end = p.a_depth + p.depth;
  for (const std::int32_t* k = p.a_depth; k != end; ++k, b += b_stride) {
    TRAINER_UNROLL
    for (int r = 0; r < R; ++r) {
      TRAINER_UNROLL
      for (int v = 0; v < V; ++v) {
        sums[v][r] = add_term<kTerms, N>(sums[v][r], rows[r] + *k, load<N>(b + v * N), v);
      }
    }
  }

  const Output& output = strip.output;
  constexpr int kWhole = V - 1, kLast = kWhole * N;
  const std::int64_t first = block.first, channel = block.channel;
  TRAINER_UNROLL
  for (int v = 0; v < kWhole; ++v) {
    output.write<N, R>(sums[v], first + v * N, block.output_rows, channel + v * N);
  }
#ifdef __x86_64__
  if constexpr (N == kWidestLanes) {
    return output.write<N, R>(sums[kWhole], first + kLast, block.output_rows, channel + kLast,
                              FirstLanes(strip.columns - kLast));
  }
#endif
  if (strip.columns == V * N) {
    return output.write<N, R>(sums[kWhole], first + kLast, block.output_rows, channel + kLast);
  }
  float rest[R * N];
  TRAINER_UNROLL
  for (int r = 0; r < R; ++r) store<N>(rest + r * N, sums[kWhole][r]);
  write_last_columns<N>(strip, block, R, rest);
}

/// The rows of a block that lie beyond a strip's end do the work of its last row again.
const std::int32_t* repeat_last(const std::int32_t* rows, std::int64_t count, std::int32_t* to) {
  for (std::int64_t r = 0; r < kMostRows; ++r) to[r] = rows[std::min(r, count - 1)];
  return to;
}

/// Eight rows are better taken as four and four than as six and two.
bool takes_short_block(std::int64_t rows, int tall) {
  return rows <= kFewRows || (rows > tall && rows <= 2 * kFewRows);
}

/// All rows of a strip, from its first block on.
template <Terms kTerms, int N, int V>
void multiply_rows(const Strip& strip, Block block) {
  constexpr int kTall = V == panel_vectors(N) ? 6 : kMostRows;
  const Product& p = strip.product;
  std::int32_t last_rows[3][kMostRows];
  for (std::int64_t left = strip.rows; left > 0;) {
    const bool is_short = takes_short_block(left, kTall);
    const int height = is_short ? kFewRows : kTall;
    if (left < height) {
      block.a_rows = repeat_last(block.a_rows, left, last_rows[0]);
      block.c_rows = repeat_last(block.c_rows, left, last_rows[1]);
      block.output_rows = repeat_last(block.output_rows, left, last_rows[2]);
    }
    is_short ? multiply_block<kTerms, N, V, kFewRows>(strip, block)
             : multiply_block<kTerms, N, V, kTall>(strip, block);
    left -= height;
    block.a_rows += height;
    block.c += height * p.c_stride;
    if (p.destination.output) {
      block.output_rows += height;
    } else {
      block.first += height * p.c_stride;
    }
  }
}

/// Each width is a function of its own, so that the compiler has all registers for it.
template <Terms kTerms, int N, int V>
void multiply_strip(const Strip& strip) {
  const auto loop = [&](auto /*lanes*/) {
    const Product& p = strip.product;
    std::int32_t c_rows[kMostRows];
    TRAINER_UNROLL
    for (int r = 0; r < kMostRows; ++r) c_rows[r] = static_cast<std::int32_t>(r * p.c_stride);
    for (std::int64_t i = 0; i < p.repeat.count; ++i) {
      Block block = strip.start;
      block.a += i * p.repeat.a;
      block.b += i * p.repeat.b;
      block.c += i * p.repeat.c;
      block.first += i * (p.destination.output ? p.repeat.channel : p.repeat.c);
      block.channel += i * p.repeat.channel;
      block.c_rows = c_rows;
      if (!p.destination.output) block.output_rows = c_rows;
      multiply_rows<kTerms, N, V>(strip, block);
    }
  };
  vectorize_for<N>(loop);
}

using StripKernel = void (*)(const Strip&);

template <Terms kTerms, int N, int V = panel_vectors(N)>
StripKernel narrowest_kernel(std::int64_t columns) {
  if constexpr (V > 1) {
    if (columns <= (V - 1) * N) return narrowest_kernel<kTerms, N, V - 1>(columns);
  }
  return multiply_strip<kTerms, N, V>;
}

template <Terms kTerms>
StripKernel float_kernel(std::int64_t columns) {
  if (vector_lanes() == 4) return narrowest_kernel<kTerms, 4>(columns);
  if (vector_lanes() == 8 || columns == 8) return narrowest_kernel<kTerms, 8>(columns);
  return narrowest_kernel<kTerms, kWidestLanes>(columns);
}

StripKernel strip_kernel(Terms terms, std::int64_t columns) {
#ifdef __x86_64__
  if (terms == Terms::pairs) return narrowest_kernel<Terms::pairs, kWidestLanes>(columns);
#endif
  return terms == Terms::depthwise ? float_kernel<Terms::depthwise>(columns)
                                   : float_kernel<Terms::floats>(columns);
}

}  // namespace

Offsets multiples(std::int64_t count, std::int64_t step) {
  Offsets offsets(count);
  for (std::int64_t i = 0; i < count; ++i) offsets[i] = static_cast<std::int32_t>(i * step);
  return offsets;
}

std::int64_t Product::widest_panel() {
  return std::int64_t{vector_lanes()} * panel_vectors(vector_lanes());
}

std::int64_t Product::panel_width(std::int64_t columns) {
  return columns <= 8 ? columns : even_part(columns, widest_panel(), vector_lanes());
}

void Product::run() const {
  const std::int64_t width = panel_width(columns), panels = blocks_in(columns, width);
  const std::int64_t last_width = columns - (panels - 1) * width;
  const StripKernel whole = strip_kernel(terms, width), last = strip_kernel(terms, last_width);
  const Output into_c{{c}};
  const Output& output = destination.output ? *destination.output : into_c;
  // A tensor is read and written a few whole rows at a time, while all of b goes by.
  const std::int64_t height = destination.output && panels * repeat.count > 1 ? kRowGrain : rows;
  for (std::int64_t row = 0; row < rows; row += height) {
    for (std::int64_t panel = 0; panel < panels; ++panel) {
      const std::int64_t column = panel * width;
      const Block start{.a = a + (terms == Terms::depthwise ? column : 0),
                        .b = b + (b_panel_stride > 0 ? panel * b_panel_stride : column),
                        .c = c + row * c_stride + column,
                        .a_rows = a_rows + row,
                        .output_rows = destination.rows + row,
                        .first = destination.first + column,
                        .channel = destination.first_channel + column};
      const bool is_last = panel == panels - 1;
      (is_last ? last : whole)(
          {*this, output, std::min(height, rows - row), is_last ? last_width : width, start});
    }
  }
}

}  // namespace trainer
