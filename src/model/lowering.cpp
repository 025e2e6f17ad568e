#include "model/lowering.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/operations/elementwise.h"
#include "graph/operations/neural/dropout.h"
#include "graph/operations/neural/loss.h"
#include "graph/operations/rearrange.h"
#include "graph/operations/shape.h"
#include "kernels/philox.h"
#include "kernels/step.h"

namespace trainer {
namespace {

TensorIds tensors_at(const std::vector<Port>& ports, const Network& network,
                     const std::vector<TensorIds>& results) {
  TensorIds tensors;
  for (const Port port : ports) {
    if (port.output >= results[port.call].size()) {
      const LayerCall& call = network.calls[port.call];
      throw LayerError(
          fmt::format("{}: '{}:{}' is asked for, but the layer has {}.", call.place, call.name,
                      port.output, counted(std::ssize(results[port.call]), "output")),
          "Outputs count from 0. A recurrent layer gives its states with return_state: true.");
    }
    tensors.push_back(results[port.call][port.output]);
  }
  return tensors;
}

}  // namespace

Lowered Lowering::lower(const Network& network, Graph& graph, const Mode& mode) {
  Lowering lowering(graph, mode);
  Lowered& result = lowering.result_;
  result.step_input = graph.source(spec_of<kernels::StepInput>());
  TensorIds inputs;
  for (const LayerCall& call : network.calls) {
    if (!call.layer) inputs.push_back(lowering.add_input(call));
  }
  for (const TensorId output : lowering.run(network, inputs)) {
    result.outputs.push_back(cast(graph, output, DataType::f32));
    result.masks.push_back(lowering.attached_mask_of(output));
  }
  graph.set_layer("");
  return std::move(result);
}

TensorId Lowering::add_input(const LayerCall& call) {
  const std::size_t index = result_.inputs.size();
  const auto given = [&](const auto& list, const auto& fallback) {
    return index < list.size() ? list[index] : fallback;
  };
  const Shape shape = given(mode_.input_shapes, call.input_shape);
  ensure(std::ranges::count(shape, kFree) == 0, "an input's free sizes are filled in");
  const TensorSpec stored{with_batch(samples_, shape), given(mode_.input_types, DataType::f32)};
  const float scale = given(mode_.input_scales, 1.0F);
  graph_.set_layer(call.name);
  TensorId x;
  try {
    x = result_.inputs.emplace_back(graph_.source(stored));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: layer '{}' (Input) {}", call.place, call.name, error.what()),
                     error.remedy());
  }
  if (stored.type != DataType::f32 || scale != 1) x = convert(graph_, x, DataType::f32, scale);
  result_.input_uses.emplace_back();
  result_.layers.push_back({call.name, call.name, call.type, {}, {shape}});
  set_origin(x, {index});
  return x;
}

TensorIds Lowering::run(const Network& network, const TensorIds& inputs) {
  const auto input_layers =
      std::ranges::count_if(network.calls, [](const LayerCall& call) { return !call.layer; });
  if (input_layers > 0 && input_layers != std::ssize(inputs)) {
    throw InputError(fmt::format("has {}, but gets {}.", counted(input_layers, "Input layer"),
                                 counted(std::ssize(inputs), "input")),
                     "Name one earlier layer for each, in its 'inputs'.");
  }
  std::vector<TensorIds> results;
  auto next_input = inputs.begin();
  for (const LayerCall& call : network.calls) {
    if (!call.layer) {
      results.push_back({*next_input++});
      continue;
    }
    const bool is_output = std::ranges::count(network.outputs, results.size(), &Port::call) > 0;
    const bool reads_all = call.inputs.empty() && !call.traits.is_source;
    results.push_back(
        run(call, reads_all ? inputs : tensors_at(call.inputs, network, results), is_output));
  }
  return tensors_at(network.outputs, network, results);
}

Lowering::Frame Lowering::frame_for(const LayerCall& call, bool is_output) const {
  return {.path = layer_path(frame_.path, call.name),
          .owner = call.owner.starts_with('/') ? layer_path(outermost_, call.owner.substr(1))
                                               : layer_path(frame_.owner, call.owner),
          .trainable = frame_.trainable && call.trainable,
          .training = call.training ? call.training : frame_.training,
          .rate_factor = frame_.rate_factor * call.rate_factor,
          .is_output = frame_.is_output && is_output,
          .penalizes_frozen = frame_.penalizes_frozen && call.penalizes_frozen,
          .sums_activity = call.sums_activity,
          .given_weights = {}};
}

TensorIds Lowering::run(const LayerCall& call, const TensorIds& inputs, bool is_output) {
  const Frame outer = std::exchange(frame_, frame_for(call, is_output));
  graph_.set_layer(frame_.path);
  // A wrapped layer has no name, and its wrapper stands for it.
  const std::size_t record = result_.layers.size();
  if (!call.name.empty()) {
    result_.layers.push_back({frame_.path, frame_.owner, call.type, sample_shapes(inputs)});
    result_.layers.back().is_masked = !inputs.empty() && mask_of(inputs[0]);
  }
  TensorIds outputs;
  try {
    if (++calls_ > kMaxCalls) {
      throw InputError(fmt::format("brings the model past {}.", counted(kMaxCalls, "layer call")),
                       "Reuse nested models fewer times.");
    }
    outputs = apply(call, take_weight_inputs(call, inputs));
    if (!frame_.given_weights.empty()) {
      throw InputError("has no weight " + in_quotes(frame_.given_weights.begin()->first) + ".",
                       "Correct its 'weight_inputs'.");
    }
    graph_.set_layer(frame_.path);
    follow_up(call, inputs, outputs);
  } catch (const LayerError&) {
    throw;
  } catch (const InputError& error) {
    LayerError named(
        fmt::format("{}: layer '{}' ({}) {}", call.place, frame_.path, call.type, error.what()),
        error.remedy());
    named.period = period_at(call);
    throw LayerError(std::move(named));
  }
  if (!call.name.empty()) result_.layers[record].outputs = sample_shapes(outputs);
  frame_ = outer;
  return outputs;
}

TensorIds Lowering::run_as_outermost(const LayerCall& call, const TensorIds& inputs) {
  outermost_ = call.name;
  frame_.is_output = true;
  return run(call, inputs);
}

TensorIds Lowering::take_weight_inputs(const LayerCall& call, TensorIds inputs) {
  for (std::size_t w = call.weight_inputs.size(); w-- > 0; inputs.pop_back()) {
    if (inputs.size() < 2 || !single_of(inputs.back())) {
      throw InputError(
          fmt::format("gets no input for {} that is the same for all samples.",
                      in_quotes(call.weight_inputs[w])),
          "End its 'inputs' with a Weight layer, or with a layer that reads only those.");
    }
    frame_.given_weights[call.weight_inputs[w]] = single_of(inputs.back());
  }
  return inputs;
}

/// What is the same for all samples is computed once.
TensorIds Lowering::apply(const LayerCall& call, const TensorIds& inputs) {
  TensorIds singles;
  for (const TensorId input : inputs) singles.push_back(single_of(input));
  if (inputs.empty() || call.traits.needs_batch || std::ranges::count(singles, TensorId{}) > 0) {
    return call.layer(*this, inputs).tensors;
  }
  TensorIds outputs = call.layer(*this, singles).tensors;
  for (TensorId& y : outputs) y = share(y);
  return outputs;
}

TensorId Lowering::share(TensorId single) {
  const TensorId y = broadcast(
      graph_, single, with_batch(mode_.local_batch.size, without_batch(graph_.shape(single))));
  return singles_.emplace(y, single).first->first;
}

TensorId Lowering::single_of(TensorId x) const {
  const auto entry = singles_.find(x);
  return entry == singles_.end() ? TensorId{} : entry->second;
}

TensorIds Lowering::run_folded(const LayerCall& call, const TensorIds& inputs, std::int64_t steps) {
  const LocalBatch whole = mode_.local_batch;
  mode_.local_batch.size *= steps;
  mode_.local_batch.global_size *= steps;
  TensorIds outputs = run(call, inputs);
  mode_.local_batch = whole;
  return outputs;
}

void Lowering::follow_up(const LayerCall& call, const TensorIds& inputs, const TensorIds& outputs) {
  if (call.traits.keeps_mask) set_mask(outputs[0], mask_of(inputs[0]));
  for (const TensorId input : inputs) {
    if (unmasked_.contains(input) && !call.traits.is_recurrent && !call.traits.names_inputs &&
        call.type != "Functional" && call.type != "Sequential") {
      unmasked_.insert(outputs[0]);
    }
    const std::optional<Origin> origin = origin_of(input);
    if (origin && call.traits.scales) use_of(*origin).is_scaled = true;
  }
  for (const TensorId output : outputs) {
    if (graph_.shape(output).size() > kMaxSampleRank + 1) {
      throw InputError(fmt::format("gives samples with more than {} axes.", kMaxSampleRank),
                       "Join some of them with Reshape.");
    }
    penalize(output, call.activity);
  }
}

void Lowering::penalize(TensorId x, const Regularizer& regularizer) {
  if (!regularizer) return;
  const float factor = frame_.sums_activity ? static_cast<float>(global_samples_) : 1;
  result_.sums_activity |= frame_.sums_activity;
  const TensorId term = penalty(graph_, x, regularizer.l1 * factor, regularizer.l2 * factor);
  TensorId& total = result_.activity_penalty;
  total = total ? add(graph_, total, term) : term;
}

void Lowering::report_strides(TensorId x, const Shape& strides) {
  std::int64_t& stride = strides_[graph_.shape(x)[1]];
  stride = std::max(stride, std::ranges::max(strides));
}

/// Whether branches meet again with equal sizes repeats with the total stride.
std::int64_t Lowering::period_at(const LayerCall& call) const {
  constexpr std::int64_t kLargestDivisor = 32, kLongestPeriod = 128;
  std::int64_t period = call.traits.reshapes ? kLargestDivisor : 1;
  for (const auto& level : strides_) period = std::min(period * level.second, kLongestPeriod);
  return period;
}

std::vector<Shape> Lowering::sample_shapes(const TensorIds& tensors) const {
  std::vector<Shape> shapes;
  for (const TensorId tensor : tensors) shapes.push_back(without_batch(graph_.shape(tensor)));
  return shapes;
}

void Lowering::note(const std::string& text) {
  const std::string line = fmt::format("layer '{}' {}", frame_.owner, text);
  if (std::ranges::count(result_.notes, line) == 0) result_.notes.push_back(line);
}

TensorId Lowering::in_compute_type(TensorId x) { return cast(graph_, x, compute_type()); }

TensorId Lowering::weight(const std::string& name, const Shape& shape,
                          const Initializer& initializer, const Regularizer& regularizer,
                          const Constraint& constraint) {
  const bool is_given = frame_.given_weights.contains(name);
  const TensorId value =
      declare({name, shape, Variable::Role::trainable, initializer, regularizer, constraint});
  const auto rewrite = std::exchange(rewrite_, nullptr);
  if (!rewrite || is_given) return value;
  const std::size_t v = position_of(value);
  const TensorId before = result_.rewritten[v] ? result_.rewritten[v] : value;
  const TensorId after = rewrite(before);
  if (after != before) result_.rewritten[v] = after;
  return after;
}

std::pair<TensorId, TensorId> Lowering::state(const std::string& name, const Shape& shape,
                                              const Initializer& initializer) {
  const TensorId value = declare({name, shape, Variable::Role::statistic, initializer});
  const TensorId moved = result_.running_statistics[position_of(value)];
  return {value, moved ? moved : value};
}

TensorId Lowering::statistic(const std::string& name, const Shape& shape,
                             const Initializer& initializer) {
  result_.has_batch_statistics |= trainable() && may_train();
  return declare({name, shape, Variable::Role::statistic, initializer});
}

TensorId Lowering::stored(const std::string& name, const Shape& shape,
                          const Initializer& initializer) {
  return declare({name, shape, Variable::Role::frozen, initializer});
}

TensorId Lowering::declare(Variable variable) {
  if (const auto given = frame_.given_weights.extract(variable.path)) {
    const TensorId x = given.mapped();
    if (variable.role == Variable::Role::statistic ||
        without_batch(graph_.shape(x)) != variable.shape) {
      throw InputError(fmt::format("cannot take an input of shape {} for {} {}.",
                                   to_string(without_batch(graph_.shape(x))),
                                   in_quotes(variable.path), to_string(variable.shape)),
                       "Give a weight in its own shape. Running statistics cannot be given.");
    }
    return reshape(graph_, cast(graph_, x, DataType::f32), variable.shape);
  }
  variable.path = layer_path(frame_.owner, variable.path);
  variable.rate_factor = frame_.rate_factor;
  if (!frame_.trainable) variable.role = Variable::Role::frozen;
  if (!frame_.trainable && !frame_.penalizes_frozen) variable.regularizer = {};
  return adopt(std::move(variable));
}

TensorId Lowering::adopt(Variable variable) {
  const auto [entry, is_new] = variable_at_.try_emplace(variable.path, result_.variables.size());
  if (is_new) {
    result_.values.push_back(graph_.source({variable.shape}));
    result_.running_statistics.emplace_back();
    result_.rewritten.emplace_back();
    result_.variables.push_back(std::move(variable));
  } else if (const Shape& first = result_.variables[entry->second].shape; first != variable.shape) {
    throw InputError(
        fmt::format("needs {} with the shape {}, but an earlier call made it {}.",
                    in_quotes(variable.path), to_string(variable.shape), to_string(first)),
        "Give every call of a shared layer inputs with the same channels.");
  }
  return result_.values[entry->second];
}

/// Tensors are numbered as they are made, so the values are in order.
std::size_t Lowering::position_of(TensorId variable) const {
  return std::ranges::lower_bound(result_.values, variable) - result_.values.begin();
}

void Lowering::average_into(TensorId statistic, TensorId observed, double momentum) {
  TensorId& running_statistic = result_.running_statistics[position_of(statistic)];
  running_statistic = add(graph_, running_statistic ? running_statistic : statistic, observed,
                          static_cast<float>(momentum), static_cast<float>(1 - momentum));
}

Shape Lowering::by_sample(const TensorSpec& spec) const {
  return {samples_, samples_ == 0 ? 1 : spec.count() / samples_};
}

Lowering::Draws Lowering::next_draws() {
  return {result_.step_input, kernels::first_operation + random_operations_++, samples_};
}

TensorId Lowering::dropout(TensorId x, float rate) {
  const TensorId rows = reshape(graph_, x, by_sample(graph_.spec(x)));
  const std::uint32_t stream = next_draws().stream;
  return reshape(graph_, trainer::dropout(graph_, rows, result_.step_input, rate, stream),
                 graph_.shape(x));
}

TensorId Lowering::noise(const TensorSpec& spec, NoiseKind distribution) {
  const std::uint32_t stream = next_draws().stream;
  const TensorId rows = trainer::noise(graph_, {by_sample(spec), spec.type}, result_.step_input,
                                       stream, distribution);
  return reshape(graph_, rows, spec.shape);
}

TensorIds Lowering::declare_objective(const OwnObjective& objective) {
  if (result_.own_objective || !frame_.is_output || result_.inputs.size() > 1) {
    throw InputError(
        "brings its own losses, so it must be the only output of a model with one input.",
        "Remove the other inputs, and the layers after it or beside it.");
  }
  result_.own_objective = objective;
  for (const OwnTarget& target : objective.targets) {
    result_.own_targets.push_back(graph_.source({with_batch(samples_, target.shape), target.type}));
  }
  return result_.own_targets;
}

TensorId Lowering::mask_of(TensorId x) const {
  const auto entry = masks_.find(x);
  return entry == masks_.end() ? TensorId{} : entry->second;
}

TensorId Lowering::attached_mask_of(TensorId x) {
  if (!mask_of(x) || !unmasked_.contains(x)) return mask_of(x);
  const std::string line =
      "as in Keras since 3.10, a MultiHeadAttention takes the mask off its input, so later "
      "attention and the loss see the padding. To keep the mask, set that layer's takes_masks to "
      "false with 'replace'.";
  if (!is_among(line, result_.notes)) result_.notes.push_back(line);
  return {};
}

void Lowering::set_mask(TensorId y, TensorId mask) {
  if (mask) masks_[y] = mask;
}

std::optional<Lowering::Origin> Lowering::origin_of(TensorId x) const {
  const auto entry = origins_.find(x);
  return entry == origins_.end() ? std::nullopt : std::optional(entry->second);
}

void Lowering::follow_resized(TensorId x, TensorId y) {
  std::optional<Origin> origin = origin_of(x);
  if (!origin || x == y) return;
  origin->is_resized = true;
  set_origin(y, *origin);
}

}  // namespace trainer
