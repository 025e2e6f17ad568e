#include "device/cpu/fused/tile_loops.h"

#include <utility>

#include "device/cpu/fused/group_tiles.h"
#include "device/cpu/vectorize.h"

namespace trainer {
namespace {

using kernels::Lanes;
using kernels::ScalarOp;

template <ScalarOp kOp>
struct ApplyLoop {
  template <int N>
  static void run(const TileArgument* arguments, float* result, int count, Prefetches ahead) {
    constexpr int kArity = info_of(kOp).arity;
    const TileArgument a = arguments[0], b = arguments[kArity > 1 ? 1 : 0],
                       c = arguments[kArity - 1];
    for (unsigned i = 0; i < static_cast<unsigned>(count); i += GroupTiles::kGrain) {
      const float *first = a.values + (i & a.mask), *second = b.values + (i & b.mask),
                  *third = c.values + (i & c.mask);
      float* to = result + i;
      for (const void* next : ahead) __builtin_prefetch(static_cast<const float*>(next) + i);
#pragma omp simd simdlen(N)
      for (int l = 0; l < GroupTiles::kGrain; ++l) {
        to[l] = kernels::evaluate<kOp>(first[l], second[l], third[l]);
      }
    }
  }
};

struct SpreadLoop {
  template <int N>
  static void run(const float* narrow, int height, int block, float* result) {
    for (int row = 0; row < height; ++row, result += block) {
      const Lanes<N> value = kernels::splat<N>(narrow[row]);
      for (int i = 0; i < block; i += N) value.write(result + i);
    }
  }
};

/// Calls step(lanes, first) until exactly `count` values are covered.
template <int N, class Step>
void over_tile(int count, const Step& step) {
  int i = 0;
  for (; i + N <= count; i += N) step(LaneCount<N>{}, i);
  for (; i < count; ++i) step(LaneCount<1>{}, i);
}

struct LoadLoop {
  template <int N>
  static void run(kernels::Values from, int count, float* result) {
    over_tile<N>(count, [&](auto lanes, int i) { from.load<lanes>(i).write(result + i); });
  }
};

struct StoreLoop {
  template <int N>
  static void run(const float* values, int count, kernels::Values to) {
    over_tile<N>(count, [&](auto lanes, int i) { to.store(i, Lanes<lanes>::read(values + i)); });
  }
};

template <ScalarOp kOp, int N>
Lanes<N> combined(const Lanes<N>& a, const Lanes<N>& b) {
  if constexpr (kOp == ScalarOp::add) return a + b;
  return kernels::each<N>([&](int l) { return kernels::evaluate<kOp>(a[l], b[l]); });
}

template <ScalarOp kOp, int N>
float across_lanes(const Lanes<N>& lanes) {
  if constexpr (N == 4) {
    using kernels::evaluate;
    return evaluate<kOp>(evaluate<kOp>(lanes[0], lanes[2]), evaluate<kOp>(lanes[1], lanes[3]));
  } else {
    float values[N];
    lanes.write(values);
    return across_lanes<kOp>(
        combined<kOp>(Lanes<N / 2>::read(values), Lanes<N / 2>::read(values + N / 2)));
  }
}

template <ScalarOp kOp>
struct ReduceRowsLoop {
  template <int N>
  static void run(const float* values, int rows, int columns, float* result) {
    for (int row = 0; row < rows; ++row, values += columns) {
      float total = values[0];
      int i = 1;
      if (columns >= N) {
        Lanes<N> totals = Lanes<N>::read(values);
        for (i = N; i + N <= columns; i += N) {
          totals = combined<kOp>(totals, Lanes<N>::read(values + i));
        }
        total = across_lanes<kOp>(totals);
      }
      for (; i < columns; ++i) total = kernels::evaluate<kOp>(total, values[i]);
      result[row] = total;
    }
  }
};

template <ScalarOp kOp>
struct AccumulateLoop {
  template <int N>
  static void run(const float* values, int count, float* totals) {
    over_tile<N>(count, [&](auto lanes, int i) {
      combined<kOp>(Lanes<lanes>::read(totals + i), Lanes<lanes>::read(values + i))
          .write(totals + i);
    });
  }
};

template <std::size_t... kOps>
TileLoops choose_tile_loops(std::index_sequence<kOps...> /*ops*/) {
  TileLoops loops{.chain = chain_loop()};
  (choose_vectorized<ApplyLoop<static_cast<ScalarOp>(kOps)>>(loops.apply[kOps]), ...);
  choose_vectorized<SpreadLoop>(loops.spread);
  choose_vectorized<LoadLoop>(loops.load);
  choose_vectorized<StoreLoop>(loops.store);
  choose_vectorized<ReduceRowsLoop<ScalarOp::add>>(loops.reduce_rows[0]);
  choose_vectorized<ReduceRowsLoop<ScalarOp::maximum>>(loops.reduce_rows[1]);
  choose_vectorized<AccumulateLoop<ScalarOp::add>>(loops.accumulate[0]);
  choose_vectorized<AccumulateLoop<ScalarOp::maximum>>(loops.accumulate[1]);
  return loops;
}

}  // namespace

const TileLoops& TileLoops::get() {
  static const TileLoops kLoops =
      choose_tile_loops(std::make_index_sequence<std::size(kernels::kScalarOps)>());
  return kLoops;
}

}  // namespace trainer
