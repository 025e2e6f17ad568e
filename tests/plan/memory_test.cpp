#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "check/case_inputs.h"
#include "check/comparisons.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/shape.h"
#include "plan/arena.h"
#include "plan/batch_split.h"
#include "plan/memory_plan.h"

namespace trainer {
namespace {

TEST(Arena, LiveBlocksNeverOverlapAndLittleIsWasted) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Block> blocks(random() % 40);
    std::vector<std::size_t> live(60);
    for (Block& block : blocks) {
      block = {random() % 5 == 0 ? 0 : random() % 100000, random() % 40};
      block.last = block.first + random() % 20;
      for (std::size_t n = block.first; n <= block.last; ++n) live[n] += aligned(block.bytes);
    }
    const Arena arena = pack(blocks);
    ASSERT_LE(arena.bytes, std::ranges::max(live) * 3 / 2);
    for (std::size_t a = 0; a < blocks.size(); ++a) {
      ASSERT_EQ(arena.offsets[a] % kAlignment, 0U);
      ASSERT_LE(arena.offsets[a] + blocks[a].bytes, arena.bytes);
      for (std::size_t b = 0; b < a; ++b) {
        const bool meet = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
        const bool overlap =
            std::max(arena.offsets[a], arena.offsets[b]) <
            std::min(arena.offsets[a] + blocks[a].bytes, arena.offsets[b] + blocks[b].bytes);
        ASSERT_FALSE(meet && overlap) << "trial " << trial;
      }
    }
  }
}

/// Branches, joins, views and one weight that is used many times.
TensorIds random_network(unsigned seed, Graph& graph, const TensorIds& in) {
  std::mt19937 random(seed);
  TensorIds made{in[0]};
  const auto any = [&] {
    return made[made.size() - 1 - random() % std::min<std::size_t>(made.size(), 4)];
  };
  for (int node = 0; node < 14; ++node) {
    const TensorId a = any();
    const TensorId b = any();
    switch (random() % 6) {
      case 0: made.push_back(add(graph, a, b, 0.5F, 0.5F)); break;
      case 1: made.push_back(add(graph, a, b)); break;
      case 2: made.push_back(activate(graph, a, ScalarOp::tanh)); break;
      case 3: made.push_back(matmul(graph, a, in[1])); break;
      case 4:
        made.push_back(reshape(graph, affine(graph, reshape(graph, a, {4, 3}), 0.5F), {3, 4}));
        break;
      default: made.push_back(matmul(graph, concatenate(graph, {a, b}, 1), in[2]));
    }
  }
  return {add(graph, made.back(), made[0])};
}

TEST(MemoryPlan, RandomGraphsComputeTheSameInSharedMemoryAndHaveRightGradients) {
  const auto cpu = open_cpu_device({});
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Case problem{"random",
                       {activations({3, 4}), weights({4, 4}), weights({8, 4})},
                       [=](Graph& graph, const TensorIds& in, DataType) {
                         return random_network(seed, graph, in);
                       }};
    ASSERT_EQ(parity_error(problem, *cpu, Precision::fp32, *cpu), 0) << "seed " << seed;
    ASSERT_LE(gradient_error(problem, *cpu), kGradientTolerance) << "seed " << seed;
  }
}

TEST(MemoryPlan, AChainOfElementwiseOperationsTakesOneTensor) {
  Graph graph;
  TensorId x = graph.source({{64, 4}}, {{Region::input, 0}});
  for (int i = 0; i < 5; ++i) {
    x = affine(graph, reshape(graph, x, {i % 2 == 0 ? 256 : 1, i % 2 == 0 ? 1 : 256}), 2);
  }
  store(graph, affine(graph, x, 2), {Region::results, 0});
  EXPECT_EQ(plan_memory(graph, {}).bytes[Region::arena], 1024U);
}

TEST(BatchSplit, CoverTheBatchInOrderAndDifferByOneAtMost) {
  for (int ranks = 1; ranks <= 9; ++ranks) {
    for (std::int64_t total = 0; total <= 30; ++total) {
      std::int64_t next = 0;
      for (int rank = 0; rank < ranks; ++rank) {
        const Range local_batch = local_range(total, rank, ranks);
        ASSERT_EQ(local_batch.first, next);
        ASSERT_LE(std::abs(local_batch.count * ranks - total), ranks - 1);
        next += local_batch.count;
      }
      ASSERT_EQ(next, total);
    }
  }
}

}  // namespace
}  // namespace trainer
