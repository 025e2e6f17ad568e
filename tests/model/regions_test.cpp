// Mask R-CNN's operations against torchvision's, as tests/reference/mask_rcnn recorded them.

#include "graph/operations/neural/regions.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <set>

#include "check/case_runner.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/selection.h"
#include "support/run_test.h"
#include "tasks/detection/mask_rcnn/proposals.h"
#include "tasks/detection/mask_rcnn/sampling.h"

namespace trainer::testing {
namespace {

using Role = CaseInput::Role;

class Regions : public ::testing::Test, public Workspace {
 public:
  Tensor recorded(const std::string& name) const {
    return read_hdf5(source_file("tests/reference/mask_rcnn/torchvision.h5"), name);
  }
  double error(const std::vector<float>& actual, const std::string& name) const {
    return relative_error(actual, recorded(name).values);
  }

  /// With the gradient for the first input, if its role asks for one.
  CaseRunner::Results compute(const std::vector<Tensor>& inputs,
                              const std::function<Values(const Values&)>& formula,
                              Role first = Role::fixed) const {
    Case problem{.build = [&](Graph& graph, const TensorIds& in, DataType) {
      Values values;
      values.reserve(in.size());
      for (const TensorId id : in) values.emplace_back(graph, id);
      TensorIds results;
      for (const Value& result : formula(values)) results.push_back(result.id());
      return results;
    }};
    for (const Tensor& input : inputs) {
      problem.inputs.push_back(
          {std::exchange(first, Role::fixed), {input.shape}, [&](int) { return input.values; }});
    }
    CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::guarded);
    return runner.run(runner.inputs(0));
  }

  const std::unique_ptr<Device> cpu = open_cpu_device({});
};

TEST_F(Regions, RoiAlignAndItsGradientAreTorchvisions) {
  const auto pool = [](const Values& in) {
    const Value y =
        in[0].beside(roi_align(in[0].graph(), {{in[0].id(), 0.25F}}, in[1].id(), {}, 3));
    const Value total = (y * in[2]).reduced(Reduction::sum, {0, 1, 2, 3});
    return Values{total, y};
  };
  const auto results =
      compute({recorded("x"), recorded("regions"), recorded("cotangent")}, pool, Role::weight);
  EXPECT_LE(error(results.outputs[1], "pooled"), 1e-5);
  std::vector<float> dx = results.gradients[0];
  for (float& value : dx) value /= spread_values(1, 5)[0];  // The runner's cotangent.
  EXPECT_LE(error(dx, "dx"), 1e-5);
}

TEST_F(Regions, SuppressionOverlapsAndCodingAreTorchvisions) {
  const Arrays results =
      compute({recorded("boxes"), recorded("references"), recorded("changes"), recorded("regions")},
              [](const Values& in) {
                using mask_rcnn::kRegionCoding;
                return Values{mask_rcnn::survivors(in[0], 0.4F), mask_rcnn::overlaps(in[0], in[3]),
                              kRegionCoding.encode(in[0], in[1]),
                              kRegionCoding.decode(in[2], in[1])};
              })
          .outputs;
  EXPECT_EQ(results[0], recorded("kept").values);
  EXPECT_LE(error(results[1], "overlaps"), 1e-6);
  EXPECT_LE(error(results[2], "encoded"), 1e-6);
  EXPECT_LE(error(results[3], "decoded"), 1e-6);
}

TEST_F(Regions, TopKIsTheStartOfAStableSort) {
  std::mt19937 random(1);
  for (unsigned trial = 0; trial < 200; ++trial) {
    const auto count = static_cast<std::int64_t>(1 + random() % (trial < 50 ? 9 : 700));
    const auto k = static_cast<std::int64_t>(1 + random() % count);
    const Tensor x = random_labels({2, count, 1}, trial % 2 == 0 ? 4 : 1000, trial);
    std::vector<float> expected;
    for (const float* list : {x.values.data(), x.values.data() + count}) {
      std::vector<int> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater{}, [&](int place) { return list[place]; });
      expected.insert(expected.end(), order.begin(), order.begin() + k);
    }
    ASSERT_EQ(compute({x}, [&](const Values& in) { return Values{in[0].largest(k)}; }).outputs[0],
              expected)
        << k << " of " << count;
  }
}

TEST_F(Regions, ADrawTakesEachRowOnceAndFillsUpWithNegatives) {
  std::mt19937 random(2);
  for (unsigned trial = 0; trial < 100; ++trial) {
    const auto rows = static_cast<std::int64_t>(1 + random() % 60);
    const auto count = static_cast<std::int64_t>(4 + random() % 40);
    // Kind 0 is positive, 1 is negative, and the others are neither.
    const Tensor kinds = random_labels({1, rows, 1}, 2 + static_cast<int>(trial % 7), trial);
    const Arrays drawn =
        compute({kinds, random_tensor({1, rows, 1}, trial)}, [&](const Values& in) {
          const auto draw = mask_rcnn::draw(in[0] < 1, (in[0] > 0) * (in[0] < 2), in[1], count, 4);
          return Values{draw.places, draw.is_positive, draw.is_valid};
        }).outputs;
    const auto positives = std::min(std::ranges::count(kinds.values, 0), count / 4);
    const auto valid = std::min(positives + std::ranges::count(kinds.values, 1), count);
    std::set<float> places;
    for (std::int64_t row = 0; row < std::ssize(drawn[0]); ++row) {
      ASSERT_EQ(drawn[1][row], row < positives ? 1 : 0);
      ASSERT_EQ(drawn[2][row], row < valid ? 1 : 0);
      if (row >= valid) continue;
      ASSERT_EQ(kinds.values.at(static_cast<std::size_t>(drawn[0][row])), row < positives ? 0 : 1);
      places.insert(drawn[0][row]);
    }
    ASSERT_EQ(std::ssize(places), valid);
  }
}

}  // namespace
}  // namespace trainer::testing
