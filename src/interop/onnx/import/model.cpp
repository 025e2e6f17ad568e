// The graph is walked with numbers for its free sizes, so that all arithmetic on shapes folds. A
// size stays free if other numbers lead to the same layers.

#include "interop/onnx/import/model.h"

#include <cmath>

#include "base/error.h"
#include "interop/onnx/import/limits.h"
#include "interop/onnx/import/module_state.h"
#include "interop/onnx/import/walk.h"

namespace trainer::onnx::importing {
namespace {

constexpr Probe kFirstProbe{3, 256};
constexpr Probe kSecondProbe{5, 384};
constexpr Probe kOddProbe{3, 251};  // Many models take no such size.

const char* const kFixTheSizes =
    "Fix the sizes with --input-shape, without the batch and in the file's order of axes.";

/// A Reshape can leave one size open.
void open_differing_size(Config& target, const Config& other) {
  if (target.items.size() != other.items.size()) return;
  for (std::size_t axis = 0; axis < target.items.size(); ++axis) {
    if (target.items[axis].text == other.items[axis].text) continue;
    target.items[axis].text = "-1";
    return;
  }
}

/// Fixed arrays may be computed from the sizes too.
bool have_same_constants(const DraftLayer& a, const DraftLayer& b) {
  return std::ranges::equal(a.weights, b.weights, [](const auto& one, const auto& other) {
    return one.second.learning != Learning::fixed || one.first.starts_with("moving_") ||
           std::ranges::equal(one.second.values(), other.second.values(),
                              [](float x, float y) { return !std::islessgreater(x, y); });
  });
}

void reconcile(Draft& draft, Draft other, bool has_free_sizes) {
  for (std::size_t i = 0; i < draft.layers.size(); ++i) {
    DraftLayer& layer = draft.layers[i];
    DraftLayer& twin = other.layers[std::min(i, other.layers.size() - 1)];
    if (layer.type == "Reshape" && twin.type == "Reshape") {
      open_differing_size(layer.arguments.items[0], twin.arguments.items[0]);
      open_differing_size(twin.arguments.items[0], layer.arguments.items[0]);
    }
    if (layer.type == twin.type && is_same(layer.arguments, twin.arguments) &&
        have_same_constants(layer, twin) &&
        (i + 1 < draft.layers.size() || other.layers.size() == draft.layers.size())) {
      continue;
    }
    throw InputError(
        fmt::format(
            "what the model does at {} depends on {}.", in_quotes(layer.name),
            has_free_sizes ? "the sizes that its input leaves free" : "the size of the batch"),
        has_free_sizes ? kFixTheSizes : "Export a model that treats each sample by itself.");
  }
}

Draft draft_for_all_sizes(Source& source) {
  bool has_free_sizes = false;
  for (const InputPort& input : source.inputs) {
    Shape sample = *input.port.shape;
    sample.erase(sample.begin() + input.batch_axis);
    has_free_sizes |= std::ranges::count(sample, kFree) > 0;
  }
  const auto walk_with = [&](Probe probe) {
    try {
      return walk(source, probe);
    } catch (const InputError& error) {
      if (!error.remedy().empty()) throw;
      if (!has_free_sizes) {
        throw InputError(error.what(), "Check the input's shape, or export the model again.");
      }
      throw InputError(fmt::format("with {} for its free sizes, {}", probe.size, error.what()),
                       kFixTheSizes);
    }
  };
  Draft draft = walk_with(kFirstProbe);
  const auto is_fixed = [](const InputPort& input) {
    return std::ranges::count(*input.port.shape, kFree) == 0;
  };
  if (std::ranges::all_of(source.inputs, is_fixed)) return draft;
  reconcile(draft, walk_with(kSecondProbe), has_free_sizes);
  if (!has_free_sizes) return draft;
  std::optional<Draft> odd;
  try {
    odd = walk_with(kOddProbe);
  } catch (const InputError&) {
    return draft;  // Its layers will refuse such sizes too.
  }
  reconcile(draft, std::move(*odd), true);
  return draft;
}

/// PyTorch's transformers take (steps, batch, features) by default, and nothing in a file says so.
/// With the steps taken for samples, attention mixes the samples.
Draft draft_for_any_batch_axis(Source& source, const InputShapes& input_shapes) {
  try {
    return draft_for_all_sizes(source);
  } catch (const InputError& refusal) {
    const auto is_softmax = [](const Node& node) { return node.op_type == "Softmax"; };
    if (std::ranges::none_of(source.model.graph.nodes, is_softmax)) throw;
    try {
      source.inputs = inputs_of(source.model.graph, input_shapes, true);
      Draft draft = draft_for_all_sizes(source);
      if (std::ranges::count(draft.layers, "ScaledDotProductAttention", &DraftLayer::type) > 0) {
        return draft;
      }
    } catch (const InputError&) {
      throw InputError(refusal);
    }
    throw;
  }
}

void set_origin(Config& config, const std::string& origin) {
  config.origin = origin;
  for (Config& item : config.items) {
    if (config.is_list()) item.key = config.key;
    set_origin(item, origin);
  }
}

ImportedModel spelt_out(const Draft& draft, const Path& path) {
  ImportedModel imported{.notes = draft.notes, .training_notes = draft.training_notes};
  Config layers = Config::list();
  std::string previous;
  for (const DraftLayer& layer : draft.layers) {
    Config arguments = map_of({{"name", layer.name}});
    if (!layer.inputs.empty() && layer.inputs != Names{previous}) {
      arguments.set("inputs", Argument::spelt(layer.inputs));
    }
    for (const Config& argument : layer.arguments.items) arguments.set(argument.key, argument);
    layers.items.push_back(map_of({{layer.type.c_str(), arguments}}));
    for (const auto& [name, weight] : layer.weights) {
      imported.weights[layer.name + "/" + name] = weight;
    }
    if (!layer.obstacle.empty() || (is_guess(layer.learning) && !layer.weights.empty())) {
      imported.doubts.push_back({layer.name, layer.type, layer.weights.begin()->second.origin.name,
                                 trains(layer.learning), layer.obstacle});
    }
    previous = layer.name;
  }
  imported.definition = map_of({{"layers", layers}, {"outputs", draft.outputs}});
  if (!draft.channels_first.empty()) {
    imported.definition.set("channels_first", Argument::spelt(draft.channels_first));
  }
  torch::StateDict state_dict = draft.state_dict;
  state_dict.file = std::filesystem::absolute(path);
  imported.definition.set("state_dict", state_dict.to_config());
  imported.definition.key = "model";
  set_origin(imported.definition, path.string());
  return imported;
}

Draft draft_of(Model model, const InputShapes& input_shapes) {
  if (model.opset < kOldestOpset || model.opset > kNewestOpset) {
    throw InputError(fmt::format("it has opset {}, and only {} to {} are read.", model.opset,
                                 kOldestOpset, kNewestOpset),
                     "Export it with opset 17, or convert it with onnx.version_converter.");
  }
  if (model.graph.outputs.empty()) throw InputError("it has no output.", "Export it again.");
  const Provenances provenances(model);
  Source source{model, provenances, {}, inputs_of(model.graph, input_shapes)};
  for (Tensor& tensor : model.graph.initializers) {
    const Provenance origin = provenances.of_initializer(tensor.name, tensor);
    const Constant array = fixed(std::move(tensor));
    source.initializers[array.tensor->name] = file_array(array.tensor->name, array.tensor, origin);
  }
  Draft draft = draft_for_any_batch_axis(source, input_shapes);
  add_state_dict(draft, model, provenances);
  const auto folded = std::ranges::find(draft.layers, true, &DraftLayer::is_folded);
  if (folded != draft.layers.end()) {
    draft.training_notes.push_back(fmt::format(
        "the exporter has folded parameters into the weights of {}, first {}, which train as they "
        "stand. {}",
        counted(std::ranges::count(draft.layers, true, &DraftLayer::is_folded), "layer"),
        in_quotes(folded->name), torch::kUnfoldedExport));
  } else if (draft.state_dict.status == torch::StateDict::Status::folded &&
             !provenances.has_lost_batch_norms()) {
    draft.training_notes.push_back(
        fmt::format("the exporter has folded parameters, which train as they stand, and cannot go "
                    "back into a state_dict. {}",
                    torch::kUnfoldedExport));
  }
  if (provenances.has_lost_batch_norms()) {
    draft.training_notes.emplace_back(
        "the exporter has folded batch norm into other layers, which train without it. Export with "
        "optimize=False to keep it.");
  }
  return draft;
}

}  // namespace

bool is_same(const Config& a, const Config& b) {
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(a.items, b.items, [](const Config& one, const Config& other) {
           return one.key == other.key && is_same(one, other);
         });
}

ImportedModel import_model(const Path& path, const InputShapes& input_shapes) {
  Model model = read(path);
  try {
    return spelt_out(draft_of(std::move(model), input_shapes), path);
  } catch (const InputError& error) {
    throw InputError(path.string() + ": " + error.what(), error.remedy());
  }
}

}  // namespace trainer::onnx::importing
