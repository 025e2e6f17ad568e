#include "model/layer_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graph/operations/elementwise.h"
#include "model/layer_names.h"
#include "model/layer_problems.h"
#include "model/layers/common.h"

namespace trainer {
namespace {

/// What the readers of a model and of the models within it have in common.
struct ListReading {
  std::vector<LayerProblem> problems;
  std::map<std::string, LayerCall> calls_by_path;
};

bool is_input(const Arguments& arguments) {
  return arguments.is("Input") || arguments.is("InputLayer");
}

bool is_nested_model(const Arguments& arguments) {
  return arguments.is("Sequential") || arguments.is("Functional") || arguments.is("Model");
}

Shape read_sample_shape(const Config& value) {
  const std::string remedy = "Write one sample's shape, without the batch, like [28, 28, 1].";
  if (value.text.starts_with('(')) value.refuse("a list in square brackets", remedy);
  Shape shape;
  for (const Config& size : value.elements()) {
    shape.push_back(size.is_null() || size.text == "None" ? kFree : size.integer(1));
  }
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

/// Reads the layers of one model, which may lie within another.
class ListReader {
 public:
  ListReader(std::string prefix, bool is_nested, ListReading& reading)
      : prefix_(std::move(prefix)), is_nested_(is_nested), reading_(reading) {}

  Network read(const Config& layers, const Config* outputs) {
    if (!layers.is_list() || layers.items.empty() || layers.items.size() > kMaxLayers) {
      layers.refuse(fmt::format("a list of 1 to {} layers", with_commas(kMaxLayers)),
                    "Write each layer on a line that starts with '- '.");
    }
    for (const Config& spelling : layers.items) add(spelling);
    network_.outputs = outputs ? read_ports(*outputs) : last_results();
    if (network_.outputs.empty()) outputs->refuse("one name or more");
    if (reading_.problems.empty()) refuse_unused_layers();
    return std::move(network_);
  }

  /// All but a call's name and inputs.
  void build(Arguments& arguments, LayerCall& call) {
    const std::string prefix = call.name.empty() ? prefix_ : prefix_ + call.name + "/";
    if (is_nested_model(arguments)) {
      const auto nested = std::make_shared<const Network>(
          ListReader(prefix, true, reading_)
              .read(arguments.require("layers"), arguments.find("outputs")));
      // What a backbone's line has left here. Only the number of channels concerns the graph.
      const bool is_backbone = arguments.find("backbone") != nullptr;
      if (is_backbone) arguments.find("weights");
      const bool takes_colours = is_backbone && arguments.boolean("raw_pixels", false);
      call.layer = [nested, takes_colours](Lowering& lowering, const TensorIds& inputs) {
        if (takes_colours) require_colours(without_batch(lowering.graph().shape(inputs[0])));
        return lowering.run(*nested, inputs);
      };
    } else if (arguments.is("TimeDistributed")) {
      call.layer = time_distributed_layer(
          arguments, ListReader(prefix, true, reading_).wrapped(arguments.require("layer")));
    } else {
      const LayerType& type = find_layer_type(arguments);
      call.traits = type.traits;
      call.layer = counting_inputs(type.build(arguments), type.arity);
    }
    call.trainable = arguments.boolean("trainable", true);
    call.rate_factor = static_cast<float>(arguments.non_negative("learning_rate_factor", 1));
    call.activity = read_regularizer(arguments, "activity_regularizer");
    call.sums_activity = arguments.choice("activity_reduction", {"mean", "sum"}) == 1;
    call.penalizes_frozen = arguments.boolean("penalize_frozen", true);
    if (!arguments.boolean("keeps_mask", true)) drop_mask(call);
    if (const Config* training = arguments.find("training")) call.training = training->boolean();
  }

  LayerCall wrapped(const Config& spelling) {
    Arguments arguments(spelling, "layer");
    LayerCall call{.type = layer_type_name(arguments), .place = arguments.place()};
    arguments.find("name");
    arguments.find("input_shape");
    build(arguments, call);
    arguments.finish();
    return call;
  }

 private:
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

  void add(const Config& spelling) {
    Arguments arguments(spelling, "layer");
    const std::string type = layer_type_name(arguments);
    const Config* input_shape = is_input(arguments) ? nullptr : arguments.find("input_shape");
    if (calls().empty() && !is_nested_ && !is_input(arguments)) {
      if (!input_shape) {
        throw InputError(fmt::format("{}: the model starts with {}, so its input is unknown.",
                                     arguments.place(), in_quotes(type)),
                         "Start it with a line like: - Input: {shape: [28, 28, 1]}");
      }
      calls().push_back({.name = names_.add("InputLayer", nullptr),
                         .type = "Input",
                         .place = arguments.place(),
                         .input_shape = read_sample_shape(*input_shape)});
    }
    const std::string name = names_.add(type, arguments.find("name"));
    LayerCall call{name, name, is_input(arguments) ? "Input" : type, arguments.place()};
    bool is_built = false;
    try {
      complete(arguments, call);
      is_built = true;
      arguments.finish();
    } catch (const InputError& error) {
      reading_.problems.push_back({prefix_ + name, type, is_known(arguments),
                                   is_built ? arguments.unasked() : blamed(spelling, error),
                                   error});
    }
    calls().push_back(call);
    if (!call.owner.starts_with('/')) call.owner = "/" + prefix_ + call.owner;
    reading_.calls_by_path[prefix_ + name] = std::move(call);
  }

  static bool is_known(const Arguments& arguments) {
    return is_input(arguments) || is_nested_model(arguments) || arguments.is("Reuse") ||
           arguments.is("TimeDistributed") || known_layer_type(arguments.name()) != nullptr;
  }

  static Names blamed(const Config& spelling, const Error& error) {
    Names keys;
    for (const Config& argument : spelling.is_map() ? spelling.items[0].items : spelling.items) {
      const std::string_view cause = error.what();
      if (cause.starts_with(argument.subject() + " ")) keys.push_back(argument.key);
    }
    return keys;
  }

  void complete(Arguments& arguments, LayerCall& call) {
    if (is_input(arguments)) {
      const Config* shape = is_nested_ ? arguments.find("shape") : &arguments.require("shape");
      if (shape) call.input_shape = read_sample_shape(*shape);
      return;
    }
    if (arguments.is("Reuse")) {
      reuse(arguments, call);
    } else {
      build(arguments, call);
    }
    const LayerType* type = known_layer_type(arguments.name());
    const bool needs_names = type && type->arity == Arity::several && !calls().empty();
    if (const Config* given =
            needs_names ? &arguments.require("inputs") : arguments.find("inputs")) {
      call.inputs = read_ports(*given);
      if (call.inputs.empty()) given->refuse("one name or more");
    } else if (!calls().empty()) {
      call.inputs = {{calls().size() - 1}};
    }
  }

  void reuse(Arguments& arguments, LayerCall& call) {
    const Config& wanted = arguments.require("layer");
    const auto elsewhere = reading_.calls_by_path.find(wanted.string());
    LayerCall again = names_.find(wanted.string()).value_or(SIZE_MAX) < calls().size() ||
                              elsewhere == reading_.calls_by_path.end()
                          ? calls()[find_call(wanted, wanted.string())]
                          : elsewhere->second;
    if (again.type == "Input") wanted.refuse("a layer other than an Input");
    again.name = call.name;
    again.place = call.place;
    again.inputs.clear();
    const Config* training = arguments.find("training");
    again.training = training ? std::optional(training->boolean()) : std::nullopt;
    call = std::move(again);
  }

  std::size_t find_call(const Config& where, const std::string& name) {
    const std::optional<std::size_t> found = names_.find(name);
    if (found && *found < calls().size()) return *found;
    throw InputError(
        fmt::format("{}: no earlier layer is named {}.", where.place(), in_quotes(name)),
        suggest(name, {names_.all().begin(), names_.all().begin() + std::ssize(calls())}));
  }

  /// "lstm", or "lstm:1" for its second output.
  std::vector<Port> read_ports(const Config& given) {
    std::vector<Port> ports;
    for (const std::string& name : given.names()) {
      const std::size_t colon = name.rfind(':');
      const auto output = names_.find(name) || colon == std::string::npos
                              ? std::nullopt
                              : parse_integer(name.substr(colon + 1));
      ports.push_back({find_call(given, output ? name.substr(0, colon) : name),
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
      if (used[i] || (is_nested_ && !calls()[i].layer)) continue;
      throw InputError(
          fmt::format("{}: nothing reads the output of layer '{}'.", calls()[i].place,
                      calls()[i].name),
          "Name it in a later layer's inputs or in the model's outputs, or remove it.");
    }
  }

  std::string prefix_;
  bool is_nested_;
  ListReading& reading_;
  Network network_;
  LayerNames names_;
};

/// What people type has a line, as in "job.yaml:12".
bool has_line(const std::string& place) {
  const std::size_t colon = place.rfind(':');
  return colon != std::string::npos && parse_integer(place.substr(colon + 1)).has_value();
}

}  // namespace

std::string layer_type_name(const Arguments& arguments) {
  if (is_input(arguments)) return "InputLayer";
  const LayerType* type = known_layer_type(arguments.name());
  return type ? type->name : arguments.name();
}

Network read_network(const Config& definition) {
  if (definition.is_map()) {
    for (const Config& entry : definition.items) {
      if (entry.key == "layers" || entry.key == "outputs" || entry.key == "channels_first") {
        continue;
      }
      definition.refuse("a list of layers, or a map of 'layers' and 'outputs'",
                        "Write each layer on a line that starts with '- '.");
    }
  }
  const Config& layers = definition.is_map() ? definition.at("layers") : definition;
  ListReading reading;
  Network network = ListReader("", false, reading).read(layers, definition.find("outputs"));
  if (reading.problems.empty()) return network;
  const std::string place = layers.items.back().place();
  refuse_layers(reading.problems,
                has_line(place) ? place.substr(0, place.rfind(':')) : definition.place(),
                !has_line(place));
}

}  // namespace trainer
