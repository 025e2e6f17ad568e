#include "device/cpu/fused/tile_runner.h"

#include <algorithm>
#include <numeric>

namespace trainer {
namespace {

using TileKind = TileInstruction::Kind;
using TileWidth = TileInstruction::Width;

/// Sums are in float over this many tiles, and in double beyond.
constexpr std::int64_t kTilesInFloat = 64;

kernels::Values advanced(kernels::Values values, std::int64_t elements) {
  return {static_cast<std::byte*>(values.data) +
              elements * static_cast<std::int64_t>(size_of(values.type)),
          values.type};
}

float neutral_for(Reduction reduction) { return reduction == Reduction::sum ? 0 : -INFINITY; }

}  // namespace

TileRunner::TileRunner(const FusedGroup& group, const GroupTiles& grid, const TileProgram& program,
                       std::span<const kernels::Values> arrays, float* buffers)
    : group_(group), grid_(grid), program_(program), arrays_(arrays), buffers_(buffers) {
  ensure(program.registers.size() <= kMostRegisters, "a group's values have room");
  for (int r = 0; r < std::ssize(program.registers); ++r) {
    registers_[r] = {buffer_of(r), program.registers[r].width == TileWidth::uniform ? 0 : ~0U};
  }
}

kernels::Values TileRunner::locate(int array, const Corner& corner) const {
  const Shape& strides = program_.arrays[array].strides;
  return advanced(arrays_[array], std::inner_product(strides.begin(), strides.end(), corner.begin(),
                                                     std::int64_t{0}));
}

void TileRunner::settle(const Corner& corner) {
  Corner settled{};
  for (std::size_t a = 0; a < settled.size(); ++a) {
    if ((program_.settled_axes >> a & 1U) != 0) settled[a] = corner[a];
  }
  if (settled_at_ == settled) return;
  const int height =
      grid_.sweep_axis() == grid_.cut_axis() ? grid_.height() : grid_.height_at(corner);
  for (const TileInstruction& instruction : program_.per_sweep) execute(instruction, height);
  settled_at_ = settled;
}

void TileRunner::run(std::int64_t first_tile, std::int64_t end_tile) {
  const std::size_t axis = grid_.sweep_axis();
  const std::int64_t step = grid_.sweep_step(), per_sweep = grid_.tiles_per_sweep();
  const auto arrays = static_cast<int>(arrays_.size());
  for (std::int64_t tile = first_tile; tile < end_tile;) {
    Corner corner = grid_.corner_of(tile);
    for (int a = 0; a < arrays; ++a) tile_[a] = locate(a, corner);
    settle(corner);
    for (const std::int64_t end = std::min(end_tile, (tile / per_sweep + 1) * per_sweep);
         tile < end; ++tile) {
      const int height = grid_.height_at(corner);
      for (int a = 0; a < arrays; ++a) {
        next_tile_[a] = advanced(tile_[a], step * program_.arrays[a].strides[axis]);
      }
      const bool is_whole = height * grid_.block() % GroupTiles::kGrain == 0;
      for (const TileInstruction& instruction : is_whole ? program_.chained : program_.per_tile) {
        execute(instruction, height);
      }
      corner[axis] += step;
      std::copy_n(next_tile_.begin(), arrays, tile_.begin());
    }
  }
}

void TileRunner::reduce(std::int64_t first_tile, std::int64_t end_tile, double* totals) {
  const int columns = grid_.columns_at(grid_.corner_of(first_tile));
  const int rows =
      grid_.cut_axis() + 1 == group_.domain.size() ? 1 : grid_.height() * grid_.block() / columns;
  const auto for_each_reduction = [&](const auto& visit) {
    double* own = totals;
    for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
      const std::optional<Reduction> kind = group_.outputs[o].reduction;
      if (!kind) continue;
      visit(*kind, buffer_of(program_.accumulators[o]), own);
      own += grid_.most_columns();
    }
  };
  for_each_reduction(
      [&](auto kind, float*, double* own) { std::fill_n(own, columns, neutral_for(kind)); });
  for (std::int64_t tile = first_tile; tile < end_tile; tile += kTilesInFloat) {
    for_each_reduction([&](auto kind, float* sums, double*) {
      std::fill_n(sums, rows * columns, neutral_for(kind));
    });
    run(tile, std::min(end_tile, tile + kTilesInFloat));
    for_each_reduction([&](auto kind, const float* sums, double* own) {
      for (int row = 0; row < rows; ++row) combine_totals(kind, sums + row * columns, columns, own);
    });
  }
}

void TileRunner::gather(const TileInstruction& instruction, int count, float* result) const {
  const TileProgram::Array& array = program_.arrays[instruction.array];
  const kernels::Values from = tile_[instruction.array];
  if (instruction.width == TileWidth::uniform) {
    std::fill_n(result, count, from.get(0));
    return;
  }
  for (int done = 0; const int start : array.run_starts) {
    if (done == count) break;
    const int length = std::min(array.run_length, count - done);
    if (array.repeats) {
      std::fill_n(result + done, length, from.get(start));
    } else {
      loops_.load(advanced(from, start), length, result + done);
    }
    done += length;
  }
}

inline void TileRunner::execute(const TileInstruction& instruction, int height) {
  const int count = instruction.width == TileWidth::full     ? height * grid_.block()
                    : instruction.width == TileWidth::narrow ? height
                                                             : kStripPositions;
  if (instruction.kind == TileKind::chain) {
    const ChainOperands operands{registers_.data(), tile_.data(), next_tile_.data()};
    return loops_.chain(instruction.links, &operands, count);
  }
  const auto [a, b, c] = instruction.arguments;
  const auto reduction = static_cast<std::size_t>(instruction.reduction);
  const auto columns = static_cast<int>(group_.columns());
  const kernels::Values array =
      instruction.array >= 0 ? tile_[instruction.array] : kernels::Values{};
  // Whole grains of floats are used where they lie.
  const bool is_direct = array && array.type == DataType::f32 && count % GroupTiles::kGrain == 0;
  float* result = buffer_of(instruction.result);
  switch (instruction.kind) {
    case TileKind::constant: std::fill_n(result, count, instruction.value); break;
    case TileKind::load:
      if (is_direct) {
        result = static_cast<float*>(array.data);
      } else {
        loops_.load(array, count, result);
      }
      break;
    case TileKind::gather: gather(instruction, count, result); break;
    case TileKind::apply: {
      if (is_direct) result = static_cast<float*>(array.data);
      const TileArgument arguments[]{registers_[a], registers_[b < 0 ? a : b],
                                     registers_[c < 0 ? a : c]};
      const auto ahead = [&](int index) { return index < 0 ? result : next_tile_[index].data; };
      loops_.apply[static_cast<std::size_t>(instruction.op)](
          arguments, result, count,
          {ahead(instruction.prefetched[0]), ahead(instruction.prefetched[1])});
      break;
    }
    case TileKind::reduce_row: {
      const int rows = height * grid_.block() / columns;
      loops_.reduce_rows[reduction](registers_[a].values, rows, columns, result);
      if (instruction.width == TileWidth::uniform) std::fill_n(result, count, result[0]);
      break;
    }
    case TileKind::spread:
      loops_.spread(registers_[a].values, height, grid_.block(), result);
      break;
    case TileKind::accumulate:
      return loops_.accumulate[reduction](registers_[a].values, count, result);
    case TileKind::chain: break;
    case TileKind::store:
      if (registers_[a].values == array.data) return;
      return loops_.store(registers_[a].values, instruction.width == TileWidth::uniform ? 1 : count,
                          array);
  }
  registers_[instruction.result].values = result;
}

}  // namespace trainer
