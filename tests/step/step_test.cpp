#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "device/program.h"
#include "formats/yaml.h"
#include "step/compiler.h"

namespace trainer {
namespace {

StepSpec ordinary_step(const std::string& layers, const std::string& loss) {
  const Model model(parse_yaml(layers, "model"));
  return {
      model, {ParameterGroup::all_of(model)}, {{{model, Config::scalar(loss), nullptr, nullptr}}}};
}

class TrainingStep : public ::testing::Test {
 public:
  Graph build(const LocalBatch& local_batch) const {
    Graph graph = StepCompiler{spec}.training(
        {{{{8, 8, 2}}}, {Field{}}, {std::nullopt}, {std::nullopt}}, local_batch);
    graph.prune();
    return graph;
  }

  /// With the size of each one's first input, where it talks to other ranks.
  Names listing(const LocalBatch& local_batch, bool collectives_only) const {
    const Graph graph = build(local_batch);
    Names names;
    for (const Node& node : graph.nodes()) {
      const std::string name(node.operation.traits().name);
      if (node.operation.as<AllReduce>() || node.operation.as<StartBucket>()) {
        names.push_back(collectives_only ? name + to_string(graph.shape(node.inputs[0])) : name);
      } else if (!collectives_only) {
        names.push_back(name);
      }
    }
    return names;
  }

  const StepSpec spec = ordinary_step(R"(
- Input: {shape: [8, 8, 2]}
- Conv2D: {filters: 16, kernel_size: 3, padding: same}
- BatchNormalization
- Flatten
- Dense: {units: 1024}
- Dense: {units: 1024}
- Dense: {units: 3, activation: softmax}
)",
                                      "sparse_categorical_crossentropy");
};

TEST_F(TrainingStep, StartsBucketsWhileBackwardStillRuns) {
  const Names names = listing({4, 8, true}, false);
  const auto first_bucket = std::ranges::find(names, "start_bucket");
  EXPECT_EQ(std::ranges::count(names, "start_bucket"), 3);
  EXPECT_THAT(Names(first_bucket, names.end()), ::testing::IsSupersetOf({"matmul", "convolution"}));
  EXPECT_LT(std::ranges::find(names, "finish_buckets"), std::ranges::find(names, "finite_check"));
}

TEST_F(TrainingStep, HasTheSameCollectivesForAnyLocalBatchAndNoneAlone) {
  EXPECT_EQ(listing({0, 3, true}, true), listing({3, 3, true}, true));
  EXPECT_EQ(listing({0, 3, true}, true).size(), 5U);
  EXPECT_THAT(listing({3, 3, false}, true), ::testing::IsEmpty());
}

TEST_F(TrainingStep, ComputesNeitherTheInputsGradientNorAnUnusedSoftmax) {
  const Names names = listing({4, 4, false}, false);
  EXPECT_EQ(std::ranges::count(names, "convolution"), 2);
  EXPECT_EQ(std::ranges::count(names, "softmax"), 0);
}

TEST(AllReduceSchedule, BranchesShareAllReducesAndAWeightGradientRunsBesideEach) {
  const StepSpec spec = ordinary_step(R"(
- Input: {shape: [8, 8, 2], name: in}
- Conv2D: {filters: 4, kernel_size: 1}
- BatchNormalization
- Conv2D: {filters: 4, kernel_size: 1}
- BatchNormalization: {name: main}
- Conv2D: {filters: 4, kernel_size: 1, inputs: in}
- BatchNormalization: {name: shortcut}
- Add: {inputs: [main, shortcut]}
- GlobalAveragePooling2D
- Dense: {units: 3, activation: softmax}
)",
                                      "sparse_categorical_crossentropy");
  const Graph graph = StepCompiler{spec}.training(
      {{{{8, 8, 2}}}, {Field{}}, {std::nullopt}, {std::nullopt}}, {4, 8, true});
  std::vector<std::size_t> sizes;
  int hidden = 0;
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (!node->operation.is<AllReduce>()) continue;
    sizes.push_back(node->inputs.size());
    const auto reader = std::find_if(node, graph.nodes().end(), [&](const Node& later) {
      return std::ranges::any_of(later.inputs,
                                 [&](TensorId x) { return graph.owner(x) == node->outputs[0]; });
    });
    hidden += std::any_of(node, reader,
                          [](const Node& between) { return calls_library(between.operation); })
                  ? 1
                  : 0;
  }
  EXPECT_THAT(sizes, ::testing::ElementsAre(2, 1, 2, 1));
  EXPECT_EQ(hidden, 2);
}

TEST(MemoryMap, ShardsTileTheGradients) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 30; ++trial) {
    std::string layers = "- Input: {shape: [3]}\n- Dense: {units: 2}\n";
    for (auto count = random() % 12; count > 0; --count) {
      layers += fmt::format("- Dense: {{units: {}, trainable: {}}}\n- BatchNormalization\n",
                            1 + (random() >> (20 + random() % 10)), random() % 3 > 0);
    }
    const StepSpec spec = ordinary_step(layers, "mse");
    const int ranks = 1 + trial % 5;
    const MemoryMap::Group group = MemoryMap(spec, {0, ranks}).groups[0];
    ASSERT_TRUE(std::ranges::is_sorted(group.variables, std::greater{}));
    std::size_t next = 0;
    for (std::size_t p = 0; p < group.parts.size(); ++p) {
      ASSERT_EQ(group.parts[p].whole.offset, next);
      for (int rank = 0; rank < (group.parts[p].is_replicated() ? 1 : ranks); ++rank) {
        const MemoryMap::Slice own = MemoryMap(spec, {rank, ranks}).groups[0].parts[p].own;
        ASSERT_EQ(own.offset, next);
        ASSERT_EQ(own.bytes % kAlignment, 0U);
        next += own.bytes;
      }
    }
    ASSERT_EQ(next, group.bytes);
  }
}

}  // namespace
}  // namespace trainer
