#include "device/cpu/fused/chain.h"

#include "device/cpu/vectorize.h"

namespace trainer {
namespace {

struct Chain {
  template <int N>
  static void run(std::span<const ChainLink> links, const ChainOperands* shared, int count) {
    constexpr int kVectors = kStripPositions / kWidestLanes;
    const ChainOperands operands = *shared;
    int first = 0;
    for (; first + kVectors * N <= count; first += kVectors * N) {
      run_strip<N, kVectors>(links, operands, first);
    }
    for (; first + 2 * N <= count; first += 2 * N) run_strip<N, 2>(links, operands, first);
    if (N == kWidestLanes && first < count) run_strip<N, 1>(links, operands, first);
  }

  template <int N, int kVectors>
  static void run_strip(std::span<const ChainLink> links, ChainOperands operands, int first) {
    using kernels::lanewise;
    using Lanes = kernels::Lanes<N>;
    Lanes strip[kVectors]{};
    const auto each_vector = [&](const auto& step) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) step(strip[v], v * N);
    };
    const auto from = [&](int index) {
      const TileArgument argument = operands.registers[index];
      return const_cast<float*>(argument.values) + (static_cast<unsigned>(first) & argument.mask);
    };
    const auto with = [&](int index, const auto& combine) {
      each_vector(
          [&, a = from(index)](Lanes& x, int i) { x = lanewise(combine, x, Lanes::read(a + i)); });
    };
    const auto with_two = [&](const ChainLink& link, const auto& combine) {
      each_vector([&, a = from(link.a), b = from(link.b)](Lanes& x, int i) {
        x = lanewise(combine, x, Lanes::read(a + i), Lanes::read(b + i));
      });
    };
    const auto array = [&](int index, DataType type) {
      return kernels::Values{
          static_cast<std::byte*>(operands.tile[index].data) + first * size_of(type), type};
    };
    for (const ChainLink& link : links) {
      switch (link.kind) {
        using enum ChainLink::Kind;
        case fetch: with(link.a, [](auto, auto a) { return a; }); break;
        case put: each_vector([to = from(link.a)](Lanes& x, int i) { x.write(to + i); }); break;
        case accumulate:
          each_vector(
              [to = from(link.a)](Lanes& x, int i) { (x + Lanes::read(to + i)).write(to + i); });
          break;
        case load_bf16:
          each_vector([in = array(link.a, DataType::bf16)](Lanes& x, int i) {
            x = in.template load<N>(i);
          });
          break;
        case store_bf16:
          each_vector([to = array(link.a, DataType::bf16)](Lanes& x, int i) { to.store(i, x); });
          break;
        case store_f32:
          each_vector([to = array(link.a, DataType::f32)](Lanes& x, int i) { to.store(i, x); });
          break;
        case prefetch: prefetch_strip(operands.next_tile[link.a], first, kVectors * N); break;
        case add: with(link.a, [](auto x, auto a) { return x + a; }); break;
        case subtract: with(link.a, [](auto x, auto a) { return x - a; }); break;
        case subtract_from: with(link.a, [](auto x, auto a) { return a - x; }); break;
        case multiply: with(link.a, [](auto x, auto a) { return x * a; }); break;
        case multiply_add: with_two(link, [](auto x, auto a, auto b) { return x * a + b; }); break;
        case add_product: with_two(link, [](auto x, auto a, auto b) { return a * b + x; }); break;
        case square: each_vector([](Lanes& x, int) { x = x * x; }); break;
        case relu:
          each_vector([](Lanes& x, int) { x = lanewise([](auto v) { return v < 0 ? 0 : v; }, x); });
          break;
        case mask_by: with(link.a, [](auto x, auto a) { return a > 0 ? x : 0; }); break;
        case mask: with(link.a, [](auto x, auto a) { return x > 0 ? a : 0; }); break;
      }
    }
  }

  static void prefetch_strip(kernels::Values array, int first, int count) {
    const auto lines_of = [&](const auto* values) {
      constexpr int kLine = 64 / sizeof *values;
#pragma GCC unroll 8
      for (int i = 0; i < count; i += kLine) __builtin_prefetch(values + first + i);
    };
    if (array.type == DataType::f32) return lines_of(static_cast<const float*>(array.data));
    lines_of(static_cast<const std::uint16_t*>(array.data));
  }
};

}  // namespace

ChainLoop chain_loop() {
  ChainLoop loop = nullptr;
  choose_vectorized<Chain>(loop);
  return loop;
}

}  // namespace trainer
