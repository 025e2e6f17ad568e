#include "formula/products.h"

#include <fmt/format.h>

#include "graph/operations/einsum.h"

namespace trainer {
namespace {

/// The batch must have one label, which comes first in the result and meets only the batch.
void require_samples_apart(const Equation& equation, const Values& in) {
  const char batch = equation.output.empty() ? ' ' : equation.output[0];
  for (std::size_t i = 0; i < in.size(); ++i) {
    const std::size_t place = equation.inputs[i].find(batch);
    const bool is_apart = in[i].is_batched()
                              ? place == 0 && in[i].shape()[0] == equation.output_shape[0]
                              : place == std::string::npos || in[i].shape()[place] == 1;
    if (is_apart) continue;
    throw InputError(
        fmt::format("this product would mix the samples of {}", describe_shape(leader_of(in))),
        "Axis 0 is the batch. It must stay first in each operand and in the result, as in "
        "einsum('bij,bjk->bik', x1, x2).");
  }
}

}  // namespace

std::optional<Value> multiplied(const Term& call, const Values& in) {
  if (call.name != "matmul" && call.name != "einsum") return std::nullopt;
  const std::string text = call.name == "einsum"
                               ? call.equation
                               : matmul_equation(in[0].shape().size(), in[1].shape().size());
  const Value& leader = leader_of(in);
  Graph& graph = leader.graph();
  const DataType type =
      in.size() > 1 ? leader.batch_axis().value_or(BatchAxis{}).products : DataType::f32;
  std::vector<Shape> shapes;
  TensorIds operands;
  for (const Value& x : in) {
    shapes.push_back(x.shape());
    operands.push_back(cast(graph, x.tensor(), type));
  }
  const Equation equation(text, shapes);
  if (leader.is_batched()) require_samples_apart(equation, in);
  leader.check_size(equation.output_shape);
  return leader.with(cast(graph, einsum(graph, text, operands), DataType::f32),
                     equation.output_shape);
}

}  // namespace trainer
