// Batched products and einsum against plain loops.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "check/case_inputs.h"
#include "check/case_runner.h"
#include "check/dice.h"
#include "device/cpu/cpu_device.h"
#include "graph/operations/einsum.h"
#include "graph/operations/matmul.h"
#include "graph/operations/rearrange.h"

namespace trainer {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

/// Sums of products, with a letter for each axis.
struct PlainSum {
  std::vector<std::string> inputs;
  std::string output;
  std::vector<Shape> shapes;

  /// Also checks the gradients, which are the same products with one factor left out.
  void expect_from(const std::function<TensorId(Graph&, const TensorIds&)>& build,
                   Device& device) const {
    std::map<char, std::int64_t> sizes;
    std::vector<CaseInput> operands;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      operands.push_back(weights(shapes[i]));
      for (std::size_t a = 0; a < inputs[i].size(); ++a) {
        sizes[inputs[i][a]] = std::max(sizes[inputs[i][a]], shapes[i][a]);
      }
    }
    Shape shape;
    for (const char label : output) shape.push_back(sizes[label]);
    const Case problem = single("sum", operands, [&](Graph& graph, const TensorIds& in) {
      const TensorId y = build(graph, in);
      EXPECT_EQ(graph.shape(y), shape);
      return y;
    });
    CaseRunner runner(problem, device, DataType::f32, CaseRunner::Memory::guarded);
    const Arrays values = runner.inputs(0);
    const CaseRunner::Results found = runner.run(values);
    const CaseRunner::Results plain = loops(sizes, shape, values, runner.cotangent());
    EXPECT_THAT(found.outputs[0], Pointwise(FloatNear(1e-4F), plain.outputs[0]));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_THAT(found.gradients[i], Pointwise(FloatNear(1e-4F), plain.gradients[i])) << i;
    }
  }

  CaseRunner::Results loops(const std::map<char, std::int64_t>& sizes, const Shape& shape,
                            const Arrays& values, const std::vector<float>& cotangent) const {
    CaseRunner::Results results{{std::vector<float>(element_count(shape))}, {}};
    for (const auto& operand : values) results.gradients.emplace_back(operand.size());
    std::int64_t count = 1;
    for (const auto& [label, size] : sizes) count *= size;
    for (std::int64_t step = 0; step < count; ++step) {
      std::map<char, std::int64_t> at;
      std::int64_t rest = step;
      for (const auto& [label, size] : sizes) at[label] = std::exchange(rest, rest / size) % size;
      const auto index = [&](const std::string& labels, const Shape& own) {
        std::int64_t found = 0;
        for (std::size_t a = 0; a < own.size(); ++a) {
          found = found * own[a] + at[labels[a]] % own[a];
        }
        return found;
      };
      const auto product_without = [&](std::size_t skipped) {
        float product = 1;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          if (i != skipped) product *= values[i][index(inputs[i], shapes[i])];
        }
        return product;
      };
      results.outputs[0][index(output, shape)] += product_without(inputs.size());
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        results.gradients[i][index(inputs[i], shapes[i])] +=
            cotangent[index(output, shape)] * product_without(i);
      }
    }
    return results;
  }
};

std::string drawn_labels(CaseDice& dice, std::string from) {
  std::string labels;
  for (std::size_t count = dice.below(from.size() + 1); count > 0; --count) {
    const std::size_t place = dice.below(from.size());
    labels += from[place];
    from.erase(place, 1);
  }
  return labels;
}

/// One axis in five is broadcast.
Shape drawn_shape(CaseDice& dice, const std::string& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(dice.below(5) == 0 ? 1 : 2 + label % 3);
  return shape;
}

TEST(Einsum, EqualsPlainLoopsForDrawnEquations) {
  const auto cpu = open_cpu_device({.threads = 1});
  for (unsigned seed = 0; seed < 150; ++seed) {
    CaseDice dice(seed);
    PlainSum sum;
    std::string equation, used;
    for (auto count = dice.among<int>({1, 2, 2, 2, 3}); count > 0; --count) {
      const std::string labels = drawn_labels(dice, "abcde");
      equation += labels + (count > 1 ? "," : "->");
      sum.inputs.push_back(labels);
      sum.shapes.push_back(drawn_shape(dice, labels));
      std::ranges::copy_if(labels, std::back_inserter(used),
                           [&](char label) { return used.find(label) == std::string::npos; });
    }
    sum.output = drawn_labels(dice, used);
    equation += sum.output;
    SCOPED_TRACE(equation);
    sum.expect_from([&](Graph& graph, const TensorIds& in) { return einsum(graph, equation, in); },
                    *cpu);
  }
}

TEST(Matmul, EqualsPlainLoopsForDrawnShapes) {
  const auto cpu = open_cpu_device({.threads = 2});
  for (unsigned seed = 0; seed < 60; ++seed) {
    CaseDice dice(seed);
    const Transposes turned{dice.below(2) == 0, dice.below(2) == 0};
    const std::string a = std::string("ab").substr(dice.below(3));
    const std::string b = std::string("ab").substr(dice.below(3));
    PlainSum sum{{a + (turned.a ? "km" : "mk"), b + (turned.b ? "nk" : "kn")},
                 (a.size() > b.size() ? a : b) + "mn",
                 {drawn_shape(dice, a), drawn_shape(dice, b)}};
    sum.shapes[0].insert(sum.shapes[0].end(), {turned.a ? 2 : 3, turned.a ? 3 : 2});
    sum.shapes[1].insert(sum.shapes[1].end(), {turned.b ? 5 : 2, turned.b ? 2 : 5});
    SCOPED_TRACE(seed);
    sum.expect_from(
        [&](Graph& graph, const TensorIds& in) { return matmul(graph, in[0], in[1], turned); },
        *cpu);
  }
}

TEST(Einsum, ReadsEllipsesAndImplicitResultsAsNumPyDoes) {
  const Equation broadcast("...ij, j...k", {{7, 1, 2, 3}, {3, 5, 4}});
  EXPECT_EQ(broadcast.output_shape, (Shape{7, 5, 2, 4}));
  EXPECT_EQ(Equation("ba", {{2, 3}}).output_shape, (Shape{3, 2}));
  EXPECT_EQ(Equation("i...->...i", {{2, 3, 4}}).output_shape, (Shape{3, 4, 2}));
  EXPECT_EQ(Equation("...i->...", {{2}}).output_shape, Shape{});
}

TEST(Einsum, RefusesWhatItCannotRead) {
  for (const auto& [equation, cause] :
       std::map<std::string, std::string>{{"ii,jk", "'i' twice"},
                                          {"ij,jk->ii", "'i' twice"},
                                          {"ij", "is for 1 operand, but gets 2"},
                                          {"ijl,jk", "the term 'ijl' for a tensor of rank 2"},
                                          {"ijl...,jk", "for a tensor of rank 2"},
                                          {"i.j,jk", "is not of the form"},
                                          {"ij,jk->x", "'x' only in its result"},
                                          {"ij,ik", "'i' the sizes 2 and 3"},
                                          {"...,...", "'...' the sizes 2 and 3"}}) {
    const std::string text = equation;
    const auto read = [&] { return Equation(text, {{2, 3}, {3, 4}}); };
    EXPECT_THAT(read, ::testing::ThrowsMessage<InputError>(HasSubstr(cause))) << equation;
  }
}

/// In the forward and the backward pass together.
std::int64_t copies_in(const Case& problem) {
  const auto cpu = open_cpu_device({});
  const CaseRunner runner(problem, *cpu, DataType::f32, CaseRunner::Memory::planned);
  return std::ranges::count(runner.graph().nodes(), "transpose",
                            [](const Node& node) { return node.operation.traits().name; });
}

TEST(Einsum, TransposesOnlyWhatAProductCannotRead) {
  const auto copies = [](const char* equation, const Shape& a, const Shape& b) {
    return copies_in(
        single(equation, {weights(a), weights(b)},
               [&](Graph& graph, const TensorIds& in) { return einsum(graph, equation, in); }));
  };
  EXPECT_EQ(copies("btd,dhk->bthk", {2, 3, 4}, {4, 5, 6}), 0);
  EXPECT_EQ(copies("btd,vd->btv", {2, 3, 4}, {5, 4}), 0);
  EXPECT_EQ(copies("bhkd,bhqd->bhqk", {2, 3, 4, 5}, {2, 3, 6, 5}), 0);
  EXPECT_EQ(copies("bki,bkj->bij", {2, 3, 4}, {2, 3, 5}), 0);
  EXPECT_EQ(copies("bqhd,bkhd->bhqk", {2, 3, 4, 5}, {2, 6, 4, 5}), 4);
}

TEST(Matmul, ATiedHeadReadsItsTableAsItLies) {
  EXPECT_EQ(copies_in(single("head", {weights({2, 3, 4}), weights({9, 4})},
                             [](Graph& graph, const TensorIds& in) {
                               return matmul(graph, in[0], transpose(graph, in[1], {1, 0}));
                             })),
            0);
}

}  // namespace
}  // namespace trainer
