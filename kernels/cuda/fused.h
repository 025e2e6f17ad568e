#pragma once

// What generated kernels are made of: device/codegen writes them, and NVRTC compiles them with this
// header. A thread works on spans of N adjacent positions, so that each access is 16 bytes wide.

#include "kernels/scalar_ops.h"

namespace trainer::kernels::fused {

#define TRAINER_DEVICE __device__ __forceinline__

struct Bf16 {
  std::uint16_t bits;
};
struct F16 {
  std::uint16_t bits;
};

TRAINER_DEVICE float widen(float x) { return x; }
TRAINER_DEVICE float widen(Bf16 x) { return from_bf16(x.bits); }
TRAINER_DEVICE float widen(F16 x) { return from_f16(x.bits); }
TRAINER_DEVICE float widen(std::uint8_t x) { return x; }

TRAINER_DEVICE void narrow(float x, float& to) { to = x; }
TRAINER_DEVICE void narrow(float x, Bf16& to) { to.bits = to_bf16(x); }
TRAINER_DEVICE void narrow(float x, F16& to) { to.bits = to_f16(x); }

// The same for the elements in a word of 32 bits. The pointer only chooses the type.

TRAINER_DEVICE float unpack(const float*, unsigned word, int) { return same_bits<float>(word); }
TRAINER_DEVICE float unpack(const Bf16*, unsigned word, int i) {
  return same_bits<float>(i == 0 ? word << 16U : word & 0xffff0000U);
}
TRAINER_DEVICE float unpack(const F16*, unsigned word, int i) {
  return from_f16(static_cast<std::uint16_t>(word >> 16 * i));
}
TRAINER_DEVICE float unpack(const std::uint8_t*, unsigned word, int i) {
  return static_cast<float>(word >> 8 * i & 0xffU);
}

TRAINER_DEVICE unsigned pack(const float*, const float* x) { return same_bits<unsigned>(x[0]); }
TRAINER_DEVICE unsigned pack(const Bf16*, const float* x) { return pack_bf16(x[0], x[1]); }
TRAINER_DEVICE unsigned pack(const F16*, const float* x) { return pack_f16(x[0], x[1]); }

TRAINER_DEVICE unsigned bits_of(float x) { return same_bits<unsigned>(x); }
TRAINER_DEVICE unsigned bits_of(Bf16 x) { return x.bits; }
TRAINER_DEVICE unsigned bits_of(F16 x) { return x.bits; }
TRAINER_DEVICE unsigned bits_of(std::uint8_t x) { return x; }

/// What one instruction loads or stores.
template <int kWords>
struct alignas(4 * kWords) Chunk {
  unsigned words[kWords];
};

/// N positions from `first` on. Either all exist or none, unless the array's end may cut the span.
template <int N, bool kMayBeCut>
struct Span {
  unsigned first;
  unsigned left;  ///< Up to the array's end.

  TRAINER_DEVICE bool has(int lane) const { return left > (kMayBeCut ? lane : 0U); }
};

/// N elements as they are stored. They take few registers so, while other loads are under way.
template <class T, int N>
struct Raw {
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = (N + kPerWord - 1) / kPerWord;
  static constexpr int kChunkWords = kWords < 4 ? kWords : 4;
  static constexpr int kChunks = kWords / kChunkWords;
  Chunk<kChunkWords> chunks[kChunks];

  TRAINER_DEVICE unsigned& word(int w) { return chunks[w / kChunkWords].words[w % kChunkWords]; }
  TRAINER_DEVICE float operator[](int lane) {
    return unpack(static_cast<const T*>(nullptr), word(lane / kPerWord), lane % kPerWord);
  }
};

/// Lanes that do not exist are zero.
template <class T, int N, bool kMayBeCut>
TRAINER_DEVICE Raw<T, N> load(const T* from, Span<N, kMayBeCut> at) {
  using Result = Raw<T, N>;
  constexpr bool kFillsWords = N >= Result::kPerWord;
  Result raw{};
  if (kFillsWords && at.has(N - 1)) {
    const auto* chunks = reinterpret_cast<const Chunk<Result::kChunkWords>*>(from);
#pragma unroll
    for (int c = 0; c < Result::kChunks; ++c) raw.chunks[c] = chunks[c];
  } else if constexpr (kMayBeCut || !kFillsWords) {
#pragma unroll
    for (int l = 0; l < N; ++l) {
      if (at.has(l)) raw.word(l / Result::kPerWord) |= bits_of(from[l]) << 8 * sizeof(T) * l % 32;
    }
  }
  return raw;
}

template <class T, int N, bool kMayBeCut>
TRAINER_DEVICE void store(T* to, Span<N, kMayBeCut> at, const float* values) {
  using Result = Raw<T, N>;
  constexpr bool kFillsWords = N >= Result::kPerWord;
  if (kFillsWords && at.has(N - 1)) {
    Result raw;
#pragma unroll
    for (int w = 0; w < Result::kWords; ++w) raw.word(w) = pack(to, values + w * Result::kPerWord);
    auto* chunks = reinterpret_cast<Chunk<Result::kChunkWords>*>(to);
#pragma unroll
    for (int c = 0; c < Result::kChunks; ++c) chunks[c] = raw.chunks[c];
  } else if constexpr (kMayBeCut || !kFillsWords) {
#pragma unroll
    for (int l = 0; l < N; ++l) {
      if (at.has(l)) narrow(values[l], to[l]);
    }
  }
}

/// For an array with one value a row. The lane in a row's first column stores it.
template <unsigned kColumns, class T, int N, bool kMayBeCut>
TRAINER_DEVICE void store_rows(T* to, Span<N, kMayBeCut> at, const float* values) {
#pragma unroll
  for (int l = 0; l < (kColumns % N == 0 ? 1 : N); ++l) {
    const unsigned position = at.first + l;
    if (at.has(l) && position % kColumns == 0) narrow(values[l], to[position / kColumns]);
  }
}

/// A thread's spans. They lie `kStride` apart in one slab of `kSlab` positions.
template <int N, unsigned kSlab, unsigned kStride>
struct Walk {
  unsigned slab;
  unsigned offset;  ///< In the slab, or past its end for a thread that has no work.

  TRAINER_DEVICE Span<N, kSlab % N != 0> operator[](int turn) const {
    const unsigned place = offset + turn * kStride;
    return {slab * kSlab + place, place < kSlab ? kSlab - place : 0};
  }
  TRAINER_DEVICE bool advance(int turns) { return (offset += turns * kStride) < kSlab; }
};

/// Each slab has `kThreads` threads, whose spans lie side by side.
template <int N, unsigned kSlabs, unsigned kSlab, unsigned kThreads>
TRAINER_DEVICE Walk<N, kSlab, kThreads * N> walk_together() {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  return {thread / kThreads, thread / kThreads < kSlabs ? thread % kThreads * N : kSlab};
}

/// Each thread has `kRun` adjacent positions to itself.
template <int N, unsigned kSlab, unsigned kRun>
TRAINER_DEVICE Walk<N, kSlab, N> walk_alone() {
  return {0, (blockIdx.x * blockDim.x + threadIdx.x) * kRun};
}

struct Sum {
  static TRAINER_DEVICE float start() { return 0; }
  static TRAINER_DEVICE float combine(float a, float b) { return a + b; }
};

struct Maximum {
  static TRAINER_DEVICE float start() { return -INFINITY; }
  static TRAINER_DEVICE float combine(float a, float b) { return larger(a, b); }
};

template <class Reduction, int N>
TRAINER_DEVICE void start(float (&lanes)[N]) {
#pragma unroll
  for (int l = 0; l < N; ++l) lanes[l] = Reduction::start();
}

/// Gives each of a row's threads the result of all. They are a power of two. The whole block calls
/// it, and `shared` has a place for each warp.
template <class Reduction, int kThreads>
TRAINER_DEVICE float across_row(float value, float* shared) {
  constexpr int kWarp = 32;
#pragma unroll
  for (int distance = (kThreads < kWarp ? kThreads : kWarp) / 2; distance > 0; distance /= 2) {
    value = Reduction::combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  if constexpr (kThreads > kWarp) {
    __syncthreads();
    if (threadIdx.x % kWarp == 0) shared[threadIdx.x / kWarp] = value;
    __syncthreads();
    const float* warps = shared + threadIdx.x / kThreads * (kThreads / kWarp);
    value = warps[0];
#pragma unroll
    for (int w = 1; w < kThreads / kWarp; ++w) value = Reduction::combine(value, warps[w]);
  }
  return value;
}

/// Threads that reduce a tile of adjacent columns, in a fixed order. They stand `kWidth` spans wide
/// and `kHeight` lines high, where a line of `kLine` spans is one row or several narrow ones.
///
/// A block holds `kTeams` teams. Or else `kSplits` blocks share a tile: each leaves its results in
/// memory, and the one that finishes last reduces those.
template <int N, unsigned kSlabs, unsigned kSlab, unsigned kColumns, unsigned kLine,
          unsigned kWidth, unsigned kHeight, unsigned kTeams, unsigned kSplits>
class ColumnTeam {
 public:
  /// It has N places for each thread of the block.
  TRAINER_DEVICE explicit ColumnTeam(float* shared)
      : matrix_(shared + threadIdx.x / kThreads * kThreads * N), member_(threadIdx.x % kThreads) {
    const unsigned team = blockIdx.x * kTeams + threadIdx.x / kThreads;
    tile_ = team % kTiles;
    split_ = team / kTiles % kSplits;
    slab_ = team / kTiles / kSplits;
  }

  TRAINER_DEVICE Walk<N, kSlab, kSplits * kHeight * kLine * N> walk() const {
    const unsigned x = tile_ * kWidth + member_ % kWidth;
    const unsigned y = split_ * kHeight + member_ / kWidth;
    return {slab_, x < kLine && slab_ < kSlabs ? (y * kLine + x) * N : kSlab};
  }

  template <class Reduction>
  TRAINER_DEVICE void finish(const float (&lanes)[N], float* results) const {
    reduce<Reduction>(lanes);
    for (unsigned c = member_; c < kTileColumns; c += kThreads) {
      const unsigned column = tile_ * kTileColumns + c;
      if (column < kColumns && slab_ < kSlabs) results[slab_ * kColumns + column] = matrix_[c];
    }
  }

  template <class Reduction>
  TRAINER_DEVICE void leave_partials(const float (&lanes)[N], float* partials) const {
    reduce<Reduction>(lanes);
    for (unsigned c = member_; c < kTileColumns; c += kThreads) {
      of_tile(partials)[split_ * kTileColumns + c] = matrix_[c];
    }
  }

  /// There is a counter for each tile of each slab. The last block sets it to zero again.
  TRAINER_DEVICE bool is_last(unsigned* arrivals) const {
    __threadfence();
    __syncthreads();
    if (member_ == 0) {
      matrix_[0] = truth(atomicInc(arrivals + slab_ * kTiles + tile_, kSplits - 1) == kSplits - 1);
      __threadfence();
    }
    __syncthreads();
    return matrix_[0] != 0;
  }

  template <class Reduction>
  TRAINER_DEVICE void gather_partials(float (&lanes)[N], float* partials) const {
    start<Reduction>(lanes);
    const Walk<N, kSplits * kTileColumns, kThreads * N> walk{0, member_ * N};
#pragma unroll 4
    for (int turn = 0; turn * kThreads * N < kSplits * kTileColumns; ++turn) {
      const auto at = walk[turn];
      auto raw = load(of_tile(partials) + at.first, at);
#pragma unroll
      for (int l = 0; l < N; ++l) {
        if (at.has(l)) lanes[l] = Reduction::combine(lanes[l], raw[l]);
      }
    }
  }

 private:
  static constexpr unsigned kThreads = kWidth * kHeight;
  static constexpr unsigned kTiles = (kLine + kWidth - 1) / kWidth;
  static constexpr unsigned kRowsInLine = kLine * N / kColumns;
  static constexpr unsigned kTileColumns = kWidth * N / kRowsInLine;

  TRAINER_DEVICE float* of_tile(float* partials) const {
    return partials + (slab_ * kTiles + tile_) * ((kSplits * kTileColumns + N - 1) / N * N);
  }

  /// All the team's lanes form a matrix with the tile's columns. Halving it leaves one row.
  template <class Reduction>
  TRAINER_DEVICE void reduce(const float (&lanes)[N]) const {
    __syncthreads();
#pragma unroll
    for (int l = 0; l < N; ++l) matrix_[member_ * N + l] = lanes[l];
    __syncthreads();
    for (unsigned rows = kHeight * kRowsInLine; rows > 1; rows = (rows + 1) / 2) {
      const float* lower = matrix_ + (rows + 1) / 2 * kTileColumns;
#pragma unroll 1
      for (unsigned i = member_; i < rows / 2 * kTileColumns; i += kThreads) {
        matrix_[i] = Reduction::combine(matrix_[i], lower[i]);
      }
      __syncthreads();
    }
  }

  float* matrix_;
  unsigned member_, tile_, split_, slab_;
};

}  // namespace trainer::kernels::fused
