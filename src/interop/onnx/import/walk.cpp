#include "interop/onnx/import/walk.h"

#include "base/error.h"
#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/obstacles.h"
#include "interop/onnx/import/rules.h"

namespace trainer::onnx::importing {
namespace {

using Branch = std::shared_ptr<const Graph>;

constexpr std::string_view kPick = "SequenceAt";

bool has_graphs(const Node& node) { return node.op_type == "If" || node.op_type == "Loop"; }

bool is_known(const Node& node) {
  return node.domain.empty() &&
         (has_rule(node.op_type) || has_graphs(node) || node.op_type == kPick);
}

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
    if (!x || x->merge) Call::refuse("collects something other than a result of each sample");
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

/// Folding stores a tied matrix a second time, transposed.
std::map<std::string, Value> with_tied_transposes(const Constants& initializers) {
  std::map<std::string, Value> values(initializers.begin(), initializers.end());
  for (const auto& [name, copy] : initializers) {
    const auto first = initializers.find(copy.origin.name);
    if (first == initializers.end() || first->first == name || first->second.shape().size() != 2) {
      continue;
    }
    const Constant turned = transposed(first->second, {1, 0});
    if (turned.shape() == copy.shape() && turned.tensor->floats == copy.tensor->floats) {
      values[name] = turned;
    }
  }
  return values;
}

class Walk {
 public:
  Walk(const Source& source, std::int64_t batch)
      : context_{.provenances = source.provenances,
                 .opset = source.model.opset,
                 .is_from_pytorch = source.model.producer == "pytorch",
                 .batch = batch,
                 .tied = source.tied,
                 .values = with_tied_transposes(source.initializers)} {
    const Model& model = source.model;
    // Weights may be turned and cast a few times on their way to their node.
    constexpr std::int64_t kCopies = 8;
    for (const auto& entry : source.initializers) {
      context_.allowance += kCopies * std::ssize(entry.second.tensor->floats);
    }
    for (const Port& output : model.graph.outputs) ++context_.readers[output.name];
    std::size_t count = 0;
    for_each_node(model.graph, [&](const Node& node) {
      if (++count > kMaxNodes) {
        throw InputError(fmt::format("the graph has more than {}, which is the limit.",
                                     counted(kMaxNodes, "node")),
                         "Use a smaller model.");
      }
      if (!is_known(node)) obstacles_.add_operator(node);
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
    context_.values[input.port.name] = any_input_ = x;
  }

  /// It goes on past a node that it must refuse, with all that does not depend on that.
  void run(const Graph& graph) {
    std::set<std::string> lost;
    const auto is_lost = [&](const std::string& name) { return lost.contains(name); };
    for (const Node& node : graph.nodes) {
      try {
        if (is_known(node) && std::ranges::none_of(node.inputs, is_lost) &&
            (obstacles_.is_empty() || !has_graphs(node))) {
          apply_and_name(node);
          continue;
        }
      } catch (const InputError& error) {
        if (!obstacles_.add_refusal(node, error)) break;
      }
      lost.insert(node.outputs.begin(), node.outputs.end());
    }
    obstacles_.refuse_any();
  }

  void add_output(const Port& port) {
    auto* given = std::get_if<Flow>(&context_.values[port.name]);
    if (!given || context_.layers.at(given->layer).is_shared) {
      throw InputError(
          fmt::format("the output {} does not come from the data.", in_quotes(port.name)),
          "Export the model without it.");
    }
    const Node node{.op_type = "Output"};
    Call call(node, {}, context_);
    const Shape seen = given->seen_shape();
    if (const auto one = std::ranges::find(seen, 1);
        given->hides_batch() && one - seen.begin() < 2 && one != seen.end()) {
      *given = reshaped(call, *given, seen, one - seen.begin());
    }
    Axes order = axes_between(0, given->rank());
    std::erase(order, given->batch_axis());
    order.insert(order.begin(), given->batch_axis());
    // Losses need the classes last, so a map of them stays as it is computed.
    const bool is_map = given->rank() >= 3 && given->batch_axis() == 0 && !given->merge &&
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

  Draft finish() {
    context_.layers.finish(draft_.outputs, context_.provenances.merges_equal_arrays());
    draft_.layers = context_.layers.all();
    draft_.notes = context_.notes;
    for (const auto& [name, value] : context_.values) {
      const auto* array = std::get_if<Constant>(&value);
      if (array && array->view && array->view->array == name) draft_.arrays[name] = *array;
    }
    return std::move(draft_);
  }

  const std::set<std::string>& tied() const { return context_.layers.tied(); }

 private:
  void note_batch_axis(const std::string& name, std::size_t axis) {
    context_.notes.push_back(fmt::format(
        "{} has the batch on axis {}. Its arrays have the samples first, and then its other axes.",
        in_quotes(name), axis));
  }

  Value value_of(const std::string& name) {
    if (name.empty()) return {};
    const auto found = context_.values.find(name);
    if (found == context_.values.end()) {
      throw InputError(fmt::format("reads {}, which nothing before it gives.", in_quotes(name)),
                       "");
    }
    Value value = found->second;
    if (auto* flow = std::get_if<Flow>(&value)) flow->is_sole &= context_.readers[name] == 1;
    return value;
  }

  void apply_and_name(const Node& node) {
    try {
      apply(node);
    } catch (const InputError& error) {
      throw InputError(about(node, error.what()), error.remedy());
    } catch (const std::out_of_range&) {
      throw InputError(about(node, "has inputs or attributes that do not fit each other."), "");
    }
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
    for (const std::string& output : node.outputs) context_.producers[output] = &node;
    if (const std::optional<Flow> y = recognised(call)) {
      context_.values[node.outputs.at(0)] = *y;
      return;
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
        context_.values[node.outputs[k]] = outputs[k];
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
    for (auto& entry : context_.values) {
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
      context_.values[body.inputs.at(0).name] =
          call.folded({.type = Type::int64, .integers = {step}});
      for (std::size_t i = 0; i < carried.size(); ++i) {
        context_.values[body.inputs.at(i + 1).name] = carried[i];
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
      context_.values[tensor.name] =
          file_array(tensor.name, std::make_shared<const Tensor>(tensor),
                     context_.provenances.of_initializer(tensor.name, tensor));
    }
    for (const Port& port : graph.outputs) ++context_.readers[port.name];
    for (const Node& node : graph.nodes) apply_and_name(node);
    Values outputs;
    for (const Port& port : graph.outputs) outputs.push_back(value_of(port.name));
    return outputs;
  }

  Context context_;
  Obstacles obstacles_;
  std::map<std::string, Values> sequences_;
  Draft draft_;
  Flow any_input_;
  std::size_t applied_ = 0;
};

}  // namespace

Draft walk(Source& source, Probe probe) {
  for (const InputPort& input : source.inputs) {
    const std::int64_t batch = (*input.port.shape)[input.batch_axis];
    if (batch != kFree) probe.batch = batch;
  }
  for (;;) {
    Walk walk(source, probe.batch);
    for (const InputPort& input : source.inputs) walk.add_input(input, probe);
    walk.run(source.model.graph);
    for (const Port& output : source.model.graph.outputs) walk.add_output(output);
    Draft draft = walk.finish();
    const std::size_t known = source.tied.size();
    source.tied.insert(walk.tied().begin(), walk.tied().end());
    if (source.tied.size() == known) return draft;
  }
}

}  // namespace trainer::onnx::importing
