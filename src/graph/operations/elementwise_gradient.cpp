// The derivative of each scalar operation, in scalar operations.

#include "graph/backward.h"
#include "graph/operations/elementwise.h"
#include "graph/operations/neural/normalization.h"
#include "graph/operations/reduction.h"

namespace trainer {
namespace {

class Derivative {
 public:
  using Gradient = std::optional<TensorId>;  ///< In the result's shape. Nothing where it is zero.

  explicit Derivative(const Backward& backward)
      : graph_(backward.graph()),
        arguments_(arguments_of(backward.node())),
        y_(backward.output()),
        dy_(backward.gradient()) {}

  Gradient of(ScalarOp op, std::size_t argument) const {
    if (arguments_.size() == 1) return of_unary(op, std::get<TensorId>(arguments_[0]));
    return arguments_.size() == 2 ? of_binary(op, argument == 0) : of_ternary(op, argument);
  }

 private:
  using enum ScalarOp;

  template <class... Arguments>
  TensorId make(ScalarOp op, Arguments... arguments) const {
    return elementwise(graph_, op, {arguments...});
  }
  TensorId times(TensorOrNumber factor) const {
    return factor == TensorOrNumber(1.0F) ? dy_ : make(multiply, dy_, factor);
  }
  TensorId with_slope(TensorId slope) const { return make(chain, dy_, slope); }
  TensorId only_where(TensorId holds) const { return make(keep, dy_, holds); }

  Gradient of_unary(ScalarOp op, TensorId x) const {
    switch (op) {
      case copy: return dy_;
      case abs: return with_slope(make(sign, x));
      case square: return with_slope(make(add, x, x));
      // Zero at zero, so that the distance between two equal codes does not end a run.
      case sqrt: return with_slope(make(keep, make(divide, 0.5F, y_), x));
      case inverse_sqrt: return with_slope(make(divide, make(multiply, y_, -0.5F), x));
      case exp: return with_slope(y_);
      case log: return with_slope(make(divide, 1.0F, x));
      case log1p: return with_slope(make(divide, 1.0F, make(add, x, 1.0F)));
      case sin: return with_slope(make(cos, x));
      case cos: return with_slope(make(multiply, make(sin, x), -1.0F));
      case erf: return make(erf_gradient, dy_, x);
      // A norm's gradient reads its input anyway, and x can be computed from that.
      case relu:
        return make(relu_gradient, dy_, is_normalized_by_own_statistics(graph_, x) ? x : y_);
      case tanh: return make(tanh_gradient, dy_, y_);
      case sigmoid: return make(sigmoid_gradient, dy_, y_);
      case silu: return make(silu_gradient, dy_, x);
      case softplus: return with_slope(make(sigmoid, x));
      case softsign:
        return with_slope(make(divide, 1.0F, make(square, make(add, make(abs, x), 1.0F))));
      case mish: return make(mish_gradient, dy_, x);
      case gelu: return make(gelu_gradient, dy_, x);
      case gelu_tanh: return make(gelu_tanh_gradient, dy_, x);
      case sign:
      case floor:
      case ceil:
      case round: return std::nullopt;
      default: refuse_gradient(info_of(op).name);
    }
  }

  Gradient of_binary(ScalarOp op, bool is_first) const {
    const TensorOrNumber a = arguments_[0], b = arguments_[1];
    switch (op) {
      case add: return dy_;
      case subtract: return times(is_first ? 1.0F : -1.0F);
      case multiply: return times(is_first ? b : a);
      // A branch that `where` did not take may have an infinite slope.
      case divide:
        return make(keep, make(divide, is_first ? dy_ : make(multiply, times(y_), -1.0F), b), dy_);
      case power:
        return with_slope(
            is_first ? make(keep, make(multiply, make(power, a, make(subtract, b, 1.0F)), b), b)
                     : make(keep, make(multiply, y_, make(log, a)), a));
      // Of equals, the first wins.
      case maximum: return only_where(make(is_first ? greater_equal : less, a, b));
      case minimum: return only_where(make(is_first ? less_equal : greater, a, b));
      case keep: return is_first ? Gradient(make(keep, dy_, b)) : std::nullopt;
      case less:
      case less_equal:
      case greater:
      case greater_equal:
      case equal:
      case not_equal: return std::nullopt;
      default: break;
    }
    if (is_first && op == capped_relu) return make(capped_relu_gradient, dy_, a, b);
    if (is_first && op == elu) {
      return with_slope(make(where, make(greater, a, 0.0F), 1.0F, make(multiply, make(exp, a), b)));
    }
    refuse_gradient(info_of(op).name);
  }

  Gradient of_ternary(ScalarOp op, std::size_t argument) const {
    const TensorOrNumber a = arguments_[0], b = arguments_[1], c = arguments_[2];
    if (op == multiply_add) return argument == 2 ? dy_ : times(argument == 0 ? b : a);
    if (op == where) {
      if (argument == 0) return std::nullopt;
      return argument == 1 ? make(keep, dy_, a) : only_where(make(equal, a, 0.0F));
    }
    if (argument == 0 && op == clip) return only_where(make(within, a, b, c));
    if (argument == 0 && op == rectify) {
      return with_slope(make(where, make(less_equal, a, b), c, 1.0F));
    }
    refuse_gradient(info_of(op).name);
  }

  Graph& graph_;
  ScalarArguments arguments_;
  TensorId y_, dy_;
};

}  // namespace

void Elementwise::differentiate(Backward& backward) const {
  Graph& graph = backward.graph();
  const Derivative derivative(backward);
  std::size_t input = 0;
  for (int argument = 0; argument < info_of(op).arity; ++argument) {
    if (numbers.at(argument)) continue;
    const auto whole = backward.needs(input) ? derivative.of(op, argument) : std::nullopt;
    if (whole) backward.give(input, sum_to(graph, *whole, graph.shape(backward.input(input))));
    ++input;
  }
}

}  // namespace trainer
