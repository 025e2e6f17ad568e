#include "train/first_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/checkpoint.h"
#include "keras/export/model.h"
#include "keras/optimizer_state.h"

namespace trainer {
namespace {

using keras::SavedArray;
using keras::SavedLayer;

class WeightReader {
 public:
  WeightReader(const Path& file, const Model& model, const Names& new_layers)
      : file_(file), variables_(model.variables()), new_layers_(new_layers) {}

  bool is_new(const std::string& path) const {
    return std::ranges::any_of(new_layers_, [&](const std::string& layer) {
      return path == layer || path.starts_with(layer + "/");
    });
  }

  void read(const std::vector<SavedLayer>& layers, std::uint64_t seed, const WeightBuffers& buffers,
            Log& log) const {
    require_fit(layers);
    Names kept;
    Names fresh;
    for (const SavedLayer& layer : layers) {
      const bool is_saved = fits(layer);
      if (is_new(layer.path)) (is_saved ? kept : fresh).push_back(in_quotes(layer.path));
      for (std::size_t i = 0; i < layer.variables.size(); ++i) {
        const Variable& variable = variables_[layer.variables[i]];
        const std::span<float> values = buffers(layer.variables[i]);
        if (is_saved) {
          layer.arrays[i].read(values);
          require_finite(variable, values);
        } else {
          variable.initializer.fill(values, variable.shape, seed, variable.path);
        }
      }
    }
    if (!fresh.empty()) log.note("new, and so without the file's weights: " + join(fresh) + ".");
    if (!kept.empty()) log.note("new, but with the file's weights, which fit: " + join(kept) + ".");
  }

 private:
  std::vector<Shape> needed(const SavedLayer& layer) const {
    std::vector<Shape> shapes;
    for (const std::size_t v : layer.variables) shapes.push_back(variables_[v].shape);
    return shapes;
  }

  bool fits(const SavedLayer& layer) const {
    return std::ranges::equal(layer.arrays, needed(layer), {}, &SavedArray::shape);
  }

  std::string misfit(const SavedLayer& layer) const {
    Names wanted;
    Names found;
    for (const std::size_t v : layer.variables) {
      wanted.push_back(in_quotes(variables_[v].path) + " " + to_string(variables_[v].shape));
    }
    for (const SavedArray& array : layer.arrays) found.push_back(to_string(array.shape));
    return fmt::format("the model needs {}; the file has {}", join(wanted),
                       found.empty() ? "none" : join(found));
  }

  void require_fit(const std::vector<SavedLayer>& layers) const {
    constexpr std::size_t kMostLines = 40;
    std::string lines;
    Names paths;
    for (const SavedLayer& layer : layers) {
      if (fits(layer) || is_new(layer.path)) continue;
      paths.push_back(layer.path);
      if (paths.size() <= kMostLines) lines += "\n- " + misfit(layer);
    }
    if (paths.empty()) return;
    const bool is_long = paths.size() > kMostLines;
    throw InputError(
        fmt::format("the weights in {} do not fit {}:{}{}", file_.string(),
                    counted(std::ssize(paths), "layer"), lines, is_long ? "\n- ..." : ""),
        is_long ? "Use the weights of this model."
                : fmt::format("Use the weights of this model. Or, to start those layers afresh, "
                              "add to the job file:\nnew-layers: [{}]",
                              join(paths)));
  }

  void require_finite(const Variable& variable, std::span<const float> values) const {
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    throw InputError(
        fmt::format("{} in {} holds NaN or infinity.", in_quotes(variable.path), file_.string()),
        "The file is damaged, or its training had diverged. Use an earlier one.");
  }

  const Path& file_;
  const Variables& variables_;
  const Names& new_layers_;
};

std::vector<SavedLayer> layers_in(const CheckpointFile& checkpoint, const Variables& variables) {
  std::vector<SavedLayer> layers;
  for (std::size_t v = 0; v < variables.size(); ++v) {
    const std::string& path = variables[v].path;
    const std::string owner = path.substr(0, path.rfind('/'));
    if (layers.empty() || layers.back().path != owner) layers.push_back({owner});
    layers.back().variables.push_back(v);
    const std::string name = "weights/" + path;
    const std::optional<Shape> shape = checkpoint.shape_of(name);
    if (!shape) continue;
    layers.back().arrays.push_back({*shape, [=, &checkpoint](std::span<float> values) {
                                      checkpoint.read(name, *shape, values.data());
                                    }});
  }
  return layers;
}

/// As in `model.trainable_variables`.
std::vector<std::size_t> trained_in_keras_order(const Model& model) {
  const keras::Outline outline = keras::outline_of(model);
  std::vector<std::size_t> trained;
  for (const keras::Leaf& leaf : keras::leaves_of(outline, model.variables())) {
    std::ranges::copy_if(leaf.variables, std::back_inserter(trained), [&](std::size_t v) {
      return model.variables()[v].role == Variable::Role::trainable &&
             std::ranges::count(trained, v) == 0;
    });
  }
  return trained;
}

}  // namespace

void set_first_weights(const FirstWeights& source, const WeightBuffers& buffers, Log& log) {
  const Variables& variables = source.model.variables();
  if (source.file.empty()) {
    for (std::size_t v = 0; v < variables.size(); ++v) {
      variables[v].initializer.fill(buffers(v), variables[v].shape, source.seed, variables[v].path);
    }
    return;
  }
  const WeightReader reader(source.file, source.model, source.new_layers);
  const std::optional<keras::KerasFile> from_keras = keras::KerasFile::open(source.file);
  if (!from_keras) {
    const CheckpointFile checkpoint(source.file);
    return reader.read(layers_in(checkpoint, variables), source.seed, buffers, log);
  }
  const Hdf5Tree tree = from_keras->open_weights();
  const keras::SavedWeights saved =
      keras::match_weights(*from_keras, tree, keras::outline_of(source.model), variables,
                           [&](const std::string& path) { return reader.is_new(path); });
  reader.read(saved.layers, source.seed, buffers, log);
  if (saved.unused_arrays == 0) return;
  log.note(fmt::format("{} has {} for which the model has no layer.", source.file.string(),
                       counted(static_cast<std::int64_t>(saved.unused_arrays), "weight array")));
}

std::int64_t take_optimizer_state(const FirstWeights& source, const Optimizer& optimizer,
                                  const SlotBuffers& buffers, Log& log) {
  const auto file = source.file.empty() ? std::nullopt : keras::KerasFile::open(source.file);
  if (!file) {
    throw InputError("--saved-optimizer needs the weights to come from a Keras file.",
                     "Leave it out. To go on with a run of trainer's, pass --resume.");
  }
  Names slots = optimizer.slot_names();
  // A centred RMSprop has that slot even where Keras's has none.
  if (slots.size() == 3 && slots[1] == "momentum" && optimizer.rule.beta_1 == 0) {
    std::erase(slots, "momentum");
  }
  const Hdf5Tree tree = file->open_weights();
  const auto state = keras::OptimizerState::read(*file, tree, slots, source.model.variables(),
                                                 trained_in_keras_order(source.model));
  if (state && state->iterations == 0) return 0;
  if (!state || optimizer.averaging) {
    log.note(fmt::format(
        "the optimizer starts afresh: its state in {} {}.", source.file.string(),
        optimizer.averaging ? "holds averaged weights" : "is not for the layers that train now"));
    return 0;
  }
  for (const keras::OptimizerState::Slot& slot : state->slots) {
    const std::span<float> values = buffers(slot.name, slot.variable);
    slot.array.read(values);
    // Keras's RMSprop subtracts its momentum, where its SGD and both of ours add it.
    if (slot.name == "momentum" && optimizer.rule.kind == kernels::UpdateRule::Kind::rmsprop) {
      std::ranges::transform(values, values.begin(), std::negate());
    }
  }
  log.say(fmt::format(
      "The optimizer goes on from its {} in Keras. To start it afresh, pass --optimizer",
      counted(state->iterations, "step")));
  return state->iterations;
}

}  // namespace trainer
