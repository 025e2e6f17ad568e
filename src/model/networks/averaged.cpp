#include "model/networks/averaged.h"

#include <bit>

#include "graph/operations/activation.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/rearrange.h"

namespace trainer {
namespace {

/// Only images and volumes have axes to flip.
TensorId flipped(Graph& graph, TensorId x, unsigned axes) {
  const std::size_t rank = graph.shape(x).size();
  for (std::size_t bit = 0; rank >= 4 && bit + 2 < rank; ++bit) {
    if ((axes >> bit & 1U) != 0) x = reverse(graph, x, rank - 2 - bit);
  }
  return x;
}

TensorId mapped(Graph& graph, TensorId x, const ChannelMap& map) {
  if (map.scale.empty()) return x;
  const Shape channels = map.scale.size() == 1 ? Shape{} : Shape{std::ssize(map.scale)};
  return binary(graph, ScalarOp::add, multiply(graph, x, constant(graph, channels, map.scale)),
                constant(graph, channels, map.offset));
}

/// The losses and the metrics look for the activation that an output ends in.
TensorId with_activation_of(const ModelOutput& output, Graph& graph, TensorId mean) {
  if (!output.gives_probabilities) return mean;
  return output.ends_in_sigmoid ? unary(graph, ScalarOp::sigmoid, clipped_logit(graph, mean))
                                : softmax(graph, clipped_log(graph, mean));
}

struct Averaging {
  std::vector<EnsembleMember> members;
  unsigned flipped_axes;

  TensorIds operator()(Lowering& lowering, const TensorIds& inputs) const {
    Graph& graph = lowering.graph();
    const float share = 1 / static_cast<float>(members.size() << std::popcount(flipped_axes));
    const std::vector<ModelOutput>& outputs = members[0].model.outputs();
    TensorIds means(outputs.size()), masks(outputs.size());
    for (const EnsembleMember& member : members) {
      adopt(member, lowering);
      for (unsigned axes = 0; axes <= flipped_axes; ++axes) {
        if ((axes & flipped_axes) != axes) continue;
        const TensorIds own = run(member, axes, lowering, inputs);
        for (std::size_t k = 0; k < outputs.size(); ++k) {
          masks[k] = lowering.attached_mask_of(own[k]);
          const TensorId y = mapped(graph, flipped(graph, cast(graph, own[k], DataType::f32), axes),
                                    member.outputs[k]);
          means[k] = means[k] ? add(graph, means[k], y, 1, share) : affine(graph, y, share);
        }
      }
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      means[k] = with_activation_of(outputs[k], graph, means[k]);
      lowering.set_mask(means[k], masks[k]);
    }
    TensorId& penalty = lowering.result().activity_penalty;
    if (penalty) penalty = affine(graph, penalty, share);
    return means;
  }

  /// The loss has the mean of the members' penalties.
  void adopt(const EnsembleMember& member, Lowering& lowering) const {
    for (Variable variable : member.model.variables()) {
      variable.path = layer_path(member.name, variable.path);
      variable.regularizer.l1 /= static_cast<float>(members.size());
      variable.regularizer.l2 /= static_cast<float>(members.size());
      lowering.adopt(std::move(variable));
    }
  }

  static TensorIds run(const EnsembleMember& member, unsigned axes, Lowering& lowering,
                       TensorIds inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] =
          mapped(lowering.graph(), flipped(lowering.graph(), inputs[i], axes), member.inputs[i]);
    }
    const Model& model = member.model;
    const LayerCall call{
        .name = member.name,
        .owner = member.name,
        .type = "Model",
        .place = model.description().place,
        .layer = [&](Lowering& within,
                     const TensorIds& given) { return within.run(model.network(), given); },
        .traits = {.needs_batch = true},
        .training = false};
    const TensorIds outputs = lowering.run_as_outermost(call, inputs);
    return model.side_outputs().empty() ? outputs : TensorIds{outputs[model.main_output()]};
  }
};

}  // namespace

Model average_of(std::vector<EnsembleMember> members, unsigned flipped_axes) {
  const Model first = members[0].model;
  const std::string& place = first.description().place;
  Network network;
  for (const ModelInput& input : first.inputs()) {
    network.calls.push_back({input.name, input.name, "Input", place, {}, input.shape});
  }
  for (std::size_t k = 0; k < first.outputs().size(); ++k) {
    network.outputs.push_back({network.calls.size(), k});
  }
  network.calls.push_back({.type = "Average",
                           .place = place,
                           .layer = Averaging{std::move(members), flipped_axes},
                           .traits = {.needs_batch = true}});
  return {{.place = place}, std::move(network)};
}

}  // namespace trainer
