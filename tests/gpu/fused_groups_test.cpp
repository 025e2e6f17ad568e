// Generated kernels against a plain loop over each group's definition.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "gpu/gpu_under_test.h"
#include "graph/operands.h"
#include "support/sample_groups.h"

namespace trainer::testing {
namespace {

using FloatArrays = std::vector<std::vector<float>>;

class GroupDefinition {
 public:
  explicit GroupDefinition(const FusedGroup& group) : group_(group) {}

  std::size_t count(FusedGroup::AxisSet axes) const {
    return index(axes, element_count(group_.domain) - 1) + 1;
  }

  FloatArrays results(const FloatArrays& inputs) const {
    FloatArrays values;
    for (const FusedGroup::Step& step : group_.steps) {
      values.push_back(compute(step, inputs, values));
    }
    FloatArrays outputs;
    for (const FusedGroup::Output& output : group_.outputs) {
      outputs.push_back(collect(values[output.step], output.axes, output.reduction));
    }
    return outputs;
  }

 private:
  using Kind = FusedGroup::Step::Kind;

  std::size_t index(FusedGroup::AxisSet axes, std::int64_t position) const {
    const std::int64_t* sizes = group_.domain.data();
    std::int64_t place = 0, stride = 1;
    for (std::size_t axis = group_.domain.size(); axis-- > 0; position /= sizes[axis]) {
      if ((axes >> axis & 1U) == 0) continue;
      place += position % sizes[axis] * stride;
      stride *= sizes[axis];
    }
    return place;
  }

  std::vector<float> collect(const std::vector<float>& values, FusedGroup::AxisSet axes,
                             std::optional<Reduction> reduction) const {
    const bool is_sum = reduction == Reduction::sum;
    std::vector<double> totals(count(axes), is_sum ? 0 : -INFINITY);
    for (std::int64_t p = 0; p < std::ssize(values); ++p) {
      double& total = totals[index(axes, p)];
      total = is_sum ? total + values[p] : std::max<double>(total, values[p]);
    }
    return {totals.begin(), totals.end()};
  }

  /// At every position.
  std::vector<float> compute(const FusedGroup::Step& step, const FloatArrays& inputs,
                             const FloatArrays& earlier) const {
    std::vector<float> values(element_count(group_.domain), step.value);
    const auto spread = [&](const std::vector<float>& array, FusedGroup::AxisSet axes) {
      for (std::int64_t p = 0; p < std::ssize(values); ++p) values[p] = array[index(axes, p)];
    };
    if (step.kind == Kind::load) spread(inputs[step.input], group_.inputs[step.input].axes);
    if (step.kind == Kind::reduce_row) {
      spread(collect(earlier[step.arguments[0]], step.axes, step.reduction), step.axes);
    }
    if (step.kind != Kind::apply) return values;
    const auto argument = [&](int a) { return earlier[std::max(step.arguments[a], 0)].data(); };
    const float *a = argument(0), *b = argument(1), *c = argument(2);
    for (float& value : values) value = kernels::evaluate(step.op, *a++, *b++, *c++);
    return values;
  }

  const FusedGroup& group_;
};

class GpuGroups : public ::testing::Test {
 public:
  void SetUp() override {
    if (gpus_under_test().empty()) GTEST_SKIP() << "There is no GPU.";
    platform_ = load_gpus_under_test();
    gpu_ = platform_->open(0, {});
  }

  enum class Layout {
    apart,      ///< Each array fills an allocation, so that the simulator sees any overrun.
    in_place,   ///< The first output overwrites the first input.
    unaligned,  ///< Each array begins one element into its allocation.
  };

  void expect_as_defined(const std::vector<SampleGroup>& samples,
                         const std::vector<Layout>& layouts) {
    for (const SampleGroup& sample : samples) gpu_->prepare(sample.group)->compile();
    for (const auto& [name, group] : samples) {
      const GroupDefinition definition(group);
      FloatArrays inputs;
      for (const FusedGroup::Input& input : group.inputs) {
        std::minstd_rand random(inputs.size() + 1);
        for (float& value : inputs.emplace_back(definition.count(input.axes))) {
          value = static_cast<float>(random() % 256);
          if (input.type != DataType::u8) value = value / 64 - 2;
        }
      }
      const FloatArrays expected = definition.results(inputs);
      // A second launch finds the counters as the first has left them.
      for (const Layout layout : layouts) {
        const FloatArrays actual = run(group, inputs, layout);
        for (std::size_t o = 0; o < actual.size(); ++o) {
          const DataType type = group.outputs[o].type;
          EXPECT_LE(largest_error(actual[o], expected[o]),
                    type == DataType::f32 ? 1e-5 : (type == DataType::f16 ? 5e-4 : 4e-3))
              << name << ", output " << o << ", layout " << static_cast<int>(layout);
        }
      }
    }
  }

 private:
  /// Of any one value, as a fraction of its own size and the usual one.
  static double largest_error(const std::vector<float>& actual,
                              const std::vector<float>& expected) {
    double usual = 1e-30, largest = 0;
    for (const float value : expected) {
      usual += std::abs(value) / static_cast<double>(expected.size());
    }
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double error = std::abs(actual[i] - expected[i]) / (std::abs(expected[i]) + usual);
      largest = std::isnan(error) ? INFINITY : std::max(largest, error);
    }
    return largest;
  }

  FloatArrays run(const FusedGroup& group, const FloatArrays& inputs, Layout layout) {
    std::vector<Buffer> buffers;
    const auto allocate = [&](DataType type, std::size_t count) {
      const std::size_t skipped = layout == Layout::unaligned ? size_of(type) : 0;
      std::byte* start =
          buffers.emplace_back(gpu_->allocate(skipped + count * size_of(type))).get();
      return Operand{{start + skipped, type}, {1, static_cast<int>(count)}};
    };
    std::vector<Operand> in, out;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Operand operand = in.emplace_back(allocate(group.inputs[i].type, inputs[i].size()));
      std::vector<std::byte> bytes(inputs[i].size() * size_of(operand.values.type));
      const kernels::Values host{bytes.data(), operand.values.type};
      for (int e = 0; e < operand.count(); ++e) host.set(e, inputs[i][e]);
      gpu_->copy(operand.values.data, bytes.data(), bytes.size(), Stream::compute);
    }
    for (const FusedGroup::Output& output : group.outputs) {
      out.push_back(allocate(output.type, GroupDefinition(group).count(output.axes)));
    }
    if (layout == Layout::in_place && out[0].values.type == in[0].values.type) out[0] = in[0];
    const std::shared_ptr<Routine> routine = gpu_->prepare(group);
    routine->run({in, out, {}},
                 buffers.emplace_back(gpu_->allocate(routine->workspace_bytes())).get());

    FloatArrays results;
    for (const Operand& operand : out) {
      std::vector<std::byte> bytes(operand.count() * size_of(operand.values.type));
      // A copy to pageable memory has ended when it returns.
      gpu_->copy(bytes.data(), operand.values.data, bytes.size(), Stream::compute);
      const kernels::Values host{bytes.data(), operand.values.type};
      std::vector<float>& values = results.emplace_back(operand.count());
      for (int e = 0; e < operand.count(); ++e) values[e] = host.get(e);
    }
    return results;
  }

  std::unique_ptr<GpuPlatform> platform_;
  std::unique_ptr<Device> gpu_;
};

TEST_F(GpuGroups, FollowTheirDefinitionInFp32) {
  expect_as_defined(small_sample_groups(DataType::f32), {Layout::apart, Layout::in_place});
}
TEST_F(GpuGroups, FollowTheirDefinitionInBf16) {
  expect_as_defined(small_sample_groups(DataType::bf16), {Layout::apart, Layout::in_place});
}
TEST_F(GpuGroups, FollowTheirDefinitionInFp16AndUnaligned) {
  std::vector<SampleGroup> samples;
  const std::vector<SampleGroup> all = small_sample_groups(DataType::f16);
  for (std::size_t s = 1; s < all.size(); s += 4) samples.push_back(all[s]);
  expect_as_defined(samples, {Layout::apart, Layout::unaligned});
}
TEST_F(GpuGroups, FollowTheirDefinitionWhereThreadsHaveSeveralTurns) {
  expect_as_defined(large_sample_groups(DataType::f32), {Layout::in_place});
}

}  // namespace
}  // namespace trainer::testing
