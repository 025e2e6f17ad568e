#include "step/steps.h"

#include <gmock/gmock.h>

#include "formats/yaml.h"
#include "job/job_reader.h"

namespace trainer {
namespace {

class TrainingStep : public ::testing::Test {
 public:
  Graph build(const LocalBatch& local_batch) const {
    Graph graph = StepRecipe{job, map, Precision::fp32}.training(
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

  const Job job = read_job(parse_yaml(R"(
model:
  - Input: {shape: [8, 8, 2]}
  - Conv2D: {filters: 16, kernel_size: 3, padding: same}
  - BatchNormalization
  - Flatten
  - Dense: {units: 1024}
  - Dense: {units: 1024}
  - Dense: {units: 3, activation: softmax}
data: unused
loss: sparse_categorical_crossentropy
)",
                                      "job"),
                           command_train);
  const MemoryMap map{job};
};

TEST_F(TrainingStep, StartsBucketsWhileBackwardStillRuns) {
  const Names names = listing({4, 8, true}, false);
  const auto first_bucket = std::ranges::find(names, "start_bucket");
  EXPECT_EQ(std::ranges::count(names, "start_bucket"), 3);
  EXPECT_THAT(Names(first_bucket, names.end()), ::testing::IsSupersetOf({"matmul", "convolution"}));
  EXPECT_LT(std::ranges::find(names, "finish_buckets"), std::ranges::find(names, "gate"));
}

TEST_F(TrainingStep, HasTheSameCollectivesForAnyShareAndNoneAlone) {
  EXPECT_EQ(listing({0, 3, true}, true), listing({3, 3, true}, true));
  EXPECT_EQ(listing({0, 3, true}, true).size(), 5U);
  EXPECT_THAT(listing({3, 3, false}, true), ::testing::IsEmpty());
}

TEST_F(TrainingStep, ComputesNeitherTheInputsGradientNorAnUnusedSoftmax) {
  const Names names = listing({4, 4, false}, false);
  EXPECT_EQ(std::ranges::count(names, "convolution"), 2);
  EXPECT_EQ(std::ranges::count(names, "softmax"), 0);
}

}  // namespace
}  // namespace trainer
