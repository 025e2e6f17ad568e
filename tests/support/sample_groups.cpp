#include "support/sample_groups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace trainer::testing {
namespace {

using kernels::ScalarOp;

/// Its domain is (samples, rows, columns).
class GroupMaker {
 public:
  static constexpr FusedGroup::AxisSet kSamples = 1, kRows = 2, kColumns = 4, kAll = 7;

  GroupMaker(const char* name, const Shape& domain, DataType type)
      : name_(fmt::format("{} {}", name, domain)), type_(type) {
    group_.domain = domain;
  }

  int load(FusedGroup::AxisSet axes = kAll) {
    return load(axes, axes == kAll ? type_ : DataType::f32);
  }
  int load(FusedGroup::AxisSet axes, DataType type) {
    group_.inputs.push_back({type, axes});
    return add(
        {.kind = Kind::load, .input = static_cast<int>(group_.inputs.size()) - 1, .axes = axes});
  }
  int constant(float value) { return add({.kind = Kind::constant, .value = value}); }
  int apply(ScalarOp op, int a, int b = -1, int c = -1) {
    FusedGroup::Step step{.kind = Kind::apply, .op = op, .arguments = {a, b, c}};
    for (const int argument : step.arguments) {
      step.axes |= argument < 0 ? 0 : group_.steps[argument].axes;
    }
    return add(step);
  }
  int along_rows(Reduction reduction, int a) {
    return add({.kind = Kind::reduce_row,
                .reduction = reduction,
                .arguments = {a, -1, -1},
                .axes = kSamples | kRows});
  }

  void store(int step, FusedGroup::AxisSet axes = kAll) {
    group_.outputs.push_back({step, axes == kAll ? type_ : DataType::f32, axes});
  }
  void store_down_columns(Reduction reduction, int step) {
    group_.reduced_axis_count = 1;
    group_.outputs.push_back({step, DataType::f32, kSamples | kColumns, reduction});
  }

  SampleGroup finish() const { return {name_, group_}; }

 private:
  using Kind = FusedGroup::Step::Kind;

  int add(const FusedGroup::Step& step) {
    group_.steps.push_back(step);
    return static_cast<int>(group_.steps.size()) - 1;
  }

  std::string name_;
  DataType type_;
  FusedGroup group_;
};

/// Reads arrays that are repeated in every way.
SampleGroup gate_group(const Shape& domain, DataType type) {
  GroupMaker g("gate", domain, type);
  const int x = g.load();
  const int gate = g.apply(ScalarOp::sigmoid, g.load(GroupMaker::kSamples | GroupMaker::kColumns));
  const int shifted = g.apply(ScalarOp::multiply_add, x, gate, g.load(GroupMaker::kColumns));
  const int scale = g.load(GroupMaker::kSamples | GroupMaker::kRows);
  g.store(g.apply(ScalarOp::multiply_add, shifted, scale, g.load(0)));
  return g.finish();
}

SampleGroup pixels_group(const Shape& domain, DataType type) {
  GroupMaker g("pixels", domain, type);
  const int pixels = g.load(GroupMaker::kAll, DataType::u8);
  g.store(g.apply(ScalarOp::multiply, pixels, g.constant(1.0F / 256)));
  return g.finish();
}

SampleGroup softmax_group(const Shape& domain, DataType type) {
  GroupMaker g("softmax", domain, type);
  const int x = g.load();
  const int logits = g.apply(ScalarOp::add, x, g.load(GroupMaker::kColumns));
  const int peak = g.along_rows(Reduction::maximum, logits);
  const int weight = g.apply(ScalarOp::exp, g.apply(ScalarOp::subtract, logits, peak));
  const int total = g.along_rows(Reduction::sum, weight);
  g.store(g.apply(ScalarOp::divide, weight, total));
  g.store(g.apply(ScalarOp::add, peak, total), GroupMaker::kSamples | GroupMaker::kRows);
  return g.finish();
}

SampleGroup sums_group(const Shape& domain, DataType type) {
  GroupMaker g("sums", domain, type);
  const int x = g.load();
  const int centred = g.apply(ScalarOp::subtract, x, g.load(GroupMaker::kColumns));
  g.store(centred);
  g.store_down_columns(Reduction::sum, g.apply(ScalarOp::multiply, centred, g.load()));
  g.store_down_columns(Reduction::maximum, g.apply(ScalarOp::subtract, x, g.constant(3)));
  return g.finish();
}

}  // namespace

std::vector<SampleGroup> small_sample_groups(DataType type) {
  std::vector<SampleGroup> groups;
  const auto add = [&](auto make, const std::vector<Shape>& domains) {
    for (const Shape& domain : domains) groups.push_back(make(domain, type));
  };
  add(gate_group,
      {{1, 1, 1}, {1, 1, 1001}, {1, 333, 1}, {1, 101, 3}, {3, 16, 2}, {3, 17, 5}, {2, 20, 24}});
  add(pixels_group, {{1, 1, 77}, {2, 64, 3}});
  add(softmax_group, {{1, 37, 1},
                      {2, 50, 2},
                      {1, 101, 3},
                      {1, 30, 7},
                      {3, 11, 8},
                      {1, 9, 40},
                      {1, 3, 130},
                      {1, 5, 768},
                      {1, 2, 4095}});
  add(sums_group, {{1, 1, 5},
                   {1, 50001, 1},
                   {2, 11112, 3},
                   {3, 7, 3},
                   {40, 6, 16},
                   {2, 530, 200},
                   {1, 70, 301},
                   {1, 2100, 10}});
  return groups;
}

std::vector<SampleGroup> large_sample_groups(DataType type) {
  const std::int64_t lanes = 16 / static_cast<std::int64_t>(size_of(type));
  return {gate_group({1, 87383 * lanes + 1, 3}, type), gate_group({2, 5471, 24 * lanes}, type)};
}

FusedGroup every_operation_group() {
  GroupMaker g("every operation", {1, 1, 8}, DataType::f32);
  const int x = g.load(), y = g.load();
  int last = g.load();
  for (std::size_t op = 0; op < std::size(kernels::kScalarOps); ++op) {
    const int arity = kernels::kScalarOps[op].arity;
    last = g.apply(static_cast<ScalarOp>(op), last, arity > 1 ? x : -1, arity > 2 ? y : -1);
  }
  g.store(g.apply(ScalarOp::clip, last, g.constant(-INFINITY), g.constant(NAN)));
  g.store(last);
  return g.finish().group;
}

}  // namespace trainer::testing
