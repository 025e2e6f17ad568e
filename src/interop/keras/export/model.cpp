#include "interop/keras/export/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "interop/keras/export/agreement.h"
#include "interop/keras/export/formula.h"
#include "interop/keras/export/layer.h"
#include "interop/keras/json.h"
#include "model/layers/common.h"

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

  std::string path_of(const std::string& name) const { return layer_path(path, name); }
};

using LayerKind = LayerDescription::Kind;

/// What all calls of the layer have in common.
std::vector<Shape> input_shapes(const Model& model, const Scope& scope) {
  std::vector<Shape> common;
  for (const LayerShapes& call : model.describe()) {
    if (call.owner != scope.path) continue;
    if (common.empty()) common = call.inputs;
    if (common.size() == call.inputs.size()) free_where_different(common, call.inputs);
  }
  for (Shape& shape : common) shape.erase(shape.begin(), shape.begin() + scope.folded_axes);
  // Behind such a RandomCrop, images have one size in training and another in prediction.
  const auto keeps_whole = [](const LayerDescription& layer) {
    return text_of(layer.settings, "inference") == "whole";
  };
  for (Shape& shape : common) {
    if (shape.size() == 3 && model.description().any_layer(keeps_whole)) {
      shape[0] = shape[1] = kFree;
    }
  }
  return common;
}

/// For a layer that Keras has only as operations. Empty for any other.
std::string formula_of(const LayerDescription& layer) {
  if (layer.type == "Expression") return layer.settings.at("formula").text;
  if (layer.type == "Activation" && text_of(layer.settings, "activation") == "gelu_approximate") {
    return "0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))";
  }
  if (layer.type != "RMSNormalization" || text_of(layer.settings, "scale") != "false") return "";
  const Config *axes = layer.settings.find("axis"), *epsilon = layer.settings.find("epsilon");
  return fmt::format("x * rsqrt(mean(square(x), axis=[{}], keepdims=True) + {})",
                     axes ? join(axes->names()) : "-1", epsilon ? epsilon->text : "1e-6");
}

void require_in_keras(const LayerDescription& layer, const std::string& path,
                      const Version& version) {
  const Config* groups = layer.settings.find("groups");
  const bool is_new =
      is_among(layer.type, {"RMSNormalization", "GroupQueryAttention", "GroupedQueryAttention"});
  const bool is_ours =
      is_among(layer.type, {"ScaledDotProductAttention", "InTrainPhase", "WithMask"});
  const char* lack = is_ours || (is_new && version.major == 2) ? "no such layer"
                     : layer.settings.find("weight_inputs")
                         ? "no layer whose weights are tied to another's, or computed"
                     : layer.type.ends_with("Transpose") && groups && groups->integer(1) > 1
                         ? "no groups in such a layer"
                         : nullptr;
  if (!lack) return;
  throw InputError(fmt::format("layer {} ({}) cannot be saved for Keras {}, which has {}.",
                               in_quotes(path), layer.type, version.major, lack),
                   "Export the model to an .onnx file, or an imported one with --layout torch.");
}

/// Keras 3 wants a list for each of several cells.
Json nested_states(const Config& settings, const std::vector<Json>& states) {
  const Config* cell = settings.find("cell");
  const Config* stack = cell ? cell->find("StackedRNNCells") : nullptr;
  if (!stack) return states;
  Json nested = Json::array();
  auto state = states.begin();
  for (const Config& one : stack->at("cells").elements()) {
    const auto first =
        std::exchange(state, state + (Arguments(one, "cell").is("LSTMCell") ? 2 : 1));
    nested.push_back(state - first == 1 ? *first : Json(std::vector(first, state)));
  }
  return nested;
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

  Network::Finished write(const ModelDescription& model, const Origin& origin) {
    if (model.layers[0].kind != LayerKind::input) add_implied_inputs();
    for (const LayerDescription& layer : model.layers) {
      if (layer.type != "Weight" || !task_.expands_formulas || is_read(layer, model)) add(layer);
    }
    std::vector<Json> ends = tensors_of(model.outputs);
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

  static bool is_read(const LayerDescription& layer, const ModelDescription& model) {
    const auto next = model.layers.begin() + (&layer - model.layers.data()) + 1;
    const auto reads = [&](const LayerDescription& later) {
      return is_among(layer.name, later.inputs.names);
    };
    if (is_among(layer.name, model.outputs.names) || std::any_of(next, model.layers.end(), reads)) {
      return true;
    }
    if (next == model.layers.end()) return model.outputs.names.empty();
    return next->inputs.names.empty() && next->type != "Weight" && next->kind != LayerKind::input;
  }

  /// As the only row of an Embedding, which each sample looks up.
  Json add_weight(const LayerDescription& weight) {
    const Shape shape = read_shape(weight.settings.at("shape"));
    const auto saved = [&](const char* type, const Json& config) {
      return saved_object(task_.version, "keras.layers", type, config);
    };
    const bool trains =
        scope_.trainable && !weight.is_frozen() && text_of(weight.settings, "constant") != "true";
    const Json zero = add_formula(network_, weight.name + "_row",
                                  "zeros_like(batch_flatten(x)[:, :1])", {first_input_});
    const std::string table = network_.add_layer(
        weight.name,
        saved("Embedding",
              {{"input_dim", 1}, {"output_dim", element_count(shape)}, {"trainable", trains}}),
        Outline{"", "Embedding", scope_.path_of(weight.name), trains,
                Shape{1, element_count(shape)}});
    const std::string shaped =
        network_.add_layer(weight.name + "_shaped", saved("Reshape", {{"target_shape", shape}}),
                           Outline{"", "Reshape"});
    return network_.call(shaped, Json::array({network_.call(table, Json::array({zero}))}));
  }

  void add_implied_inputs() {
    for (std::size_t i = 0; i < input_shapes_.size(); ++i) {
      last_.push_back(add_input(scope_.path.empty() ? kImpliedInput : "input"));
      if (scope_.path.empty()) calls_[kImpliedInput].second = last_.back();
    }
  }

  Json add_input(const std::string& name) {
    const std::size_t i = input_count_++;
    const Json input = network_.add_input(name, input_shapes_.at(i));
    if (i == 0) first_input_ = input;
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

  std::vector<Json> tensors_of(const Connections& given) const {
    if (given.names.empty()) return last_;
    std::vector<Json> tensors;
    for (const std::string& name : given.names) {
      const std::size_t end = calls_.contains(name) ? name.size() : name.rfind(':');
      const auto output = end < name.size() ? parse_integer(name.substr(end + 1)).value() : 0;
      tensors.push_back(Network::other_output(calls_.at(name.substr(0, end)).second, output));
    }
    return tensors;
  }

  void add(const LayerDescription& description) {
    const std::string& name = description.name;
    const Config& settings = description.settings;
    Callable layer{description.type, name};
    if (description.kind == LayerKind::input) {
      last_ = {add_input(name)};
    } else if (layer.type == "Weight" && task_.expands_formulas) {
      last_ = {add_weight(description)};
    } else {
      if (description.kind == LayerKind::reuse) {
        layer = reuse(settings.at("layer").text, name);
      } else if (task_.expands_formulas && !formula_of(description).empty()) {
        layer.formula = formula_of(description);
      } else if (layer.type == "RandomCrop" && task_.expands_formulas) {
        layer = add_random_crop(description, name);
      } else {
        Network::Finished built = build(description, {scope_.path_of(name), scope_.trainable});
        // Keras 3 loses track of the calls of a layer that two models share, so it gets copies.
        if (task_.version.major == 2) built.saved["shared_object_id"] = task_.built.size() + 1;
        layer.name = network_.add_layer(name, built.saved, built.outline);
        task_.built[scope_.path_of(name)] = std::move(built);
      }
      last_ = {call(layer, tensors_of(description.inputs), settings)};
    }
    calls_[name] = {layer, last_[0]};
  }

  Callable add_random_crop(const LayerDescription& crop, const std::string& name) {
    Names added;
    for (const LayerDescription& layer : random_crop_layers(crop, task_.version)) {
      const Network::Finished built = build(layer, {scope_.path_of(name), scope_.trainable});
      added.push_back(network_.add_layer(name, built.saved, built.outline));
    }
    return {
        .type = "RandomCrop", .name = added.at(0), .follower = added.size() > 1 ? added[1] : ""};
  }

  Callable reuse(const std::string& wanted, const std::string& name) {
    if (const auto own = calls_.find(wanted); own != calls_.end()) return own->second.first;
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

  Json call(const Callable& layer, std::vector<Json> inputs, const Config& settings) {
    if (!layer.formula.empty()) return add_formula(network_, layer.name, layer.formula, inputs);
    Json keywords = Json::object();
    for (const char* key : {"training", "use_causal_mask", "return_attention_scores"}) {
      if (const Config* flag = settings.find(key)) keywords[key] = flag->boolean();
    }
    if (traits_of_layer(layer.type).names_inputs) {
      if (const Config* flag = settings.find("attention_mask"); flag && flag->boolean()) {
        keywords["attention_mask"] = inputs.back();
        inputs.pop_back();
      }
      keywords["value"] = inputs[inputs.size() > 1 ? 1 : 0];
      if (inputs.size() > 2) keywords["key"] = inputs[2];
      inputs.resize(1);
    }
    if (task_.version.major == 3 && inputs.size() > 1 && traits_of_layer(layer.type).is_recurrent) {
      keywords["initial_state"] = nested_states(settings, {inputs.begin() + 1, inputs.end()});
      inputs.resize(1);
    }
    const Json y = network_.call(
        layer.name, Json::array({inputs.size() == 1 ? inputs[0] : Json(inputs)}), keywords);
    return layer.follower.empty() ? y : network_.call(layer.follower, Json::array({y}));
  }

  Network::Finished build(const LayerDescription& layer, Scope scope) const {
    const std::string& type = layer.type;
    if (layer.is_frozen()) scope.trainable = false;
    const auto nest = [&](const ModelDescription& model) {
      return ModelWriter(task_, scope, input_shapes(task_.model, scope))
          .write(model, {.is_sequential = type == "Sequential"});
    };
    if (layer.kind == LayerKind::model) return nest(layer.nested);
    // Only a wrapper brings one here, and a wrapper takes a layer rather than operations.
    if (task_.expands_formulas && !formula_of(layer).empty()) {
      ModelDescription alone{{layer}};
      alone.layers[0].name = "expression";
      return nest(alone);
    }
    if (task_.expands_formulas) require_in_keras(layer, scope.path, task_.version);

    Outline outline{"", type, scope.path, scope.trainable};
    Json saved = saved_layer(task_.version, type,
                             task_.expands_formulas ? layer.settings : Config{}, scope.trainable);
    if (layer.kind == LayerKind::wrapper) {
      ++scope.folded_axes;
      Network::Finished inner = build(layer.nested.layers[0], scope);
      outline.layers.push_back(std::move(inner.outline));
      saved["config"]["layer"] = inner.saved;
    }
    const Config* axis = layer.settings.find("axis");
    if (type == "Attention" ||
        (type == "Normalization" && axis && axis->is_list() && axis->items.empty())) {
      outline.stored_shape = Shape{};
    }
    if (type == "MultiHeadAttention" && task_.version.major == 2 && task_.expands_formulas) {
      add_built_shapes(saved["config"], layer, scope);
    }
    return {saved, outline};
  }

  /// Keras 2 builds the layer from these as it loads.
  void add_built_shapes(Json& config, const LayerDescription& layer, const Scope& scope) const {
    std::vector<Shape> shapes = input_shapes(task_.model, scope);
    if (text_of(layer.settings, "attention_mask") == "true") shapes.pop_back();
    shapes.resize(3, shapes.back());
    std::size_t i = 0;
    for (const char* key : {"query_shape", "value_shape", "key_shape"}) {
      config[key] = Json::array({nullptr});
      for (const std::int64_t size : shapes[i++]) {
        config[key].push_back(size > 0 ? Json(size) : Json());
      }
    }
  }

  Task& task_;
  Scope scope_;
  std::vector<Shape> input_shapes_;
  Scalings scalings_;
  Network network_;
  std::map<std::string, std::pair<Callable, Json>> calls_;  ///< By name, with its first output.
  std::vector<Json> last_;  ///< What a layer without `inputs` reads.
  Json first_input_;
  std::size_t input_count_ = 0;
};

bool uses_class(const Json& saved, const char* name) {
  if (saved.contains("class_name") && saved["class_name"] == name) return true;
  const auto uses = [&](const Json& part) { return uses_class(part, name); };
  return saved.is_structured() && std::any_of(saved.begin(), saved.end(), uses);
}

Network::Finished write_model(Task task, const Origin& origin, const Scalings& scalings) {
  std::vector<Shape> shapes;
  for (const ModelInput& input : task.model.inputs()) shapes.push_back(input.shape);
  return ModelWriter(task, {}, shapes, scalings).write(task.model.description(), origin);
}

}  // namespace

SavedModel saved_model(const Model& model, const Origin& origin, const Scalings& scalings) {
  require_same_predictions(model, origin.version);
  auto [saved, outline] = write_model({model, origin.version}, origin, scalings);
  constexpr bool kAsciiOnly = true;
  return {origin.version, saved.dump(-1, ' ', kAsciiOnly, Json::error_handler_t::replace),
          std::move(outline), uses_class(saved, "__ellipsis__"),
          uses_class(saved, "TFOpLambda") || uses_class(saved, "SlicingOpLambda")};
}

Outline outline_of(const Model& model) { return write_model({model, {}, false}, {}, {}).outline; }

}  // namespace trainer::keras
