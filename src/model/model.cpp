#include "model/model.h"

#include <fmt/format.h>

#include "graph/operations/activation.h"
#include "model/layer_list.h"

namespace trainer {

Model::Model(Config layers) : definition_(std::move(layers)) {
  if (!definition_.is_list() || definition_.items.empty() ||
      definition_.items.size() > kMaxLayers) {
    definition_.refuse(fmt::format("a list of 1 to {} layers", with_commas(kMaxLayers)),
                       "Write each layer on a line that starts with '- '.");
  }
  calls_ = read_layer_list(definition_);
  for (const LayerCall& call : calls_) {
    if (!call.layer) inputs_.push_back({call.name, call.input_shape});
  }

  // Lowering one sample checks every shape, and finds the variables.
  Graph graph;
  Lowered lowered = lower(graph, {});
  variables_ = std::move(lowered.variables);
  output_shape_ = without_batch(graph.shape(lowered.output));
  gives_probabilities_ =
      softmax_logits(graph, lowered.output) || sigmoid_logits(graph, lowered.output);

  // The flat buffers are tensors too, and pad each variable.
  constexpr std::int64_t kMaxParameters = 2'000'000'000;
  if (parameter_count() > kMaxParameters) {
    throw InputError(
        fmt::format("{}: the model has {}, but the limit is {}.", definition_.place(),
                    counted(parameter_count(), "parameter"), with_commas(kMaxParameters)),
        "Make its largest layers smaller.");
  }
}

std::int64_t Model::parameter_count() const {
  std::int64_t count = 0;
  for (const Variable& variable : variables_) count += element_count(variable.shape);
  return count;
}

}  // namespace trainer
