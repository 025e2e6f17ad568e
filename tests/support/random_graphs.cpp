// Graphs of element-wise operations, broadcasts, views and reductions, in shapes that are odd,
// narrow, wide and long. A copy now and then stands in the way of fusion.

#include "support/random_graphs.h"

#include <fmt/format.h>

#include "check/case_inputs.h"
#include "check/dice.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/reduction.h"
#include "graph/operations/shape.h"

namespace trainer {
namespace {

Shape with_some_ones(Shape shape, CaseDice& dice) {
  for (std::int64_t& size : shape) size = dice.below(2) == 0 ? 1 : size;
  return shape;
}

class RandomGraph {
 public:
  RandomGraph(Graph& graph, TensorIds inputs, unsigned seed)
      : graph_(graph), made_(std::move(inputs)), whole_(graph.shape(made_[0])), dice_(seed) {}

  TensorIds build() {
    for (std::size_t count = 4 + dice_.below(24); count > 0; --count) made_.push_back(next());
    // All three take part in the first, whose gradients are compared.
    TensorIds results{made_[0], made_.back(), pick(), pick()};
    for (std::size_t r = 1; r < results.size(); ++r) {
      results[0] = binary(graph_, ScalarOp::add, results[0], results[r]);
    }
    return results;
  }

 private:
  /// Mostly a recent one, which makes chains.
  TensorId pick() {
    const std::size_t reach = dice_.below(3) == 0 ? made_.size() : 2;
    return made_[made_.size() - 1 - dice_.below(reach)];
  }

  TensorId next() {
    using enum ScalarOp;
    const TensorId x = pick();
    const Shape shape = graph_.shape(x);
    switch (dice_.below(10)) {
      case 0:
      case 1:
        return unary(graph_, dice_.among<ScalarOp>({tanh, sigmoid, silu, gelu, softplus, relu}), x);
      case 2: return affine(graph_, x, 0.75F, 0.125F);
      case 3: return binary(graph_, multiply, x, unary(graph_, sigmoid, pick()));
      case 4: return binary(graph_, add, x, pick());
      case 5: return trainer::where(graph_, binary(graph_, greater, made_[1], 0.0F), x, pick());
      case 6: return mean(graph_, unary(graph_, softplus, x), some_axes());
      case 7:
        return binary(graph_, add, x,
                      reduce(graph_, Reduction::maximum, made_[dice_.below(2)], some_axes()));
      case 8: return through_another_shape(broadcast(graph_, x, whole_));
      default: return reverse(graph_, x, dice_.below(shape.size()));
    }
  }

  Axes some_axes() {
    Axes axes = axes_between(0, whole_.size());
    std::erase_if(axes, [&](std::size_t) { return dice_.below(2) == 0; });
    return axes;
  }

  /// Its axes need not line up with the others'.
  TensorId through_another_shape(TensorId x) {
    const std::int64_t columns = dice_.among(whole_);
    const TensorId matrix = reshape(graph_, x, {element_count(whole_) / columns, columns});
    const TensorId gate = mean(graph_, unary(graph_, ScalarOp::sigmoid, matrix), {dice_.below(2)});
    return reshape(graph_, multiply(graph_, matrix, gate), whole_);
  }

  Graph& graph_;
  TensorIds made_;
  Shape whole_;
  CaseDice dice_;
};

}  // namespace

Case random_case(unsigned seed) {
  constexpr std::int64_t kMostElements = 20000;
  CaseDice dice(seed);
  Shape whole;
  for (std::size_t rank = 1 + dice.below(4); rank > 0; --rank) {
    const auto size = dice.among<std::int64_t>({1, 2, 3, 5, 8, 16, 24, 33, 64, 130, 600, 4100});
    whole.insert(whole.begin(), size * element_count(whole) <= kMostElements ? size : 1);
  }
  return {fmt::format("random graph {} on {}", seed, to_string(whole)),
          {activations(whole), spread(Role::activation, whole, 0.5F, 0.25F),
           weights(with_some_ones(whole, dice)), weights(with_some_ones(whole, dice))},
          [seed](Graph& graph, const TensorIds& inputs, DataType) {
            return RandomGraph(graph, inputs, ~seed).build();
          }};
}

double fusion_error(const Case& problem, Device& device) {
  using Memory = CaseRunner::Memory;
  CaseRunner unfused(problem, device, DataType::f32, Memory::planned, FusionTarget::unfused());
  CaseRunner fused(problem, device, DataType::f32, Memory::planned);
  const Arrays inputs = unfused.inputs(0);
  return worst_error(fused.run(inputs), unfused.run(inputs));
}

}  // namespace trainer
