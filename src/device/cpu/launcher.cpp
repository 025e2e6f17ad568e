#include "device/cpu/launcher.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "device/cpu/row_teams.h"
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
  Extent whole;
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
    const Interval rows = area.rows;
    if constexpr (kernels::kIsTeamKernel<Kernel>) {
      for_teams<widest>(area.whole, rows.begin, rows.end,
                        [&](const auto& team, auto /*total*/) { kernel.run(team); });
    } else if constexpr (kernels::kIsBlockKernel<Kernel>) {
      for (int row = rows.begin; row < rows.end; ++row) kernel.run(LoneThread{}, row);
    } else {
      const int width = area.whole.columns;
      const Interval columns = area.columns;
      for (int row = rows.begin; row < rows.end; ++row) {
        across<Kernel, widest>(columns, [&](auto lanes, int column) {
          kernels::run_at<lanes>(kernel, {row, column, row * width + column});
        });
      }
    }
  });
}

/// Adjacent values that keep their type are moved as bytes.
void map_part(const kernels::CopyStrided& copy, const Area& area) {
  const kernels::Values from = copy.from.values, to = copy.to.values;
  if (area.whole.columns == 1 || copy.from.column_stride != 1 || (from && from.type != to.type)) {
    return map_part<kernels::CopyStrided>(copy, area);
  }
  const std::size_t size = size_of(to.type);
  const std::size_t bytes = size * (area.columns.end - area.columns.begin);
  for (int row = area.rows.begin; row < area.rows.end; ++row) {
    const auto start = [&](const kernels::Strided& array) {
      return static_cast<std::byte*>(array.values.data) +
             size * array.index(copy.axes, {row, area.columns.begin});
    };
    if (from) {
      std::memcpy(start(copy.to), start(copy.from), bytes);
    } else {
      std::memset(start(copy.to), 0, bytes);
    }
  }
}

template <class Variant>
bool needs_whole_rows(const Variant& kernel) {
  return std::visit(
      []<class Kernel>(const Kernel&) {
        return kernels::kIsRowKernel<Kernel> || kernels::kIsTeamKernel<Kernel> ||
               kernels::kIsBlockKernel<Kernel>;
      },
      kernel);
}

/// Writes the tile's first sums to `sums`, and its second sums kTileColumns further on.
template <class Kernel>
void sum_part(const Kernel& shared, const Area& area, double* sums) {
  const int width = area.whole.columns;
  const Interval rows = area.rows, tile = area.columns;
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
          auto terms = kernel.template terms<lanes>({row, column, row * width + column});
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

template <class Kernel>
requires kernels::kIsTeamKernel<Kernel>
void sum_part(const Kernel& shared, const Area& area, double* sums) {
  vectorize([&](auto widest) {
    const Kernel kernel = shared;
    double first = 0;
    double second = 0;
    for_teams<widest>(area.whole, area.rows.begin, area.rows.end,
                      [&](const auto& team, auto total) {
                        auto terms = kernel.terms(team);
                        first += total(terms.first);
                        second += total(terms.second);
                      });
    sums[0] = first;
    sums[kTileColumns] = second;
  });
}

/// Walks all indices in order, and adds the rows that this part owns.
void scatter_part(const kernels::ScatterRows& shared, int part, kernels::Divisor parts) {
  vectorize([&](auto widest) {
    const kernels::ScatterRows rows = shared;
    const int width = rows.table_extent.columns;
    // Narrow rows go in groups, so that threads do not share lines of the cache.
    const int shift = width < kWidestLanes ? 4 : 0;
    for (int i = 0; i < rows.count; ++i) {
      const int row = rows.indices[i];
      int group = row >> shift;
      if (row < 0 || parts.take_digit(group) != part) continue;
      across<kernels::ScatterRows, widest>({0, width}, [&](auto lanes, int column) {
        const int index = row * width + column;
        rows.table.store(index,
                         rows.table.load<lanes>(index) + rows.dy.load<lanes>(i * width + column));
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
  const bool by_rows = extent.rows >= 4 * parts || extent.columns == 1 || needs_whole_rows(kernel);
#pragma omp parallel for if (parts > 1)
  for (int part = 0; part < parts; ++part) {
    const Interval rows = by_rows ? part_of(extent.rows, part, parts, 1) : Interval{0, extent.rows};
    const Interval columns =
        by_rows ? Interval{0, extent.columns} : part_of(extent.columns, part, parts, kWidestLanes);
    std::visit([&](const auto& one) { map_part(one, {extent, rows, columns}); }, kernel);
  }
}

void CpuLauncher::sum(Extent extent, const kernels::SumKernel& kernel) {
  ++launches;
  const int parts = threads_for(extent);
  const auto sums_of = [&](std::size_t part) { return &partial_sums_[part * 2 * kTileColumns]; };
  const int columns = needs_whole_rows(kernel) ? 1 : extent.columns;
  for (Interval tile{0, 0}; tile.end < columns;) {
    tile = {tile.end, tile.end + std::min(kTileColumns, columns - tile.end)};
#pragma omp parallel for if (parts > 1)
    for (int part = 0; part < parts; ++part) {
      const Interval rows = part_of(extent.rows, part, parts, 1);
      std::visit(
          [&](const auto& one) {
            sum_part(one, {extent, rows, tile}, sums_of(part));
          },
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

void CpuLauncher::copy_all(const std::vector<kernels::Copy>& copies) {
  for (const kernels::Copy& copy : copies) map(copy.extent, copy.kernel);
}

void CpuLauncher::scatter(const kernels::ScatterRows& rows) {
  const auto [table_rows, width] = rows.table_extent;
  map({1, table_rows * width}, kernels::Fill{rows.table, 0});
  ++launches;
  const int parts = threads_for({rows.count, width});
#pragma omp parallel for if (parts > 1)
  for (int part = 0; part < parts; ++part) scatter_part(rows, part, kernels::Divisor(parts));
}

}  // namespace trainer
