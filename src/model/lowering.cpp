#include "model/lowering.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "kernels/philox.h"
#include "kernels/step.h"

namespace trainer {

Lowered Lowering::lower(const std::vector<LayerCall>& calls, Graph& graph, const Mode& mode) {
  Lowering lowering(graph, mode);
  lowering.result_.step_input = graph.source(spec_of<kernels::StepInput>());
  TensorIds outputs;
  for (const LayerCall& call : calls) {
    lowering.is_last_ = &call == &calls.back();
    try {
      outputs.push_back(lowering.run(call, outputs));
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}: layer '{}' ({}) {}", call.place, call.name, call.type, error.what()),
          error.remedy());
    }
  }
  lowering.result_.output = cast(graph, outputs.back(), DataType::f32);
  graph.set_layer("");
  return std::move(lowering.result_);
}

TensorId Lowering::run(const LayerCall& call, const TensorIds& earlier) {
  call_ = &call;
  graph_.set_layer(call.name);
  if (!call.layer) {
    const TensorSpec batch{with_batch(mode_.share.local, call.input_shape)};
    return result_.inputs.emplace_back(graph_.source(batch));
  }
  TensorIds inputs;
  for (const std::size_t index : call.inputs) inputs.push_back(earlier[index]);
  return call.layer(*this, inputs);
}

TensorId Lowering::in_compute_type(TensorId x) {
  return cast(graph_, x, is_last_ ? DataType::f32 : mode_.activations);
}

TensorId Lowering::weight(const std::string& name, const Shape& shape,
                          const Initializer& initializer, const Regularizer& regularizer) {
  return declare({name, shape, Variable::Role::trainable, initializer, regularizer});
}

TensorId Lowering::statistic(const std::string& name, const Shape& shape,
                             const Initializer& initializer) {
  return declare({name, shape, Variable::Role::statistic, initializer});
}

TensorId Lowering::declare(Variable variable) {
  variable.path = call_->name + "/" + variable.path;
  variable.rate_factor = call_->rate_factor;
  if (!call_->trainable) variable.role = Variable::Role::frozen;

  const auto shared = std::ranges::find(result_.variables, variable.path, &Variable::path);
  if (shared != result_.variables.end()) {
    ensure(shared->shape == variable.shape, "a shared layer's calls agree on its variables");
    return result_.values[shared - result_.variables.begin()];
  }
  result_.values.push_back(graph_.source({variable.shape}));
  result_.proposals.emplace_back();
  result_.variables.push_back(std::move(variable));
  return result_.values.back();
}

void Lowering::average_into(TensorId statistic, TensorId observed, double momentum) {
  const auto position = std::ranges::find(result_.values, statistic) - result_.values.begin();
  TensorId& proposal = result_.proposals[position];
  proposal = add(graph_, proposal ? proposal : statistic, observed, static_cast<float>(momentum),
                 static_cast<float>(1 - momentum));
}

std::uint32_t Lowering::next_random_stream() {
  return kernels::first_operation + random_operations_++;
}

}  // namespace trainer
