// Finds the chains of a tile program, and decides which loop waits for which array's next tile.

#include <algorithm>
#include <set>

#include "device/cpu/fused/tile_program.h"

namespace trainer {
namespace {

using kernels::ScalarOp;

bool is_transcendental(ScalarOp op) {
  using enum ScalarOp;
  constexpr std::array kSlow{exp,           log,           log1p,         tanh,
                             sigmoid,       silu,          softplus,      mish,
                             gelu,          gelu_tanh,     erf,           elu,
                             silu_gradient, mish_gradient, gelu_gradient, gelu_tanh_gradient,
                             erf_gradient};
  return std::ranges::count(kSlow, op) > 0;
}

class Chaining {
 public:
  explicit Chaining(TileProgram& program) : program_(program) {
    for (const TileInstruction& instruction : program.per_tile) {
      if (!extend_chain(instruction)) {
        program.chained.push_back(instruction);
        strip_ = -1;
      }
    }
    drop_unread_puts();
    assign_prefetches();
  }

 private:
  using Kind = TileInstruction::Kind;
  using Link = ChainLink::Kind;

  void link(Link kind, int a = -1, int b = -1) {
    if (program_.chained.empty() || program_.chained.back().kind != Kind::chain) {
      program_.chained.push_back({Kind::chain});
    }
    program_.chained.back().links.push_back({kind, a, b});
  }

  /// Has the strip hold that register, and then links.
  bool link_from(int x, Link kind, int a = -1, int b = -1) {
    if (std::exchange(strip_, x) != x) link(Link::fetch, x);
    link(kind, a, b);
    return true;
  }

  bool extend_chain(const TileInstruction& instruction) {
    if (instruction.width != TileInstruction::Width::full) return false;
    const int x = instruction.arguments[0], array = instruction.array;
    const auto is = [&](Kind kind, DataType type) {
      return instruction.kind == kind && program_.arrays[array].type == type;
    };
    if (instruction.kind == Kind::accumulate && instruction.reduction == Reduction::sum) {
      return link_from(x, Link::accumulate, instruction.result);
    }
    if (is(Kind::store, DataType::bf16)) return link_from(x, Link::store_bf16, array);
    if (is(Kind::store, DataType::f32)) {
      const auto writes_there = [&](const TileInstruction& other) { return other.array == array; };
      return std::ranges::any_of(program_.chained, writes_there) ||
             link_from(x, Link::store_f32, array);
    }
    if (is(Kind::load, DataType::bf16)) {
      link(Link::load_bf16, array);
    } else if (instruction.kind != Kind::apply || !link_arithmetic(instruction)) {
      return false;
    }
    link(Link::put, strip_ = instruction.result);
    return true;
  }

  bool link_arithmetic(const TileInstruction& instruction) {
    const auto [a, b, c] = instruction.arguments;
    const auto either = [&, a = a, b = b, c = c](Link from_first, Link from_second) {
      return strip_ == b ? link_from(b, from_second, a, c) : link_from(a, from_first, b, c);
    };
    switch (instruction.op) {
      case ScalarOp::add: return either(Link::add, Link::add);
      case ScalarOp::subtract: return either(Link::subtract, Link::subtract_from);
      case ScalarOp::multiply: return either(Link::multiply, Link::multiply);
      case ScalarOp::relu_gradient: return either(Link::mask_by, Link::mask);
      case ScalarOp::square: return link_from(a, Link::square);
      case ScalarOp::relu: return link_from(a, Link::relu);
      case ScalarOp::multiply_add:
        return strip_ == c ? link_from(c, Link::add_product, a, b)
                           : either(Link::multiply_add, Link::multiply_add);
      default: return false;
    }
  }

  void drop_unread_puts() {
    std::set<int> read;
    for (const TileInstruction& instruction : program_.chained) {
      read.insert(instruction.arguments.begin(), instruction.arguments.end());
      for (const ChainLink& link : instruction.links) {
        if (link.reads_registers()) read.insert({link.a, link.b});
      }
    }
    for (TileInstruction& instruction : program_.chained) {
      std::erase_if(instruction.links, [&](const ChainLink& link) {
        return link.kind == Link::put && !read.contains(link.a);
      });
    }
  }

  /// The longer a loop takes, the more of the wait for memory it hides.
  void assign_prefetches() {
    std::vector<int*> slots;
    std::vector<TileInstruction*> chains;
    for (TileInstruction& instruction : program_.chained) {
      if (instruction.kind == Kind::chain) chains.push_back(&instruction);
      if (instruction.kind != Kind::apply || instruction.width != TileInstruction::Width::full ||
          !is_transcendental(instruction.op)) {
        continue;
      }
      for (int& slot : instruction.prefetched) slots.push_back(&slot);
    }
    std::size_t turn = 0;
    for (int array = 0; array < std::ssize(program_.arrays); ++array) {
      if (!program_.arrays[array].is_dense) continue;
      if (turn < slots.size()) {
        *slots[turn] = array;
      } else if (!chains.empty()) {
        chains[turn % chains.size()]->links.push_back({Link::prefetch, array});
      }
      ++turn;
    }
  }

  TileProgram& program_;
  int strip_ = -1;  ///< The register whose values the strip holds.
};

}  // namespace

void TileProgram::find_chains() { const Chaining chaining(*this); }

}  // namespace trainer
