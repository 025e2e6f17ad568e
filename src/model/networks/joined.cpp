#include "model/networks/joined.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "formula/lower_formula.h"
#include "graph/backward.h"
#include "graph/operations/neural/loss.h"
#include "graph/operations/shape.h"
#include "model/networks/guests.h"

namespace trainer {
namespace {

/// Lowers a recipe's formulas, once.
class RecipeLowering {
 public:
  RecipeLowering(const Recipe& recipe, Lowering& lowering)
      : recipe_(recipe),
        lowering_(lowering),
        graph_(lowering.graph()),
        result_(lowering.result()),
        batch_{.local_batch = lowering.mode().local_batch, .may_be_summed = true} {}

  /// Returns the tensors that stand for the targets.
  TensorIds run(const BatchUses& uses, const TensorIds& inputs) {
    result_.has_phases = true;
    std::ranges::for_each(recipe_.networks, [&](const NamedNetwork& network) { adopt(network); });
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      bind({false, i}, Value::samples(graph_, inputs[i], batch_));
      result_.input_uses[i].is_scaled = uses.inputs[i].is_scaled;
    }
    TensorIds outputs;
    for (const BatchUse& use : uses.targets) outputs.push_back(add_target(use, inputs));

    const std::optional<std::size_t>& only = lowering_.mode().phase;
    for (std::size_t p = 0; p < recipe_.phases.size(); ++p) {
      result_.own_losses.push_back(only.value_or(p) == p ? loss_sum(recipe_.phases[p])
                                                         : TensorId{});
    }
    if (recipe_.preview && !only) result_.samples = samples_of(*recipe_.preview);
    return outputs;
  }

 private:
  /// A penalty counts only in the phases that train its network.
  void adopt(const NamedNetwork& network) {
    for (Variable variable : network.model.variables()) {
      variable.path = layer_path(network.name, variable.path);
      variable.regularizer = {};
      if (!recipe_.trains(network.name)) variable.role = Variable::Role::frozen;
      weights_[network.name].push_back(lowering_.adopt(std::move(variable)));
    }
  }

  void bind(BatchArray array, const Value& value) {
    variables_[array.name()] = value;
    if (array.index == 0) variables_[array.name() + "1"] = value;
  }

  /// Classes come as the data has them, and go on as the formulas want them.
  TensorId add_target(const BatchUse& use, const TensorIds& inputs) {
    using enum BatchUse::Kind;
    const std::size_t k = result_.own_targets.size();
    Shape shape = use.shape;
    for (std::size_t a = 0; a < shape.size(); ++a) {
      const Shape& like = graph_.shape(inputs.at(0));
      if (shape[a] == kFree) shape[a] = like[std::min(a + 1, like.size() - 1)];
    }
    const std::vector<Shape>& stored = lowering_.mode().target_shapes;
    const std::int64_t samples = batch_.local_batch.size;
    const Shape given = k < stored.size() ? stored[k] : shape;
    Value y = Value::samples(
        graph_, result_.own_targets.emplace_back(graph_.source({with_batch(samples, given)})),
        batch_);
    const bool has_rows = element_count(given) == element_count(shape);
    y = y.reshaped(with_batch(1, has_rows ? shape : without_last(shape)));
    if (use.kind == labels && has_rows) {
      y = lower_formula(Formula::parse("argmax(y)", {"y"}), {{"y", y}}, graph_);
    }
    if (use.kind == one_hot && !has_rows) {
      y = y.with(trainer::one_hot(graph_, y.id(), shape.back()), with_batch(1, shape));
    }
    bind({true, k}, y);
    return fill(graph_, {with_batch(samples, shape)}, 0);
  }

  Value evaluate(const NetworkFormula& within, const Names& trained) {
    const auto guests = [&](const Term& call, const Values& in) -> Values {
      if (const NamedNetwork* network = recipe_.called_by(call)) {
        const TensorId earlier = result_.activity_penalty;
        Values outputs = call_network(*network, call, in);
        if (!is_among(network->name, trained)) result_.activity_penalty = earlier;
        return outputs;
      }
      if (is_draw(call)) return {lower_draw(call, in, lowering_, batch_)};
      return {lower_comparison(call, in, linear_.contains(in.back().id()))};
    };
    Value value;
    blaming(within, [&] { value = lower_formula(within.formula, variables_, graph_, guests); });
    return value;
  }

  /// A network that some phase trains is in training mode in all of them, as a PyTorch module is.
  Values call_network(const NamedNetwork& network, const Term& term, const Values& in) {
    const Model& model = network.model;
    if (in.size() != model.inputs().size()) {
      throw InputError(fmt::format("{} has {}, but gets {}", in_quotes(network.name),
                                   counted(std::ssize(model.inputs()), "input"), in.size()),
                       "Pass one tensor for each.");
    }
    TensorIds inputs;
    for (const Value& x : in) inputs.push_back(as_input(x, network, model.inputs()[inputs.size()]));
    const bool is_trained = recipe_.trains(network.name);
    LayerCall call{
        .name = network.name,
        .owner = network.name,
        .type = "Model",
        .place = model.description().place,
        .layer = [&](Lowering& lowering,
                     const TensorIds& given) { return lowering.run(model.network(), given); },
        .traits = {.needs_batch = true},
        .trainable = is_trained};
    if (!term.flag.value_or(is_trained)) call.training = false;
    Values outputs;
    for (const TensorId y : lowering_.run_as_outermost(call, inputs)) {
      const bool is_linear = model.outputs()[outputs.size()].is_linear;
      outputs.push_back(Value::samples(graph_, y, batch_));
      if (is_linear) linear_.insert(outputs.back().id());
    }
    graph_.set_layer("");
    return outputs;
  }

  /// Axes of size 1 are added or dropped as the input needs them.
  static TensorId as_input(const Value& x, const NamedNetwork& network, const ModelInput& input) {
    if (x.is_batched() && x.shape()[0] == 1) {
      const Shape given = without_batch(x.shape());
      const auto fits = [](std::int64_t size, std::int64_t wanted) {
        return wanted == kFree || size == wanted;
      };
      if (std::ranges::equal(given, input.shape, fits)) return x.id();
      if (squeezed(given) == squeezed(input.shape)) {
        return x.reshaped(with_batch(1, input.shape)).id();
      }
    }
    throw InputError(
        fmt::format("{} takes samples of shape {}, but gets {}", in_quotes(network.name),
                    to_string(input.shape), describe_shape(x)),
        "Shapes in a formula are those of one sample, with the channels last.");
  }

  /// Over this rank's samples.
  TensorId loss_sum(const PhaseLoss& phase) {
    const auto samples = static_cast<float>(batch_.local_batch.size);
    const Value each = mean_of_each_sample(evaluate(phase, phase.trained));
    TensorId sum =
        each.is_batched()
            ? each.beside(each.id()).sum(0).scaled(1 / static_cast<double>(each.shape()[0])).id()
            : affine(graph_, each.tensor(), samples);
    sum = reshape(graph_, sum, {});
    for (const NamedNetwork& network : recipe_.networks) {
      if (is_among(network.name, phase.trained)) require_path(phase, network.name, sum);
    }
    for (const NamedNetwork& network : recipe_.networks) {
      const Variables& variables = network.model.variables();
      for (std::size_t v = 0; v < variables.size() && is_among(network.name, phase.trained); ++v) {
        if (const Regularizer& weights = variables[v].regularizer) {
          sum = add(graph_, sum, penalty(graph_, weights_[network.name][v], weights.l1, weights.l2),
                    1, samples);
        }
      }
    }
    const TensorId activity = std::exchange(result_.activity_penalty, {});
    return activity ? add(graph_, sum, reshape(graph_, activity, {})) : sum;
  }

  void require_path(const PhaseLoss& phase, const std::string& network, TensorId loss) {
    if (has_gradient_path(graph_, loss, weights_[network])) return;
    throw LayerError(fmt::format("{} cannot reach {}, which the phase trains.", phase.subject,
                                 in_quotes(network)),
                     "Call that network in the loss, with no stop_gradient after it, or take it "
                     "out of 'train'.");
  }

  TensorId samples_of(const NetworkFormula& preview) {
    const Value samples = evaluate(preview, {});
    if (samples.is_batched() && samples.shape()[0] == 1) return samples.id();
    throw LayerError(fmt::format("{} has the shape {}.", preview.subject, describe_shape(samples)),
                     "Keep the batch as its first axis.");
  }

  const Recipe& recipe_;
  Lowering& lowering_;
  Graph& graph_;
  Lowered& result_;
  BatchAxis batch_;
  Bindings variables_;
  std::map<std::string, TensorIds> weights_;
  std::set<TensorId> linear_;  ///< The networks' outputs that have no activation.
};

void require_fit_networks(const Recipe& recipe) {
  const std::vector<NetworkCall> calls = recipe.calls();
  for (const auto& [name, model] : recipe.networks) {
    const auto refuse = [place = model.description().place, quoted = in_quotes(name)](
                            const char* cause, const char* remedy) {
      throw InputError(fmt::format("{}: the network {} {}.", place, quoted, cause), remedy);
    };
    const auto is_used = [&wanted = name, &recipe](const NetworkCall& call) {
      return call.network.name == wanted && (!recipe.preview || &call.within != &*recipe.preview);
    };
    if (!recipe.phases.empty() && std::ranges::none_of(calls, is_used)) {
      refuse("is used by no phase", "Call it in a loss, or remove it from 'networks'.");
    }
    if (model.own_objective()) refuse("brings its own losses", "Train it by itself, as 'model'.");
    const auto augments = [](const ModelInput& input) { return !input.augmentations.empty(); };
    if (recipe.trains(name) && std::ranges::any_of(model.inputs(), augments)) {
      refuse("has Random* layers, which would change the batch for all networks",
             "Replace them by Identity, and list them under 'augment'.");
    }
  }
}

/// An optimizer works on one stretch of the weights.
void put_trained_together(Recipe& recipe) {
  std::vector<std::size_t> order(recipe.networks.size());
  std::iota(order.begin(), order.end(), 0);
  const auto is_together = [&](const PhaseLoss& phase) {
    const auto is_trained = [&](std::size_t n) {
      return is_among(recipe.networks[n].name, phase.trained);
    };
    const auto first = std::ranges::find_if(order, is_trained);
    return std::none_of(std::find_if_not(first, order.end(), is_trained), order.end(), is_trained);
  };
  while (!std::ranges::all_of(recipe.phases, is_together)) {
    if (std::ranges::next_permutation(order).found) continue;
    throw InputError(
        recipe.phases.back().subject + ": the networks that the phases train overlap in a ring.",
        "They must fit into one row, with each phase's side by side. Split a phase in two.");
  }
  std::vector<NamedNetwork> ordered;
  ordered.reserve(order.size());
  for (const std::size_t n : order) ordered.push_back(std::move(recipe.networks[n]));
  recipe.networks = std::move(ordered);
}

}  // namespace

Model join_networks(Recipe recipe, const BatchUses& uses) {
  require_fit_networks(recipe);
  put_trained_together(recipe);
  ModelDescription description{.place = recipe.networks[0].model.description().place};
  Network network;
  LayerCall all{.type = "Phases",
                .place = description.place,
                .traits = {.needs_batch = true, .is_source = uses.inputs.empty()}};
  const auto add = [&](BatchArray array, const BatchUse& use) -> LayerCall& {
    if (use.channels_first) description.channels_first.push_back(array.name());
    return network.calls.emplace_back(LayerCall{
        array.name(), array.name(), array.is_target ? "Target" : "Input", description.place});
  };
  for (std::size_t i = 0; i < uses.inputs.size(); ++i) {
    add({false, i}, uses.inputs[i]).input_shape = uses.inputs[i].shape;
  }
  all.layer = [uses, shared = std::make_shared<const Recipe>(std::move(recipe))](
                  Lowering& lowering, const TensorIds& inputs) {
    return RecipeLowering(*shared, lowering).run(uses, inputs);
  };
  network.calls.push_back(std::move(all));
  for (std::size_t k = 0; k < uses.targets.size(); ++k) {
    network.outputs.push_back({network.calls.size()});
    LayerCall& target = add({true, k}, uses.targets[k]);
    target.inputs = {{uses.inputs.size(), k}};
    target.layer = [](Lowering&, const TensorIds& inputs) { return inputs[0]; };
  }
  return {std::move(description), std::move(network)};
}

}  // namespace trainer
