#include "interop/keras/export/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "interop/keras/export/agreement.h"
#include "interop/keras/export/formula.h"
#include "interop/keras/export/layer.h"
#include "interop/keras/json.h"
#include "model/layer_list.h"
#include "model/layer_names.h"

namespace trainer::keras {
namespace {

/// What is the same for a model and all that are nested in it.
struct Task {
  const Model& model;
  Version version;
  bool expands_formulas = true;
  std::map<std::string, Network::Finished> built;  ///< By path, for a Reuse in another model.
};

/// Where a layer lies.
struct Scope {
  std::string path;
  bool trainable = true;
  std::size_t folded_axes = 0;  ///< By the TimeDistributed layers that have this path too.

  std::string path_of(const std::string& name) const {
    return path.empty() ? name : path + "/" + name;
  }
};

bool is_model(const std::string& type) {
  const Arguments spelt(Config::scalar(type), "layer");
  return spelt.is("Sequential") || spelt.is("Functional") || spelt.is("Model");
}

/// What all calls of the layer have in common.
std::vector<Shape> input_shapes(const Model& model, const Scope& scope) {
  std::vector<Shape> common;
  for (const LayerShapes& call : model.describe()) {
    if (call.owner != scope.path) continue;
    if (common.empty()) common = call.inputs;
    for (std::size_t i = 0; i < std::min(common.size(), call.inputs.size()); ++i) {
      for (std::size_t a = 0; a < std::min(common[i].size(), call.inputs[i].size()); ++a) {
        if (common[i][a] != call.inputs[i][a]) common[i][a] = kFree;
      }
    }
  }
  for (Shape& shape : common) shape.erase(shape.begin(), shape.begin() + scope.folded_axes);
  // Behind such a RandomCrop, images have one size in training and another in prediction.
  const auto keeps_whole = [](const Config& value) {
    return value.key == "inference" && value.text == "whole";
  };
  for (Shape& shape : common) {
    if (shape.size() == 3 && holds(model.definition(), keeps_whole)) shape[0] = shape[1] = kFree;
  }
  return common;
}

/// Writes one list of layers.
class ModelWriter {
 public:
  ModelWriter(Task& task, Scope scope, std::vector<Shape> input_shapes, Scalings scalings = {})
      : task_(task),
        scope_(std::move(scope)),
        input_shapes_(std::move(input_shapes)),
        scalings_(std::move(scalings)),
        network_(task.version) {}

  Network::Finished write(const Config& layers, const Config* outputs, const Origin& origin) {
    if (layer_type_name(Arguments(layers.items[0], "layer")) != "InputLayer") add_implied_inputs();
    for (const Config& spelling : layers.items) add(spelling);
    std::vector<Json> ends = outputs ? tensors_named(*outputs) : last_;
    for (std::size_t k = 0; k < scalings_.outputs.size(); ++k) {
      ends[k] = scaled(ends[k], scalings_.outputs[k], "original_units");
    }
    Network::Finished finished = network_.finish(origin, ends);
    finished.outline.path = scope_.path;
    finished.outline.trainable = scope_.trainable;
    if (!scope_.trainable) finished.saved["config"]["trainable"] = false;
    return finished;
  }

 private:
  /// A layer that has been added, and can be called.
  struct Callable {
    std::string type, name;
    std::string formula;   ///< Of an Expression, whose operations are added at each call.
    std::string follower;  ///< A layer that completes its work.
  };

  void add_implied_inputs() {
    for (std::size_t i = 0; i < input_shapes_.size(); ++i) {
      // The model's own has a name like any layer's.
      const std::string name = scope_.path.empty() ? names_.add("InputLayer", nullptr) : "input";
      last_.push_back(add_input(name));
      if (scope_.path.empty()) calls_.emplace_back(Callable{}, last_.back());
    }
  }

  Json add_input(const std::string& name) {
    const std::size_t i = input_count_++;
    const Json input = network_.add_input(name, input_shapes_.at(i));
    return i < scalings_.inputs.size() ? scaled(input, scalings_.inputs[i], "preprocessing")
                                       : input;
  }

  Json scaled(const Json& x, const Scaling& scaling, const std::string& name) {
    if (scaling.scale.empty()) return x;
    const auto numbers = [](const auto& all) { return all.size() == 1 ? Json(all[0]) : Json(all); };
    const Json layer =
        saved_object(task_.version, "keras.layers", "Rescaling",
                     {{"scale", numbers(scaling.scale)}, {"offset", numbers(scaling.offset)}});
    return network_.call(network_.add_layer(name, layer, Outline{"", "Rescaling"}),
                         Json::array({x}));
  }

  std::vector<Json> tensors_named(const Config& given) const {
    std::vector<Json> tensors;
    for (const std::string& name : given.names()) {
      const std::size_t end = names_.find(name) ? name.size() : name.rfind(':');
      const auto output = end < name.size() ? parse_integer(name.substr(end + 1)).value() : 0;
      tensors.push_back(
          Network::other_output(calls_[names_.find(name.substr(0, end)).value()].second, output));
    }
    return tensors;
  }

  void add(const Config& spelling) {
    const std::string type = layer_type_name(Arguments(spelling, "layer"));
    const Config& arguments = arguments_of(spelling);
    const std::string name = names_.add(type, arguments.find("name"));
    Callable layer{type, name};
    if (type == "InputLayer") {
      last_ = {add_input(name)};
    } else {
      if (type == "Reuse") {
        layer = reuse(arguments.at("layer").text, name);
      } else if (type == "Expression" && task_.expands_formulas) {
        layer.formula = arguments.at("formula").text;
      } else if (type == "RandomCrop" && task_.expands_formulas) {
        layer = add_random_crop(arguments, name);
      } else {
        Network::Finished built = build(spelling, {scope_.path_of(name), scope_.trainable});
        // Keras 3 loses track of the calls of a layer that two models share, so it gets copies.
        if (task_.version.major == 2) built.saved["shared_object_id"] = task_.built.size() + 1;
        layer.name = network_.add_layer(name, built.saved, built.outline);
        task_.built[scope_.path_of(name)] = std::move(built);
      }
      const Config* inputs = arguments.find("inputs");
      last_ = {call(layer, inputs ? tensors_named(*inputs) : last_, arguments.find("training"))};
    }
    calls_.emplace_back(layer, last_[0]);
  }

  Callable add_random_crop(const Config& arguments, const std::string& name) {
    Names added;
    for (const Config& spelling : random_crop_layers(arguments, task_.version)) {
      const Network::Finished built = build(spelling, {scope_.path_of(name), scope_.trainable});
      added.push_back(network_.add_layer(name, built.saved, built.outline));
    }
    return {
        .type = "RandomCrop", .name = added.at(0), .follower = added.size() > 1 ? added[1] : ""};
  }

  Callable reuse(const std::string& wanted, const std::string& name) {
    if (const auto own = names_.find(wanted); own && *own < calls_.size()) {
      return calls_[*own].first;
    }
    const auto earlier = task_.built.find(wanted);
    if (earlier == task_.built.end()) {
      throw InputError(
          fmt::format("{} reuses {} from another model, which cannot be saved for Keras.",
                      in_quotes(name), in_quotes(wanted)),
          "Name the layer that has the weights, or repeat an Expression.");
    }
    const auto& [saved, outline] = earlier->second;
    return {outline.type, network_.add_layer(name, saved, outline)};
  }

  Json call(const Callable& layer, std::vector<Json> inputs, const Config* training) {
    if (!layer.formula.empty()) return add_formula(network_, layer.name, layer.formula, inputs);
    Json keywords = Json::object();
    if (training) keywords["training"] = training->boolean();
    static const Names kRecurrent{"LSTM", "GRU", "SimpleRNN", "Bidirectional"};
    if (task_.version.major == 3 && inputs.size() > 1 &&
        std::ranges::count(kRecurrent, layer.type) > 0) {
      keywords["initial_state"] = std::vector(inputs.begin() + 1, inputs.end());
      inputs.resize(1);
    }
    const Json y = network_.call(
        layer.name, Json::array({inputs.size() == 1 ? inputs[0] : Json(inputs)}), keywords);
    return layer.follower.empty() ? y : network_.call(layer.follower, Json::array({y}));
  }

  Network::Finished build(const Config& spelling, Scope scope) const {
    const std::string type = layer_type_name(Arguments(spelling, "layer"));
    const Config& arguments = arguments_of(spelling);
    if (const Config* own = arguments.find("trainable"); own && !own->boolean()) {
      scope.trainable = false;
    }
    const auto nest = [&](const Config& layers, const Config* outputs) {
      return ModelWriter(task_, scope, input_shapes(task_.model, scope))
          .write(layers, outputs, {.is_sequential = type == "Sequential"});
    };
    if (is_model(type)) return nest(arguments.at("layers"), arguments.find("outputs"));
    // Only a wrapper brings one here, and a wrapper takes a layer rather than operations.
    if (type == "Expression" && task_.expands_formulas) {
      return nest(Config::list({spelling}), nullptr);
    }

    Outline outline{"", type, scope.path, scope.trainable};
    if (type == "TimeDistributed") {
      ++scope.folded_axes;
      auto [saved, inner] = build(arguments.at("layer"), scope);
      outline.layers.push_back(std::move(inner));
      Config own = arguments;
      erase_keys(own, {"layer"});
      Json wrapper = saved_layer(task_.version, type, task_.expands_formulas ? own : Config{},
                                 scope.trainable);
      wrapper["config"]["layer"] = saved;
      return {wrapper, outline};
    }
    const Config* axis = arguments.find("axis");
    outline.has_scalars = type == "Normalization" && axis && axis->is_list() && axis->items.empty();
    return {saved_layer(task_.version, type, task_.expands_formulas ? arguments : Config{},
                        scope.trainable),
            outline};
  }

  Task& task_;
  Scope scope_;
  std::vector<Shape> input_shapes_;
  Scalings scalings_;
  Network network_;
  LayerNames names_;
  std::vector<std::pair<Callable, Json>> calls_;  ///< With its first output, for each name.
  std::vector<Json> last_;                        ///< What a layer without `inputs` reads.
  std::size_t input_count_ = 0;
};

Network::Finished write_model(Task task, const Origin& origin, const Scalings& scalings) {
  std::vector<Shape> shapes;
  for (const ModelInput& input : task.model.inputs()) shapes.push_back(input.shape);
  const Config& definition = task.model.definition();
  return ModelWriter(task, {}, shapes, scalings)
      .write(definition.is_map() ? definition.at("layers") : definition, definition.find("outputs"),
             origin);
}

}  // namespace

SavedModel saved_model(const Model& model, const Origin& origin, const Scalings& scalings) {
  require_same_predictions(model, origin.version);
  auto [saved, outline] = write_model({model, origin.version}, origin, scalings);
  constexpr bool kAsciiOnly = true;
  return {origin.version, saved.dump(-1, ' ', kAsciiOnly, Json::error_handler_t::replace),
          std::move(outline)};
}

Outline outline_of(const Model& model) { return write_model({model, {}, false}, {}, {}).outline; }

}  // namespace trainer::keras
