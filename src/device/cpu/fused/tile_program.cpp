#include "device/cpu/fused/tile_program.h"

#include <algorithm>

namespace trainer {
namespace {

class TileCompiler {
 public:
  TileCompiler(const FusedGroup& group, const GroupTiles& grid, TileProgram& program)
      : group_(group), grid_(grid), program_(program) {
    for (const FusedGroup::Input& input : group.inputs) add_array(input.type, input.axes);
    for (const FusedGroup::Output& output : group.outputs) add_array(output.type, output.axes);
    program.accumulators.resize(group.outputs.size());
    for (const Step& step : group.steps) add_step(step);
    add_stores();
    // Floats are mostly used where they lie. Finding them first leaves longer chains.
    std::stable_partition(program_.per_tile.begin(), program_.per_tile.end(),
                          [&](const TileInstruction& instruction) {
                            return instruction.kind == Kind::load &&
                                   program_.arrays[instruction.array].type == DataType::f32;
                          });
    assign_buffers();
  }

 private:
  using Step = FusedGroup::Step;
  using Kind = TileInstruction::Kind;
  using Width = TileInstruction::Width;
  using AxisSet = FusedGroup::AxisSet;

  struct Value {
    int own = -1;
    int full = -1;  ///< A narrow one's spread copy, once that is needed.
    bool is_settled = false;
  };

  void add_array(DataType type, AxisSet axes) {
    TileProgram::Array& array = program_.arrays.emplace_back(
        TileProgram::Array{type, axes == group_.all_axes(), group_.strides(axes)});
    Shape sizes = group_.domain;
    sizes[grid_.cut_axis()] = grid_.height();
    std::size_t end = sizes.size();
    array.repeats = array.strides.back() == 0;
    for (; end > grid_.cut_axis() && (array.strides[end - 1] == 0) == array.repeats; --end) {
      array.run_length *= static_cast<int>(sizes[end - 1]);
    }
    array.run_starts = {0};
    for (std::size_t axis = end; axis-- > grid_.cut_axis();) {
      const std::size_t known = array.run_starts.size();
      for (std::size_t i = known; i < known * sizes[axis]; ++i) {
        array.run_starts.push_back(array.run_starts[i - known] +
                                   static_cast<int>(array.strides[axis]));
      }
    }
  }

  Width width_for(AxisSet axes) const {
    if ((axes & grid_.tile_axes()) == 0) return Width::uniform;
    return grid_.block() > 1 && (axes & grid_.block_axes()) == 0 ? Width::narrow : Width::full;
  }

  int emit(TileInstruction instruction, bool is_settled) {
    instruction.result = static_cast<int>(program_.registers.size());
    program_.registers.push_back({instruction.width});
    (is_settled ? program_.per_sweep : program_.per_tile).push_back(instruction);
    return instruction.result;
  }

  /// A register that an instruction of that width can read.
  int at_width(int step, Width width) {
    Value& value = values_[step];
    if (width != Width::full || program_.registers[value.own].width != Width::narrow) {
      return value.own;
    }
    if (value.full < 0) {
      value.full = emit({.kind = Kind::spread, .arguments = {value.own, -1, -1}}, value.is_settled);
    }
    return value.full;
  }

  /// With every value in memory, even where they are all the same.
  int written_out(int step, Width width) {
    const int found = at_width(step, width);
    if (program_.registers[found].width == width) return found;
    return emit({.kind = Kind::apply, .width = width, .arguments = {found, -1, -1}}, false);
  }

  void add_step(const Step& step) {
    TileInstruction instruction{.kind = Kind::apply,
                                .width = width_for(step.axes),
                                .op = step.op,
                                .reduction = step.reduction,
                                .value = step.value};
    bool is_settled = (step.axes >> grid_.sweep_axis() & 1U) == 0;
    if (step.kind == Step::Kind::constant) instruction.kind = Kind::constant;
    if (step.kind == Step::Kind::load) {
      const bool is_contiguous =
          instruction.width == Width::narrow || (~step.axes & grid_.tile_axes()) == 0;
      instruction.kind = is_contiguous ? Kind::load : Kind::gather;
      instruction.array = step.input;
    }
    if (step.kind == Step::Kind::reduce_row) {
      instruction.kind = Kind::reduce_row;
      instruction.arguments[0] = written_out(step.arguments[0], Width::full);
      is_settled = false;
    }
    for (std::size_t a = 0; a < 3 && step.kind == Step::Kind::apply && step.arguments[a] >= 0;
         ++a) {
      instruction.arguments[a] = at_width(step.arguments[a], instruction.width);
      is_settled &= values_[step.arguments[a]].is_settled;
    }
    if (is_settled) program_.settled_axes |= step.axes;
    values_.push_back({.own = emit(instruction, is_settled), .is_settled = is_settled});
    for (std::size_t o = 0; o < group_.outputs.size(); ++o) {
      const FusedGroup::Output& output = group_.outputs[o];
      if (!output.reduction || output.step + 1 != std::ssize(values_)) continue;
      program_.accumulators[o] = emit({.kind = Kind::accumulate,
                                       .arguments = {written_out(output.step, Width::full), -1, -1},
                                       .reduction = *output.reduction},
                                      false);
    }
  }

  /// Stores come last, as an output may lie where an input does.
  void add_stores() {
    std::vector<TileInstruction> stores;
    for (int array = static_cast<int>(group_.inputs.size()); const auto& output : group_.outputs) {
      TileInstruction instruction{.kind = Kind::store, .array = array++};
      if (output.reduction) continue;
      instruction.width = width_for(output.axes);
      instruction.arguments[0] = written_out(output.step, instruction.width);
      if (group_.steps[output.step].kind == Step::Kind::load) {
        instruction.arguments[0] = emit(
            {.kind = Kind::apply, .width = instruction.width, .arguments = instruction.arguments},
            false);
      }
      stores.push_back(instruction);
    }
    for (const TileInstruction& store : stores) {
      if (program_.per_tile.empty() || store.width == Width::uniform) continue;
      TileInstruction& last = program_.per_tile.back();
      if (last.kind == Kind::apply && last.result == store.arguments[0]) {
        last.array = store.array;
      }
    }
    for (const TileInstruction& store : stores) emit(store, false);
  }

  /// The buffer that was freed last is the likeliest to be in the cache.
  void assign_buffers() {
    std::vector<TileProgram::Register>& registers = program_.registers;
    for (const TileInstruction& instruction : program_.per_sweep) {
      registers[instruction.result].buffer = program_.buffer_count++;
    }
    const int first_shared = program_.buffer_count;
    std::vector<int> reads(registers.size());
    for (const TileInstruction& instruction : program_.per_tile) {
      for (const int argument : instruction.arguments) {
        if (argument >= 0) ++reads[argument];
      }
    }
    std::vector<int> free;
    const auto release = [&](const TileInstruction& instruction, bool of_its_width) {
      for (const int argument : instruction.arguments) {
        const bool is_alike = instruction.kind == Kind::apply && argument >= 0 &&
                              registers[argument].width == instruction.width;
        if (argument < 0 || is_alike != of_its_width || --reads[argument] > 0) continue;
        // A chain reads the start of a uniform value again after it has written its first strip.
        if (registers[argument].buffer >= first_shared &&
            registers[argument].width != Width::uniform) {
          free.push_back(registers[argument].buffer);
        }
      }
    };
    for (const TileInstruction& instruction : program_.per_tile) {
      release(instruction, true);
      int& buffer = registers[instruction.result].buffer;
      // An accumulator lasts for many tiles, so nothing may share its buffer.
      if (instruction.kind == Kind::accumulate) {
        buffer = program_.buffer_count++;
      } else if (instruction.kind != Kind::store) {
        if (free.empty()) free.push_back(program_.buffer_count++);
        buffer = free.back();
        free.pop_back();
      }
      release(instruction, false);
    }
    // A spread writes whole grains from the start of each block.
    const int positions = std::max(grid_.height() * grid_.block(), kStripPositions);
    program_.buffer_size = (positions / GroupTiles::kGrain + 2) * GroupTiles::kGrain;
  }

  const FusedGroup& group_;
  const GroupTiles& grid_;
  TileProgram& program_;
  std::vector<Value> values_;  ///< One for each step.
};

}  // namespace

TileProgram::TileProgram(const FusedGroup& group, const GroupTiles& grid) {
  const TileCompiler compiler(group, grid, *this);
  find_chains();
}

}  // namespace trainer
