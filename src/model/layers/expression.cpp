// Expression: y = formula(x1, x2, ...), in fp32 but for its matrix products, where x is x1. It
// stands in for a Lambda layer.

#include <fmt/format.h>

#include "formula/lower_formula.h"
#include "graph/operations/rearrange.h"
#include "model/layers/registry.h"

namespace trainer {
namespace {

Layer expression_layer(Arguments& arguments) {
  const std::string text = arguments.require("formula").string();
  return [=](Lowering& lowering, const TensorIds& inputs) {
    // Within TimeDistributed, each step is a sample.
    const std::int64_t samples = lowering.graph().shape(inputs[0])[0];
    Names names{"x"};
    Bindings variables;
    for (const TensorId input : inputs) {
      names.push_back(fmt::format("x{}", names.size()));
      const TensorId single = lowering.single_of(input);
      variables[names.back()] = Value::samples(lowering.graph(), single ? single : input,
                                               {.local_batch = {samples, samples},
                                                .is_shared = static_cast<bool>(single),
                                                .products = lowering.compute_type()});
    }
    variables["x"] = variables.at("x1");

    const Value y = lower_formula(Formula::parse(text, names), variables, lowering.graph());
    if (!y.is_batched() || y.shape()[0] != 1) {
      throw InputError(
          fmt::format("has a formula whose result has the shape {}.", describe_shape(y)),
          "Compute it from x, and keep the batch as its first axis.");
    }
    const Shape& shape = lowering.graph().shape(y.id());
    return broadcast(lowering.graph(), y.id(), with_batch(samples, without_batch(shape)));
  };
}

const LayerRegistration kExpressionLayer({"Expression"}, expression_layer,
                                         {.scales = true, .reshapes = true}, Arity::any);

}  // namespace
}  // namespace trainer
