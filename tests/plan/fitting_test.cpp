#include "plan/fitting.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <span>

#include "base/host_memory.h"
#include "check/cases.h"
#include "device/cpu/cpu_device.h"
#include "device/machine.h"
#include "device/program.h"
#include "graph/backward.h"
#include "graph/operations/activation.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/matmul.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/shape.h"
#include "kernels/step.h"
#include "plan/batch_split.h"
#include "support/workspace.h"

namespace trainer {
namespace {

constexpr std::int64_t kRows = 256;
constexpr std::int64_t kWidth = 16;

/// A deep network with skips, views, dropout and batch norm, and its backward pass.
Graph random_step(unsigned seed) {
  std::mt19937 random(seed);
  Graph graph;
  const TensorId step = graph.source(spec_of<kernels::StepInput>(), {{Region::optimizer, 0}});
  TensorIds made{graph.source({{kRows, kWidth}}, {{Region::input, 0}})};
  const TensorIds weights{graph.source({{kWidth, kWidth}}, {{Region::weights, 0}}),
                          graph.source({{2 * kWidth, kWidth}}, {{Region::weights, 1024}}),
                          graph.source({{kWidth}}, {{Region::weights, 3072}})};
  for (std::uint32_t layer = 0; layer < 10 + seed % 30; ++layer) {
    const TensorId other = made[made.size() - 1 - random() % std::min<std::size_t>(made.size(), 6)];
    TensorId x = made.back();
    switch (random() % 5) {
      case 0: x = add(graph, x, other, 0.5F, 0.5F); break;
      case 1: x = matmul(graph, concatenate(graph, {x, other}, 1), weights[1]); break;
      case 2: x = dropout(graph, x, step, 0.25F, layer); break;
      case 3:
        x = normalize_by_batch(graph, x, {weights[2], weights[2], 1e-3F}, {kRows, kRows}).y;
        break;
      default: x = matmul(graph, x, weights[0]);
    }
    const TensorId flat = activate(graph, reshape(graph, x, {kRows * kWidth}), ScalarOp::tanh);
    made.push_back(reshape(graph, flat, {kRows, kWidth}));
  }
  differentiate(graph, {{made.back(), made[0]}}, weights, [&](std::size_t w, TensorId gradient) {
    store(graph, gradient, {Region::gradients, graph.location(weights[w])->offset});
  });
  return fuse(std::move(graph), {.applies_epilogue = FusionTarget::unfused().applies_epilogue});
}

/// Whatever it did not write itself is NaN.
std::vector<float> gradients_of(const Graph& graph, Device& device) {
  Program program(graph, device);
  PerRegion<std::vector<float>> regions;
  PerRegion<std::byte*> memory;
  for (std::size_t r = 0; r < kRegionCount; ++r) {
    const auto region = static_cast<Region>(r);
    const auto count = static_cast<std::int64_t>(program.plan().bytes[region] / sizeof(float));
    const bool is_given = region == Region::input || region == Region::weights;
    regions[region] = is_given ? spread_values(count, 0) : std::vector<float>(count, NAN);
    memory[region] = reinterpret_cast<std::byte*>(regions[region].data());
  }
  for (float& weight : regions[Region::weights]) weight /= 4;
  std::ranges::fill(regions[Region::optimizer], 0);
  program.run(memory, {});
  regions[Region::gradients].resize(3072 / sizeof(float) + kWidth);
  return regions[Region::gradients];
}

/// Replays the program on a map of who wrote each block last.
bool reads_only_intact_tensors(const Graph& graph, const Machine& machine) {
  const std::vector<std::size_t> workspaces = workspaces_of(graph, machine);
  const MemoryPlan plan = plan_memory(graph, workspaces);
  std::vector<int> writer(plan.bytes[Region::arena] / kAlignment, -1);
  std::vector<int> value(graph.tensor_count());
  std::iota(value.begin(), value.end(), 0);
  const auto blocks = [&](Location place, std::size_t bytes) {
    return place.region != Region::arena
               ? std::span<int>{}
               : std::span(writer).subspan(place.offset / kAlignment, aligned(bytes) / kAlignment);
  };
  const auto of = [&](TensorId t) { return blocks(plan.tensors[t.index], graph.spec(t).bytes()); };
  for (std::size_t n = 0; n < graph.nodes().size(); ++n) {
    const Node& node = graph.nodes()[n];
    std::ranges::fill(blocks(plan.workspaces[n], workspaces[n]), -1);
    for (const TensorId input : node.inputs) {
      if (std::ranges::count(of(input), value[input.index]) != std::ssize(of(input))) return false;
    }
    for (const TensorId output : node.outputs) {
      if (node.operation.traits().is_view) value[output.index] = value[node.inputs[0].index];
      std::ranges::fill(of(output), value[output.index]);
    }
  }
  return true;
}

TEST(Fitting, AnyLimitHoldsAndLeavesTheGradientsTheirBits) {
  const auto cpu = open_cpu_device({});
  std::mt19937 random(1);
  int recomputing = 0;
  int offloading = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    Machine machine = machine_of(*cpu, 1);
    machine.is_gpu = seed % 2 == 0;  // So that it may offload.
    const Savings savings{Use::never, seed % 4 == 0 ? Use::never : Use::if_needed};
    const Graph graph = random_step(seed);
    const std::size_t most = fit(graph, SIZE_MAX, savings, machine)->bytes[Region::arena];
    const std::size_t least = fit_or_shrink(graph, 0, savings, machine).bytes[Region::arena];
    ASSERT_LT(least, most) << seed;
    ASSERT_FALSE(fit(graph, least - 1, savings, machine)) << seed;
    for (const std::size_t limit : {least, least + random() % (most - least)}) {
      const std::optional<Fitted> fitted = fit(graph, limit, savings, machine);
      ASSERT_TRUE(fitted) << seed;
      ASSERT_LE(Program(fitted->graph, *cpu).plan().bytes[Region::arena], limit) << seed;
      ASSERT_TRUE(reads_only_intact_tensors(fitted->graph, machine)) << seed;
      ASSERT_EQ(gradients_of(fitted->graph, *cpu), gradients_of(graph, *cpu)) << seed;
      recomputing += fitted->recomputed_bytes > 0 ? 1 : 0;
      offloading += fitted->bytes[Region::host] > 0 ? 1 : 0;
    }
  }
  EXPECT_GE(recomputing, 30);
  EXPECT_GE(offloading, 20);
}

TEST(Fitting, BatchStatisticsAreNeverTakenTwice) {
  const auto moments_in = [](const Graph& graph) {
    return std::ranges::count_if(
        graph.nodes(), [](const Node& node) { return node.operation.traits().couples_samples; });
  };
  const Graph graph = random_step(29);
  const Fitted fitted =
      fit_or_shrink(graph, 0, {Use::never, Use::always, Use::never}, absent_gpu());
  ASSERT_GT(fitted.graph.nodes().size(), graph.nodes().size());
  ASSERT_GT(moments_in(graph), 0);
  EXPECT_EQ(moments_in(fitted.graph), moments_in(graph));
}

TEST(BatchSplit, FollowSpeedWithinCapacityAndNoMoveWouldHelp) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 500; ++trial) {
    const auto total = static_cast<std::int64_t>(1 + random() % 100);
    std::vector<double> speeds(1 + random() % 5);
    BatchSplit capacities;
    for (double& speed : speeds) {
      speed = static_cast<double>(1 + random() % 6) / 3;
      capacities.push_back(static_cast<std::int64_t>(random() % 80));
    }
    const std::optional<BatchSplit> local_batches = split_by_speed(total, speeds, capacities);
    ASSERT_EQ(local_batches.has_value(),
              std::reduce(capacities.begin(), capacities.end()) >= total);
    if (!local_batches) continue;
    const auto time = [&](int r, int more) {
      return static_cast<double>((*local_batches)[r] + more) / speeds[r];
    };
    const auto shorter = static_cast<std::int64_t>(random() % (total + 1));
    std::int64_t next = 0;
    for (int a = 0; a < std::ssize(speeds); ++a) {
      ASSERT_LE((*local_batches)[a], capacities[a]);
      for (int b = 0; b < std::ssize(speeds); ++b) {
        ASSERT_TRUE((*local_batches)[b] == capacities[b] || time(a, 0) <= time(b, 1) + 1e-9);
      }
      ASSERT_EQ(local_range(total, a, *local_batches).count, (*local_batches)[a]);
      const Range part = local_range(shorter, a, *local_batches);
      ASSERT_EQ(part.first, next);
      ASSERT_LE(part.count, (*local_batches)[a]);
      next += part.count;
    }
    ASSERT_EQ(next, shorter);
  }
}

TEST(HostMemory, IsTheLeastThatTheHostAndTheControlGroupsLeave) {
  const testing::Workspace root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories(root.path(name).parent_path());
    root.write(name, text);
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(free_host_bytes(root.folder()), 8'192'000U);

  write("proc/self/cgroup", "0::/job/task\n");
  write("sys/fs/cgroup/job/task/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000000\n");
  write("sys/fs/cgroup/job/memory.current", "4000000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 2000000\nactive_file 500000\n");
  EXPECT_EQ(free_host_bytes(root.folder()), 3'500'000U);

  write("proc/self/cgroup", "5:cpu:/other\n4:memory:/slurm\n");
  write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "2000000\n");
  write("sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "300000\n");
  EXPECT_EQ(free_host_bytes(root.folder()), 1'700'000U);
}

}  // namespace
}  // namespace trainer
