#include "interop/onnx/import/walk.h"

#include "base/error.h"
#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Branch = std::shared_ptr<const Graph>;

const Rules& all_rules() {
  static const Rules kRules = [] {
    Rules rules;
    for (Rules some :
         {constant_rules(), elementwise_rules(), rearranging_rules(), reduction_rules(),
          window_rules(), resizing_rules(), weighted_rules(), recurrent_rules()}) {
      rules.merge(some);
    }
    return rules;
  }();
  return kRules;
}

constexpr std::string_view kPick = "SequenceAt";

bool has_graphs(const Node& node) { return node.op_type == "If" || node.op_type == "Loop"; }

/// Also those within an If or a Loop.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& attribute : node.attributes) {
      const auto* branch = std::get_if<Branch>(&attribute.second);
      if (branch && has_graphs(node)) for_each_node(**branch, visit);
    }
  }
}

std::string name_of(const Node& node) {
  return in_quotes(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

/// Whether a loop's body hands its input on as it is, as it does with weights.
bool hands_on(const Graph& body, const std::string& input, std::string output) {
  for (std::size_t n = body.nodes.size(); n-- > 0;) {
    const Node& node = body.nodes[n];
    if (node.op_type == "Identity" && node.outputs == Names{output}) output = node.inputs.at(0);
  }
  return output == input;
}

/// Zeros as (batch, units), from any flow. As a constant, they would fold weights away.
Flow zero_state(Call& call, const Flow& source, std::int64_t units) {
  const std::string one = call.add(
      "Expression", {{"formula", "zeros_like(batch_flatten(x)[:, :1])"}}, {source.layer}, "zero");
  return flow_of(call.add("RepeatVector", {{"n", units}}, {one}, "state"),
                 {source.batch(), units, 1}, {0, 1, 2});
}

/// Along a new first axis.
Flow stacked(Call& call, const Values& steps) {
  Flow first;
  Names layers;
  for (const Value& step : steps) {
    const auto* x = std::get_if<Flow>(&step);
    if (!x || x->is_folded) Call::refuse("collects something other than a result of each sample");
    const Flow one = reshaped(call, *x, with_batch(1, x->shape), x->batch_axis() + 1);
    if (layers.empty()) first = one;
    layers.push_back(arranged(call, one, first.order).layer);
  }
  if (layers.empty()) Call::refuse("takes no step");
  first.shape[0] = std::ssize(layers);
  return flow_of(layers.size() == 1
                     ? layers[0]
                     : call.add("Concatenate", {{"axis", first.place_of(0)}}, layers, "steps"),
                 first.shape, first.order);
}

/// The type matters for what is whole or true, since all layers compute in floats.
Values apply_rule(Call& call) {
  Values outputs = all_rules().at(call.op())(call);
  if (call.op().starts_with("Cast")) return outputs;
  for (Value& output : outputs) {
    if (auto* flow = std::get_if<Flow>(&output)) flow->type = result_type(call);
  }
  return outputs;
}

class Walk {
 public:
  Walk(const Model& model, const Provenances& provenances, const Constants& initializers)
      : context_{.provenances = provenances,
                 .opset = model.opset,
                 .is_from_pytorch = model.producer == "pytorch"},
        values_(initializers.begin(), initializers.end()) {
    // Weights may be turned and cast a few times on their way to their node.
    constexpr std::int64_t kCopies = 8;
    for (const auto& entry : initializers) {
      context_.allowance += kCopies * std::ssize(entry.second.tensor->floats);
    }
    for (const Port& output : model.graph.outputs) ++context_.readers[output.name];
    for_each_node(model.graph, [&](const Node& node) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const bool reads_values = node.op_type != "Shape" && (node.op_type != "CastLike" || i == 0);
        if (!node.inputs[i].empty()) context_.readers[node.inputs[i]] += reads_values ? 1 : 0;
      }
    });
  }

  void add_input(const InputPort& input, Probe probe) {
    Shape shape = *input.port.shape;
    Axes order = input.channels_first ? channels_last(shape.size()) : axes_between(0, shape.size());
    std::swap(order[0], order[input.batch_axis]);
    Config sample = Argument::spelt(without_batch(permuted(shape, order)));
    for (Config& size : sample.items) {
      if (size.text == std::to_string(kFree)) size = {};
    }
    if (shape[input.batch_axis] == kFree) shape[input.batch_axis] = probe.batch;
    context_.has_free_sizes |= std::ranges::count(shape, kFree) > 0;
    std::ranges::replace(shape, kFree, probe.size);
    Flow x =
        flow_of(context_.layers.add({"Input", map_of({{"shape", sample}}), {}, {}, input.layer}),
                shape, order);
    x.type = input.port.type;
    if (input.channels_first) draft_.channels_first.push_back(x.layer);
    if (input.batch_axis != 0) note_batch_axis(input.port.name, input.batch_axis);
    values_[input.port.name] = any_input_ = x;
  }

  void run(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const auto refuse = [&](const std::string& cause, const std::string& remedy) {
        throw InputError(fmt::format("the node {} ({}) {}", name_of(node), node.op_type, cause),
                         remedy);
      };
      try {
        apply(node);
      } catch (const InputError& error) {
        refuse(error.what(), error.remedy());
      } catch (const std::out_of_range&) {
        refuse("has inputs or attributes that do not fit each other.", "");
      }
    }
  }

  void add_output(const Port& port) {
    const auto* given = std::get_if<Flow>(&values_[port.name]);
    if (!given) {
      throw InputError(
          fmt::format("the output {} does not come from the data.", in_quotes(port.name)),
          "Export the model without it.");
    }
    const Node node{.op_type = "Output"};
    Call call(node, {}, context_);
    Axes order = axes_between(0, given->rank());
    std::erase(order, given->batch_axis());
    order.insert(order.begin(), given->batch_axis());
    // Losses need the classes last, so a map of them stays as it is computed.
    const bool is_map = given->rank() >= 3 && given->batch_axis() == 0 && !given->is_folded &&
                        (given->order == channels_last(given->rank()) ||
                         (given->rank() >= 4 && given->shape[1] == 1 && given->shape.back() > 1));
    std::string layer = arranged(call, *given, is_map ? channels_last(given->rank()) : order).layer;
    const bool is_taken =
        std::ranges::count(draft_.outputs, layer) > 0 || context_.layers.at(layer).type == "Input";
    if (is_taken) layer = call.add("Identity", {}, {layer});
    if (is_map) draft_.channels_first.push_back(layer);
    if (given->batch_axis() != 0) note_batch_axis(port.name, given->batch_axis());
    draft_.outputs.push_back(layer);
  }

  Draft finish() && {
    context_.layers.finish(draft_.outputs, context_.provenances.merges_equal_arrays());
    draft_.layers = context_.layers.all();
    draft_.notes = context_.notes;
    return std::move(draft_);
  }

 private:
  void note_batch_axis(const std::string& name, std::size_t axis) {
    context_.notes.push_back(fmt::format(
        "{} has the batch on axis {}. Its arrays have the samples first, and then its other axes.",
        in_quotes(name), axis));
  }

  Value value_of(const std::string& name) {
    if (name.empty()) return {};
    const auto found = values_.find(name);
    if (found == values_.end()) {
      throw InputError(fmt::format("reads {}, which nothing before it gives.", in_quotes(name)),
                       "");
    }
    Value value = found->second;
    if (auto* flow = std::get_if<Flow>(&value)) flow->is_sole &= context_.readers[name] == 1;
    return value;
  }

  void apply(const Node& node) {
    Values inputs;
    for (const std::string& name : node.inputs) {
      const bool picks = node.op_type == kPick && inputs.empty();
      inputs.push_back(picks ? Value{} : value_of(name));
    }
    Call call(node, std::move(inputs), context_);
    if (++applied_ > kMaxNodes) {
      Call::refuse(fmt::format("brings the graph past {}, with its loops unrolled",
                               counted(kMaxNodes, "node")));
    }
    const Values outputs = node.op_type == "If"     ? choose(call)
                           : node.op_type == "Loop" ? unroll(call)
                           : node.op_type == kPick  ? pick(call)
                                                    : apply_rule(call);
    call.finish();
    if (node.op_type == "SplitToSequence") {
      sequences_[node.outputs.at(0)] = outputs;
      return;
    }
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      if (k < outputs.size()) {
        values_[node.outputs[k]] = outputs[k];
      } else if (call.is_read(k)) {
        Call::refuse(fmt::format("has its output {} read, which is not supported", k));
      }
    }
  }

  /// PyTorch writes `chunk` as a sequence, and picks each part from it.
  Values pick(Call& call) const {
    const Values& parts = sequences_.at(call.node().inputs.at(0));
    const std::int64_t place = call.tensor(1).integers.at(0);
    Value part = parts.at(place < 0 ? place + std::ssize(parts) : place);
    if (auto* flow = std::get_if<Flow>(&part)) flow->is_sole = false;
    return {part};
  }

  /// PyTorch asks in this way whether an axis can be squeezed.
  Values choose(Call& call) {
    const auto* yes = call.find<Branch>("then_branch");
    const auto* no = call.find<Branch>("else_branch");
    call.require(yes && no, "lacks a branch");
    return run_within(number_at(call.tensor(0), 0) != 0 ? **yes : **no);
  }

  /// Keras 3 writes a GRU in this way. The steps' layers come to share their weights.
  Values unroll(Call& call) {
    const auto* found = call.find<Branch>("body");
    call.require(found && call.input_count() >= 2, "lacks its body");
    const Graph& body = **found;
    for (auto& entry : values_) {
      if (auto* flow = std::get_if<Flow>(&entry.second)) flow->is_sole = false;
    }
    // The condition, and then what each step hands to the next.
    Values carried{call.has(1) ? call.value(1) : call.folded(integer_list({1}))};
    for (std::size_t i = 2; i < call.input_count(); ++i) {
      carried.push_back(first_state(call, body, i));
    }
    std::vector<Values> collected(body.outputs.size());
    const double most = call.has(0) ? number_at(call.tensor(0), 0) : kMaxNodes;
    for (std::int64_t step = 0; static_cast<double>(step) < most; ++step) {
      const auto* goes_on = std::get_if<Constant>(&carried[0]);
      if (!goes_on || ++applied_ > kMaxNodes) Call::refuse("takes no fixed number of steps");
      if (number_at(*goes_on->tensor, 0) == 0) break;
      values_[body.inputs.at(0).name] = call.folded({.type = Type::int64, .integers = {step}});
      for (std::size_t i = 0; i < carried.size(); ++i) {
        values_[body.inputs.at(i + 1).name] = carried[i];
      }
      const Values outputs = run_within(body);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        if (k >= carried.size()) {
          collected[k].push_back(outputs[k]);
        } else if (!hands_on(body, body.inputs[k + 1].name, body.outputs[k].name)) {
          carried[k] = outputs[k];
        }
      }
    }
    Values results(carried.begin() + 1, carried.end());
    for (std::size_t k = carried.size(); k < collected.size(); ++k) {
      results.emplace_back(stacked(call, collected[k]));
    }
    context_.notes.push_back(fmt::format(
        "the loop {} is unrolled, which is slower than a recurrent layer.", name_of(call.node())));
    return results;
  }

  Value first_state(Call& call, const Graph& body, std::size_t input) const {
    const Shape shape = call.shape(input);
    if (!call.is_constant(input) || !is_floating(call.type(input)) || shape.size() != 2 ||
        shape[0] != any_input_.batch() || !is_filled_with(call.tensor(input), 0) ||
        hands_on(body, body.inputs.at(input).name, body.outputs.at(input - 1).name)) {
      return call.value(input);
    }
    return reshaped(call, zero_state(call, any_input_, shape[1]), shape, 0);
  }

  Values run_within(const Graph& graph) {
    for (const Tensor& tensor : graph.initializers) {
      values_[tensor.name] = Constant{std::make_shared<const Tensor>(tensor),
                                      context_.provenances.of_initializer(tensor.name, tensor)};
    }
    for (const Port& port : graph.outputs) ++context_.readers[port.name];
    run(graph);
    Values outputs;
    for (const Port& port : graph.outputs) outputs.push_back(value_of(port.name));
    return outputs;
  }

  Context context_;
  std::map<std::string, Value> values_;
  std::map<std::string, Values> sequences_;
  Draft draft_;
  Flow any_input_;
  std::size_t applied_ = 0;
};

std::string likely_remedy(const std::string& op) {
  if (op.starts_with("Random") || op == "Bernoulli") return "Export the model after model.eval().";
  if (op == "GatherND") {
    return "If it comes from adaptive pooling, export at an input size that the pool divides "
           "evenly.";
  }
  return "Export the model without quantisation, post-processing or a runtime's own optimisations.";
}

}  // namespace

void require_known_operators(const Graph& graph) {
  constexpr std::size_t kMostLines = 40;
  std::map<std::string, std::vector<const Node*>> unknown;
  std::size_t count = 0;
  for_each_node(graph, [&](const Node& node) {
    ++count;
    const bool is_known =
        all_rules().contains(node.op_type) || has_graphs(node) || node.op_type == kPick;
    if (node.domain.empty() && is_known) return;
    unknown[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type].push_back(&node);
  });
  if (count > kMaxNodes) {
    throw InputError(fmt::format("the graph has {}, and the limit is {}.", counted(count, "node"),
                                 with_commas(kMaxNodes)),
                     "Use a smaller model.");
  }
  if (unknown.empty()) return;
  Names lines;
  for (const auto& [name, nodes] : unknown) {
    lines.push_back(lines.size() == kMostLines
                        ? "..."
                        : fmt::format("{} in {}, first {}", in_quotes(name),
                                      counted(std::ssize(nodes), "node"), name_of(*nodes[0])));
    if (lines.size() > kMostLines) break;
  }
  throw InputError(fmt::format("{} cannot be imported:\n- {}",
                               counted(std::ssize(unknown), "operator"), join(lines, "\n- ")),
                   "docs/onnx.md lists those that can. " + likely_remedy(unknown.begin()->first));
}

Draft walk(const Model& model, const Provenances& provenances, const Constants& initializers,
           const std::vector<InputPort>& inputs, Probe probe) {
  Walk walk(model, provenances, initializers);
  for (const InputPort& input : inputs) {
    const std::int64_t batch = (*input.port.shape)[input.batch_axis];
    if (batch != kFree) probe.batch = batch;
  }
  for (const InputPort& input : inputs) walk.add_input(input, probe);
  walk.run(model.graph);
  for (const Port& output : model.graph.outputs) walk.add_output(output);
  return std::move(walk).finish();
}

}  // namespace trainer::onnx::importing
