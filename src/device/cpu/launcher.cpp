#include "device/cpu/launcher.h"

#include <algorithm>
#include <array>

#include "device/cpu/vectorize.h"

namespace trainer {
namespace {

using kernels::Extent;

/// Sums go through this many columns at a time, which bounds their scratch memory.
constexpr int kTileColumns = 1024;

/// Sums are in float over this many rows, and in double beyond.
constexpr int kBlockRows = 32;

struct Interval {
  int begin;
  int end;
};

struct Area {
  int width;
  Interval rows, columns;
};

/// Part `part` of `parts` of [0, size), cut at multiples of `grain`.
Interval part_of(int size, int part, int parts, int grain) {
  const auto cut = [&](std::int64_t p) {
    return p == parts ? size : static_cast<int>(size * p / parts / grain * grain);
  };
  return {cut(part), cut(part + 1)};
}

/// Calls step(lanes, column) across the columns, with as many lanes at a time as fit.
template <class Kernel, int kWidest, class Step>
void across(Interval columns, Step step) {
  int column = columns.begin;
  if constexpr (requires { Kernel::kVectors; }) {
    constexpr int kMany = Kernel::kVectors * kWidest;
    for (; column <= columns.end - kMany; column += kMany) step(LaneCount<kMany>{}, column);
  }
  if constexpr (!kernels::kIsRowKernel<Kernel>) {
    for (; column <= columns.end - kWidest; column += kWidest) step(LaneCount<kWidest>{}, column);
    if constexpr (kWidest > 4) {
      for (; column <= columns.end - 4; column += 4) step(LaneCount<4>{}, column);
    }
  }
  for (; column < columns.end; ++column) step(LaneCount<1>{}, column);
}

template <class Kernel>
void map_part(const Kernel& shared, const Area& area) {
  vectorize([&](auto widest) {
    // No store can alias a copy, so its fields stay in registers.
    const Kernel kernel = shared;
    const int width = area.width;
    const Interval rows = area.rows, columns = area.columns;
    for (int row = rows.begin; row < rows.end; ++row) {
      across<Kernel, widest>(columns, [&](auto lanes, int column) {
        kernels::run_at<lanes>(kernel, {row, column, row * width + column});
      });
    }
  });
}

/// Writes the tile's first sums to `sums`, and its second sums kTileColumns further on.
template <class Kernel>
void sum_part(const Kernel& shared, int width, Interval rows, Interval tile, double* sums) {
  std::fill_n(sums, tile.end - tile.begin, 0.0);
  std::fill_n(sums + kTileColumns, tile.end - tile.begin, 0.0);
  vectorize([&](auto widest) {
    const Kernel kernel = shared;
    for (int first = rows.begin, end = 0; first < rows.end; first = end) {
      end = first + std::min(kBlockRows, rows.end - first);
      across<Kernel, widest>(tile, [&](auto lanes, int column) {
        kernels::Terms<lanes> block{};
        for (int row = first; row < end; ++row) {
          // GCC 12 would keep it in memory if it were const, and the loop would be far slower.
          auto terms = kernels::terms_at<lanes>(kernel, {row, column, row * width + column});
          block = {block.first + terms.first, block.second + terms.second};
        }
        std::array<float, lanes> first_sums, second_sums;
        block.first.write(first_sums.data());
        block.second.write(second_sums.data());
        double* to = sums + (column - tile.begin);
        TRAINER_LANE_LOOP
        for (int l = 0; l < decltype(lanes)::value; ++l) {
          to[l] += first_sums[l];
          to[kTileColumns + l] += second_sums[l];
        }
      });
    }
  });
}

}  // namespace

CpuLauncher::CpuLauncher(int threads)
    : threads_(threads), partial_sums_(std::size_t{2} * kTileColumns * threads) {}

int CpuLauncher::threads_for(Extent extent) const {
  // Waking a thread costs about as much as this many elements.
  constexpr int kElementsPerThread = 4096;
  return std::clamp(extent.rows * extent.columns / kElementsPerThread, 1, threads_);
}

void CpuLauncher::map(Extent extent, const kernels::MapKernel& kernel) {
  ++launches;
  const int parts = threads_for(extent);
  const bool by_rows = extent.rows >= 4 * parts || extent.columns == 1;
#pragma omp parallel for if (parts > 1)
  for (int part = 0; part < parts; ++part) {
    const Interval rows = by_rows ? part_of(extent.rows, part, parts, 1) : Interval{0, extent.rows};
    const Interval columns =
        by_rows ? Interval{0, extent.columns} : part_of(extent.columns, part, parts, kWidestLanes);
    std::visit([&](const auto& one) { map_part(one, {extent.columns, rows, columns}); }, kernel);
  }
}

void CpuLauncher::sum(Extent extent, const kernels::SumKernel& kernel) {
  ++launches;
  const int parts = threads_for(extent);
  const auto sums_of = [&](std::size_t part) { return &partial_sums_[part * 2 * kTileColumns]; };
  for (Interval tile{0, 0}; tile.end < extent.columns;) {
    tile = {tile.end, tile.end + std::min(kTileColumns, extent.columns - tile.end)};
#pragma omp parallel for if (parts > 1)
    for (int part = 0; part < parts; ++part) {
      const Interval rows = part_of(extent.rows, part, parts, 1);
      std::visit([&](const auto& one) { sum_part(one, extent.columns, rows, tile, sums_of(part)); },
                 kernel);
    }
    for (int column = tile.begin; column < tile.end; ++column) {
      double first = 0;
      double second = 0;
      for (int part = 0; part < parts; ++part) {
        first += sums_of(part)[column - tile.begin];
        second += sums_of(part)[kTileColumns + column - tile.begin];
      }
      const auto finish = [&](const auto& one) {
        one.finish(column, static_cast<float>(first), static_cast<float>(second));
      };
      std::visit(finish, kernel);
    }
  }
}

}  // namespace trainer
