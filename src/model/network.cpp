#include "model/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/setting_error.h"
#include "graph/operations/elementwise.h"
#include "model/layer_problems.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// What the builders of a model and of the models within it have in common.
struct SharedByLists {
  std::vector<LayerProblem> problems;
  std::map<std::string, LayerCall> calls_by_path;
  std::map<std::string, const LayerDescription*> descriptions;  ///< By the path of an owner.
};

/// For an argument that the description holds as a field. It still counts among those that the
/// layer takes, so that a misspelling of it is recognised.
void note_field(Arguments& arguments, const char* key, bool is_missing = false) {
  if (is_missing) arguments.require(key);
  arguments.find(key);
}

Shape read_sample_shape(const Config& value) {
  const std::string remedy = "Write one sample's shape, without the batch, like [28, 28, 1].";
  if (value.text.starts_with('(')) value.refuse("a list in square brackets", remedy);
  Shape shape = read_shape(value);
  if (shape.size() > kMaxSampleRank) {
    value.refuse(fmt::format("a list of at most {} sizes", kMaxSampleRank), remedy);
  }
  return shape;
}

void require_colours(const Shape& sample) {
  if (sample.size() == 3 && sample[2] == 3) return;
  throw InputError(
      fmt::format("takes RGB images of shape (height, width, 3), but gets {}.", to_string(sample)),
      "Give the Input 3 channels: grey image files are converted. Repeat a grey array with\n"
      "Concatenate: {inputs: [image, image, image]}.");
}

void drop_mask(LayerCall& call) {
  call.traits.keeps_mask = false;
  call.layer = [layer = call.layer](Lowering& lowering, const TensorIds& inputs) {
    TensorIds outputs = layer(lowering, inputs).tensors;
    // A mask belongs to a tensor, which other layers may still read with it.
    for (TensorId& y : outputs) {
      if (lowering.mask_of(y)) y = elementwise(lowering.graph(), ScalarOp::copy, {y});
    }
    return outputs;
  };
}

/// Builds the layers of one model, which may lie within another.
class ListBuilder {
 public:
  ListBuilder(std::string prefix, bool is_nested, SharedByLists& shared)
      : prefix_(std::move(prefix)), is_nested_(is_nested), shared_(shared) {}

  Network build(const ModelDescription& model) {
    for (const LayerDescription& layer : model.layers) add(layer);
    network_.outputs = model.outputs.names.empty() ? last_results() : ports_of(model.outputs);
    if (shared_.problems.empty()) refuse_unused_layers();
    return std::move(network_);
  }

 private:
  using Kind = LayerDescription::Kind;

  /// All but a call's name and inputs.
  void build(const LayerDescription& layer, Arguments& arguments, LayerCall& call) {
    call.traits.needs_batch = true;
    ListBuilder inner(call.name.empty() ? prefix_ : prefix_ + call.name + "/", true, shared_);
    if (layer.kind == Kind::model) {
      note_field(arguments, "layers", layer.nested.layers.empty());
      note_field(arguments, "outputs");
      const auto nested = std::make_shared<const Network>(inner.build(layer.nested));
      // What a backbone's line has left here. Only the number of channels concerns the graph.
      const bool is_backbone = arguments.find("backbone") != nullptr;
      if (is_backbone) arguments.find("weights");
      const bool takes_colours = is_backbone && arguments.boolean("raw_pixels", false);
      call.layer = [nested, takes_colours](Lowering& lowering, const TensorIds& inputs) {
        if (takes_colours) require_colours(without_batch(lowering.graph().shape(inputs[0])));
        return lowering.run(*nested, inputs);
      };
    } else if (layer.kind == Kind::wrapper) {
      note_field(arguments, "layer", layer.nested.layers.empty());
      call.layer = time_distributed_layer(arguments, inner.wrapped(layer.nested.layers[0]),
                                          layer.nested.any_layer(is_batch_norm));
    } else {
      const LayerType& type = find_layer_type(arguments);
      call.traits = type.traits;
      call.layer = counting_inputs(type.build(arguments), type.arity);
      if (const Config* given = arguments.find("weight_inputs")) {
        call.weight_inputs = given->names();
      }
      call.may_go_unread = type.traits.is_source && arguments.boolean("constant", false);
    }
    note_field(arguments, "trainable");
    note_field(arguments, "learning_rate_factor");
    call.trainable = !layer.is_frozen();
    call.rate_factor = static_cast<float>(layer.rate_factor.value_or(1));
    call.activity = read_regularizer(arguments, "activity_regularizer");
    call.sums_activity = arguments.choice("activity_reduction", {"mean", "sum"}) == 1;
    call.penalizes_frozen = arguments.boolean("penalize_frozen", true);
    if (!arguments.boolean("keeps_mask", true)) drop_mask(call);
    if (const Config* training = arguments.find("training")) call.training = training->boolean();
  }

  LayerCall wrapped(const LayerDescription& layer) {
    Arguments arguments = layer.arguments();
    LayerCall call{.type = layer.type, .place = layer.place};
    note_field(arguments, "name");
    arguments.find("input_shape");
    build(layer, arguments, call);
    arguments.finish();
    return call;
  }

  std::vector<LayerCall>& calls() { return network_.calls; }

  /// A wrapper or a nested model hands on what it gets, so only lowering knows the count.
  std::vector<Port> last_results() {
    std::vector<Port> ports(calls().back().traits.results);
    for (std::size_t k = 0; k < ports.size(); ++k) ports[k] = {calls().size() - 1, k};
    return ports;
  }

  static Layer counting_inputs(Layer layer, Arity arity) {
    return [layer = std::move(layer), arity](Lowering& lowering, const TensorIds& inputs) {
      if (arity == Arity::one ? inputs.size() != 1 : arity == Arity::several && inputs.size() < 2) {
        throw InputError(fmt::format("gets {}, but takes {}.", counted(std::ssize(inputs), "input"),
                                     arity == Arity::one ? "one" : "two or more"),
                         "Correct its 'inputs'. Layers such as Add and Concatenate join several.");
      }
      return layer(lowering, inputs);
    };
  }

  void append(const LayerCall& call) {
    positions_[call.name] = calls().size();
    calls().push_back(call);
  }

  void add(const LayerDescription& layer) {
    Arguments arguments = layer.arguments();
    const bool is_input = layer.kind == Kind::input;
    const Config* input_shape = is_input ? nullptr : arguments.find("input_shape");
    if (calls().empty() && !is_nested_ && !is_input) {
      if (!input_shape) {
        throw InputError(fmt::format("{}: the model starts with {}, so its input is unknown.",
                                     layer.place, in_quotes(layer.type)),
                         "Start it with a line like: - Input: {shape: [28, 28, 1]}");
      }
      append({.name = kImpliedInput,
              .type = "Input",
              .place = layer.place,
              .input_shape = read_sample_shape(*input_shape)});
    }
    note_field(arguments, "name");
    LayerCall call{layer.name, layer.name, is_input ? "Input" : layer.type, layer.place};
    bool is_built = false;
    try {
      complete(layer, arguments, call);
      is_built = true;
      arguments.finish();
    } catch (const InputError& error) {
      const bool is_known = layer.kind != Kind::plain || known_layer_type(layer.type) != nullptr;
      shared_.problems.push_back({prefix_ + layer.name, layer.type, is_known,
                                  is_built ? arguments.unasked() : blamed(layer, error), error});
    }
    append(call);
    if (!call.owner.starts_with('/')) call.owner = "/" + prefix_ + call.owner;
    shared_.descriptions.try_emplace(call.owner, &layer);
    shared_.calls_by_path[prefix_ + layer.name] = std::move(call);
  }

  static Names blamed(const LayerDescription& layer, const Error& error) {
    const auto* wrong = dynamic_cast<const SettingError*>(&error);
    return wrong && layer.settings.find(wrong->key) ? Names{wrong->key} : Names{};
  }

  void complete(const LayerDescription& layer, Arguments& arguments, LayerCall& call) {
    if (layer.kind == Kind::input) {
      const Config* shape = is_nested_ ? arguments.find("shape") : &arguments.require("shape");
      if (shape) call.input_shape = read_sample_shape(*shape);
      return;
    }
    if (layer.kind == Kind::reuse) {
      reuse(arguments, call);
    } else {
      build(layer, arguments, call);
    }
    if (call.traits.is_source) {
      if (layer.inputs.names.empty()) return;
      throw InputError(fmt::format("{}: a {} takes no inputs.", layer.place, call.type),
                       "Leave out its 'inputs'.");
    }
    const LayerType* type = known_layer_type(layer.type);
    const bool follows_last = layer.inputs.names.empty() && !calls().empty();
    note_field(arguments, "inputs", follows_last && type && type->arity == Arity::several);
    call.inputs = follows_last ? std::vector<Port>{{calls().size() - 1}} : ports_of(layer.inputs);
  }

  void reuse(Arguments& arguments, LayerCall& call) {
    const Config& wanted = arguments.require("layer");
    const auto elsewhere = shared_.calls_by_path.find(wanted.string());
    LayerCall again =
        positions_.contains(wanted.string()) || elsewhere == shared_.calls_by_path.end()
            ? calls()[find_call(wanted.place(), wanted.string())]
            : elsewhere->second;
    if (again.type == "Input") wanted.refuse("a layer other than an Input");
    again.name = call.name;
    again.place = call.place;
    again.inputs.clear();
    take_call_arguments(arguments, again);
    const Config* training = arguments.find("training");
    again.training = training ? std::optional(training->boolean()) : std::nullopt;
    call = std::move(again);
  }

  void take_call_arguments(Arguments& given, LayerCall& call) {
    LayerDescription layer = *shared_.descriptions.at(
        call.owner.starts_with('/') ? call.owner : "/" + prefix_ + call.owner);
    if (!call.layer || !layer.type.ends_with("Attention")) return;
    for (const std::string& key : kCallArguments) {
      const Config* value = given.find(key);
      layer.settings.set(key, value ? *value : Config{});
    }
    Arguments arguments = layer.arguments();
    const LayerType& type = find_layer_type(arguments);
    call.layer = counting_inputs(type.build(arguments), type.arity);
  }

  std::size_t find_call(const std::string& place, const std::string& name) {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    Names earlier;
    for (const LayerCall& call : calls()) earlier.push_back(call.name);
    throw InputError(fmt::format("{}: no earlier layer is named {}.", place, in_quotes(name)),
                     suggest(name, earlier));
  }

  std::vector<Port> ports_of(const Connections& given) {
    std::vector<Port> ports;
    for (const std::string& name : given.names) {
      const std::size_t colon = name.rfind(':');
      const auto output = positions_.contains(name) || colon == std::string::npos
                              ? std::nullopt
                              : parse_integer(name.substr(colon + 1));
      ports.push_back({find_call(given.place, output ? name.substr(0, colon) : name),
                       static_cast<std::size_t>(output.value_or(0))});
    }
    return ports;
  }

  void refuse_unused_layers() {
    std::vector<bool> used(calls().size());
    for (const Port port : network_.outputs) used[port.call] = true;
    for (const LayerCall& call : calls()) {
      for (const Port port : call.inputs) used[port.call] = true;
    }
    for (std::size_t i = 0; i < calls().size(); ++i) {
      if (used[i] || calls()[i].may_go_unread || (is_nested_ && !calls()[i].layer)) continue;
      throw InputError(
          fmt::format("{}: nothing reads the output of layer '{}'.", calls()[i].place,
                      calls()[i].name),
          "Name it in a later layer's inputs or in the model's outputs, or remove it.");
    }
  }

  std::string prefix_;
  bool is_nested_;
  SharedByLists& shared_;
  Network network_;
  std::map<std::string, std::size_t> positions_;  ///< Of the calls, by name.
};

/// What people type has a line, as in "job.yaml:12".
bool has_line(const std::string& place) {
  const std::size_t colon = place.rfind(':');
  return colon != std::string::npos && parse_integer(place.substr(colon + 1)).has_value();
}

}  // namespace

Network build_network(const ModelDescription& model) {
  SharedByLists shared;
  Network network = ListBuilder("", false, shared).build(model);
  if (shared.problems.empty()) return network;
  const std::string& place = model.layers.back().place;
  refuse_layers(shared.problems, has_line(place) ? place.substr(0, place.rfind(':')) : model.place,
                !has_line(place));
}

}  // namespace trainer
