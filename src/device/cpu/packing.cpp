#include "device/cpu/packing.h"

#include <algorithm>
#include <utility>

#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"

namespace trainer {
namespace {

template <int N>
Words<N> low_halves(const Bf16* from) {
  return extend<N>(load<N>(from));
}

template <int N>
Words<N> low_halves(const float* from) {
  return extend<N>(round_to_bf16<N>(load<N>(from)));
}

/// Lane i of the result is lane kChoose(i) of a and b side by side.
template <int N, int (*kChoose)(int lane, int lanes), class V>
V shuffle(V a, V b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(a, b, kChoose(kLane, N)...);
#else
    return __builtin_shuffle(a, b, Words<N>{kChoose(kLane, N)...});
#endif
  }
  (std::make_integer_sequence<int, N>{});
}

constexpr int zip_first_halves(int lane, int lanes) { return lane % 2 * lanes + lane / 2; }
constexpr int zip_second_halves(int lane, int lanes) {
  return lane % 2 * lanes + (lanes + lane) / 2;
}
constexpr int even_lanes(int lane, int /*lanes*/) { return 2 * lane; }
constexpr int odd_lanes(int lane, int /*lanes*/) { return 2 * lane + 1; }

template <int N, class Element>
Vector<N> load_words(const Element* from, bool as_pairs) {
  __builtin_prefetch(from + 4 * N, 0, 2);
  if (!as_pairs) return load_floats<N>(from);
  const Words<N> first = low_halves<N>(from), second = low_halves<N>(from + N);
  return __builtin_bit_cast(Vector<N>, shuffle<N, even_lanes>(first, second) |
                                           shuffle<N, odd_lanes>(first, second) << 16U);
}

/// N by N words, which it may read and write as a whole.
template <int N>
void transpose_square(const Rows& from, float* to, std::int64_t stride) {
  Vector<N> rows[N], zipped[N];
  if (from.first.type == DataType::f32) {
    const auto* first = static_cast<const float*>(from.first.data);
    TRAINER_UNROLL
    for (int i = 0; i < N; ++i) rows[i] = load_words<N>(first + i * from.stride, from.makes_pairs);
  } else {
    const auto* first = static_cast<const Bf16*>(from.first.data);
    TRAINER_UNROLL
    for (int i = 0; i < N; ++i) rows[i] = load_words<N>(first + i * from.stride, from.makes_pairs);
  }
  TRAINER_UNROLL
  for (int round = 0; round < __builtin_ctz(N); ++round) {
    TRAINER_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      zipped[2 * i] = shuffle<N, zip_first_halves>(rows[i], rows[i + N / 2]);
      zipped[2 * i + 1] = shuffle<N, zip_second_halves>(rows[i], rows[i + N / 2]);
    }
    TRAINER_UNROLL
    for (int i = 0; i < N; ++i) rows[i] = zipped[i];
  }
  TRAINER_UNROLL
  for (int j = 0; j < N; ++j) store<N>(to + j * stride, rows[j]);
}

struct Copy {
  std::int64_t columns;
  CopyRepeat rows, repeat;

  /// The same copy in the fewest and longest pieces.
  void simplify() {
    for (int round = 0; round < 2; ++round) {
      if (rows.from == columns && rows.to == columns) columns *= std::exchange(rows.count, 1);
      if (rows.count == 1) rows = std::exchange(repeat, {});
    }
  }

  /// The distance in the source to what is read soon.
  std::int64_t ahead() const {
    constexpr std::int64_t kSoon = 512;
    if (columns > 2 * kSoon || rows.count == 1) return kSoon;
    if (rows.count * columns > 2 * kSoon || repeat.count == 1) {
      return blocks_in(kSoon, columns) * rows.from;
    }
    return blocks_in(kSoon, rows.count * columns) * repeat.from;
  }
};

/// words_at(lanes, index, ahead) also prefetches what is so far ahead: the processor would not, as
/// the source comes in short pieces.
template <int N, class WordsAt>
void fill_rows(Copy copy, float* start, WordsAt words_at) {
  const std::int64_t ahead = copy.ahead();
  for (std::int64_t i = 0; i < copy.repeat.count; ++i) {
    for (std::int64_t row = 0; row < copy.rows.count; ++row) {
      const std::int64_t first = i * copy.repeat.from + row * copy.rows.from;
      float* to = start + i * copy.repeat.to + row * copy.rows.to;
      in_vectors<N>(copy.columns, [&](auto lanes, std::int64_t column) {
        store<lanes>(to + column, words_at(lanes, first + column, ahead));
      });
    }
  }
}

}  // namespace

[[gnu::noinline]] void copy_rows(const Rows& from, std::int64_t rows, std::int64_t columns,
                                 float* to, std::int64_t stride, CopyRepeat repeat) {
  if (rows == 0 || repeat.count == 0) return;
  Copy copy{columns, {rows, from.stride, stride}, repeat};
  copy.simplify();
  vectorize([&](auto widest) {
    with_elements(from.first, [&]<class Element>(const Element* first) {
      const auto* second = static_cast<const Element*>(from.second.data);
      if (first && !from.makes_pairs) {
        return fill_rows<widest>(copy, to, [=](auto lanes, std::int64_t i, std::int64_t ahead) {
          __builtin_prefetch(first + i + ahead);
          return load_floats<lanes>(first + i);
        });
      }
      fill_rows<widest>(copy, to, [=](auto lanes, std::int64_t i, std::int64_t ahead) {
        const auto halves = [&](const Element* row) {
          if (!row) return Words<lanes>{};
          __builtin_prefetch(row + i + ahead);
          return low_halves<lanes>(row + i);
        };
        return __builtin_bit_cast(Vector<lanes>, halves(first) | halves(second) << 16U);
      });
    });
  });
}

void transpose(const Rows& from, std::int64_t rows, std::int64_t columns, float* to,
               std::int64_t stride) {
  const std::int64_t packing = from.makes_pairs ? 2 : 1;
  vectorize([=](auto widest) {
    // Squares at the edges pass through here.
    float edge[2 * widest * widest] = {};
    for (std::int64_t top = 0; top < rows; top += widest) {
      const std::int64_t height = std::min<std::int64_t>(widest, rows - top);
      for (std::int64_t left = 0; left < columns; left += widest) {
        const std::int64_t width = std::min<std::int64_t>(widest, columns - left);
        const bool is_whole = height == widest && width == widest;
        Rows square = from.from(top, left * packing);
        float* corner = to + left * stride + top;
        if (!is_whole) {
          copy_rows({square.first, from.stride}, height, width * packing, edge, 2 * widest);
          square = {{edge}, 2 * widest, from.makes_pairs};
        }
        transpose_square<widest>(square, is_whole ? corner : edge, is_whole ? stride : widest);
        if (!is_whole) copy_rows({{edge}, widest}, width, height, corner, stride);
      }
    }
  });
}

Panels::Panels(std::int64_t depth, std::int64_t all_columns)
    : columns(all_columns), width(Product::panel_width(columns)), stride(depth * width) {}

std::int64_t Panels::size_for(std::int64_t depth, std::int64_t columns) {
  const std::int64_t widest = Product::widest_panel();
  return depth * round_up(columns, columns > widest ? widest : vector_lanes());
}

void Panels::pack(const Rows& from, std::int64_t rows, float* to) const {
  // Row by row, so that the source is read in its own order.
  const std::int64_t whole = columns / width, rest = columns % width;
  if (whole > 0) {
    Rows pieces = from;
    pieces.stride = width;
    copy_rows(pieces, whole, width, to, stride, {rows, from.stride, width});
  }
  if (rest > 0) copy_rows(from.from(0, whole * width), rows, rest, to + whole * stride, width);
}

void Panels::pack_transposed(const Rows& from, std::int64_t rows, float* to) const {
  for (std::int64_t column = 0; column < columns; column += width, to += stride) {
    transpose(from.from(column, 0), std::min(width, columns - column), rows, to, width);
  }
}

}  // namespace trainer
