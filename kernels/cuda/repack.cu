// Packs or unpacks many arrays in one launch. Each block takes 4,096 elements of one array, and
// each thread moves runs of eight with 16-byte accesses. A filter is transposed through shared
// memory, so that both its sides are read and written along their rows.

#include <cstdint>

#include "kernels/cuda/repack.h"
#include "kernels/cuda/start.h"

namespace trainer::kernels {
namespace repacking {

constexpr int kRun = 8;
constexpr int kTile = 64;
constexpr int kThreads = 256;
constexpr int kRunsInTile = kTile * kTile / kRun;

struct Job {
  Values plain, packed;
  int channels, filters, first, count;
  Divisor padded;
  int length;  ///< Of one packed filter.
  int first_block;

  /// The place in the plain array's first filter, over `filters`. Negative for a padding zero.
  TRAINER_INLINE int plain_row(int place) const {
    const int channel = padded.take_digit(place);
    return channel < count ? place * channels + first + channel : -1;
  }
  TRAINER_INLINE bool takes_all_channels() const {
    return count == channels && count == padded.value();
  }
};

struct Jobs {
  int count;
  Job jobs[kMostRepackedArrays];
};

struct Run {
  float at[kRun];
};

TRAINER_INLINE bool is_wide(int index, int length) { return length >= kRun && index % kRun == 0; }

/// Up to `length` elements, and zeros after them.
TRAINER_INLINE Run load_run(Values from, int index, int length) {
  Run run;
  if (!is_wide(index, length)) {
    for (int i = 0; i < kRun; ++i) run.at[i] = i < length ? from.get(index + i) : 0;
  } else if (from.type == DataType::f32) {
    const float4 low = static_cast<const float4*>(from.data)[index / 4];
    const float4 high = static_cast<const float4*>(from.data)[index / 4 + 1];
    run = {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  } else {
    const uint4 bits = static_cast<const uint4*>(from.data)[index / kRun];
    const std::uint32_t pairs[] = {bits.x, bits.y, bits.z, bits.w};
    for (int i = 0; i < kRun; ++i) {
      const auto narrow = static_cast<std::uint16_t>(pairs[i / 2] >> (i % 2 * 16));
      run.at[i] = from.type == DataType::bf16 ? from_bf16(narrow) : from_f16(narrow);
    }
  }
  return run;
}

TRAINER_INLINE void store_run(Values to, int index, int length, const Run& run) {
  const float* at = run.at;
  if (!is_wide(index, length)) {
    for (int i = 0; i < kRun; ++i) {
      if (i < length) to.set(index + i, at[i]);
    }
  } else if (to.type == DataType::f32) {
    static_cast<float4*>(to.data)[index / 4] = {at[0], at[1], at[2], at[3]};
    static_cast<float4*>(to.data)[index / 4 + 1] = {at[4], at[5], at[6], at[7]};
  } else {
    const auto pair = [&](int i) {
      return to.type == DataType::bf16 ? pack_bf16(at[i], at[i + 1]) : pack_f16(at[i], at[i + 1]);
    };
    static_cast<uint4*>(to.data)[index / kRun] = {pair(0), pair(2), pair(4), pair(6)};
  }
}

template <RepackMode kMode>
TRAINER_INLINE void store_plain(Values plain, int index, int length, Run run) {
  if constexpr (kMode == RepackMode::unpack_and_add) {
    const Run old = load_run(plain, index, length);
    for (int i = 0; i < kRun; ++i) run.at[i] += old.at[i];
  }
  store_run(plain, index, length, run);
}

/// A run of an array with one filter.
template <RepackMode kMode>
TRAINER_INLINE void move_straight(const Job& job, int place) {
  const int length = job.length - place;
  Run run;
  if constexpr (kMode != RepackMode::pack) run = load_run(job.packed, place, length);
  if (!job.takes_all_channels()) {
    for (int i = 0; i < kRun; ++i) {
      const int row = i < length ? job.plain_row(place + i) : -1;
      if constexpr (kMode == RepackMode::pack) {
        run.at[i] = row < 0 ? 0 : job.plain.get(row);
      } else if (row >= 0) {
        job.plain.set(row, run.at[i] + (kMode == RepackMode::unpack ? 0 : job.plain.get(row)));
      }
    }
  } else if constexpr (kMode == RepackMode::pack) {
    run = load_run(job.plain, place, length);
  } else {
    store_plain<kMode>(job.plain, place, length, run);
  }
  if constexpr (kMode == RepackMode::pack) store_run(job.packed, place, length, run);
}

/// Places by filters. The odd width spreads a column over the banks of shared memory.
using Tile = float[kTile][kTile + 1];

struct Corner {
  int place, filter;
};

/// A run along the filters, between the plain array and the tile.
template <RepackMode kMode>
TRAINER_INLINE void move_plain(const Job& job, Corner corner, int turn, Tile& tile) {
  const int place = turn / (kTile / kRun);
  const int filter = turn % (kTile / kRun) * kRun;
  const int row = corner.place + place < job.length ? job.plain_row(corner.place + place) : -1;
  const int length = row < 0 ? 0 : job.filters - corner.filter - filter;
  const int index = length > 0 ? row * job.filters + corner.filter + filter : 0;
  Run run;
  if constexpr (kMode == RepackMode::pack) {
    run = load_run(job.plain, index, length);
    for (int i = 0; i < kRun; ++i) tile[place][filter + i] = run.at[i];
  } else {
    for (int i = 0; i < kRun; ++i) run.at[i] = tile[place][filter + i];
    store_plain<kMode>(job.plain, index, length, run);
  }
}

/// A run along one filter, between the packed array and the tile.
template <RepackMode kMode>
TRAINER_INLINE void move_packed(const Job& job, Corner corner, int turn, Tile& tile) {
  const int filter = turn / (kTile / kRun);
  const int place = turn % (kTile / kRun) * kRun;
  const int length = corner.filter + filter < job.filters ? job.length - corner.place - place : 0;
  const int index = length > 0 ? (corner.filter + filter) * job.length + corner.place + place : 0;
  Run run;
  if constexpr (kMode == RepackMode::pack) {
    for (int i = 0; i < kRun; ++i) run.at[i] = tile[place + i][filter];
    store_run(job.packed, index, length, run);
  } else {
    run = load_run(job.packed, index, length);
    for (int i = 0; i < kRun; ++i) tile[place + i][filter] = run.at[i];
  }
}

TRAINER_INLINE int parts_of(int whole, int part) { return (whole - 1) / part + 1; }

template <RepackMode kMode>
__global__ void repack(const Jobs table) {
  __shared__ Tile tile;
  const auto block = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  static_assert(kMostRepackedArrays <= 64, "the search below reaches every job");
  int found = 0;
  for (int step = 32; step > 0; step /= 2) {
    if (found + step < table.count && table.jobs[found + step].first_block <= block) found += step;
  }
  const Job job = table.jobs[found];
  const int part = block - job.first_block;

  if (job.filters == 1) {
    const int start = part * kTile * kTile;
    for (int turn = thread; turn < kRunsInTile && turn * kRun < job.length - start;
         turn += kThreads) {
      move_straight<kMode>(job, start + turn * kRun);
    }
    return;
  }
  const int across = parts_of(job.filters, kTile);
  const Corner corner{part / across * kTile, part % across * kTile};
  constexpr bool kPacks = kMode == RepackMode::pack;
  for (int turn = thread; turn < kRunsInTile; turn += kThreads) {
    kPacks ? move_plain<kMode>(job, corner, turn, tile)
           : move_packed<kMode>(job, corner, turn, tile);
  }
  __syncthreads();
  for (int turn = thread; turn < kRunsInTile; turn += kThreads) {
    kPacks ? move_packed<kMode>(job, corner, turn, tile)
           : move_plain<kMode>(job, corner, turn, tile);
  }
}

}  // namespace repacking

cudaError_t launch_repack(cudaStream_t stream, RepackMode mode, const RepackedArray* arrays,
                          int count) {
  using namespace repacking;
  auto* kernel = repack<RepackMode::pack>;
  if (mode == RepackMode::unpack) kernel = repack<RepackMode::unpack>;
  if (mode == RepackMode::unpack_and_add) kernel = repack<RepackMode::unpack_and_add>;

  Jobs table{count, {}};
  int blocks = 0;
  for (int i = 0; i < count; ++i) {
    const auto& [plain, packed, p] = arrays[i];
    const int length = p.rows * p.padded;
    table.jobs[i] = {plain,  packed, p.channels, p.filters, p.first, p.count, Divisor(p.padded),
                     length, blocks};
    blocks += p.filters == 1 ? parts_of(length, kTile * kTile)
                             : parts_of(length, kTile) * parts_of(p.filters, kTile);
  }
  return start(kernel, dim3(blocks), dim3(kThreads), stream, table);
}

}  // namespace trainer::kernels
