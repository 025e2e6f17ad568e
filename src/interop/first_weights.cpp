#include "interop/first_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "interop/keras/export/model.h"
#include "interop/keras/optimizer_state.h"
#include "interop/weight_files.h"

namespace trainer {
namespace {

using keras::SavedArray;
using keras::SavedLayer;

bool lies_in(const std::string& path, const std::string& layer) {
  return path == layer || path.starts_with(layer + "/");
}

/// Such as "40 layers of 'backbone', 'head'".
std::string summary_of(const Names& paths) {
  constexpr std::size_t kMostNamed = 12, kMostOfOneModel = 3;
  Names parts;
  for (auto first = paths.begin(); first != paths.end();) {
    if (parts.size() == kMostNamed) {
      return fmt::format("{} and {} more", join(parts), paths.end() - first);
    }
    const std::string model = first->substr(0, first->find('/'));
    const auto end = std::find_if(first, paths.end(),
                                  [&](const std::string& path) { return !lies_in(path, model); });
    const bool is_many = static_cast<std::size_t>(end - first) > kMostOfOneModel;
    parts.push_back(is_many ? fmt::format("{} layers of {}", end - first, in_quotes(model))
                            : in_quotes(*first));
    first = is_many ? end : first + 1;
  }
  return join(parts);
}

/// Gives each layer the weights of the first file that fits it.
class WeightLoader {
 public:
  WeightLoader(const Variables& variables, const WeightBuffers& buffers, Log& log)
      : variables_(variables), buffers_(buffers), log_(log), is_set_(variables.size()) {}

  /// Layers that are new may do without. A file that is not announced is named only where it does
  /// not match the model.
  void load(const FileWeights& source, const IsNew& is_new, bool is_announced) {
    require_fit(source, is_new);
    Names loaded;
    Names left_out = source.left_out;
    for (const SavedLayer& layer : source.layers) {
      if (!fits(layer) || is_set_[layer.variables[0]]) {
        if (!layer.arrays.empty()) left_out.push_back(layer.path);
        continue;
      }
      for (std::size_t i = 0; i < layer.variables.size(); ++i) {
        read(source.file, layer.arrays[i], layer.variables[i]);
      }
      loaded.push_back(layer.path);
    }
    const std::string file = source.file.string();
    const bool is_plain = left_out.empty() && loaded.size() == source.layers.size();
    if (!loaded.empty() && (is_announced || !is_plain)) {
      log_.say(fmt::format("Loaded from {}: {}", file, summary_of(loaded)));
    }
    if (!left_out.empty()) {
      log_.note(fmt::format("left out of {}: {}.", file, summary_of(left_out)));
    }
  }

  /// Returns the layers that no file has served.
  Names initialize_rest(std::uint64_t seed) const {
    Names fresh;
    for (const SavedLayer& layer : weighted_layers(variables_)) {
      if (is_set_[layer.variables[0]]) continue;
      fresh.push_back(layer.path);
      for (const std::size_t v : layer.variables) {
        variables_[v].initializer.fill(buffers_(v), variables_[v].shape, seed, variables_[v].path);
      }
    }
    return fresh;
  }

  bool fits(const SavedLayer& layer) const {
    return std::ranges::equal(layer.arrays, layer.variables, {}, &SavedArray::shape,
                              [&](std::size_t v) { return variables_[v].shape; });
  }

 private:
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

  void require_fit(const FileWeights& source, const IsNew& is_new) const {
    constexpr std::size_t kMostLines = 40;
    std::string lines;
    Names paths;
    for (const SavedLayer& layer : source.layers) {
      if (fits(layer) || is_new(layer.path)) continue;
      paths.push_back(layer.path);
      if (paths.size() <= kMostLines) lines += "\n- " + misfit(layer);
    }
    if (paths.empty()) return;
    const bool is_long = paths.size() > kMostLines;
    throw InputError(
        fmt::format("the weights in {} do not fit {}:{}{}", source.file.string(),
                    counted(std::ssize(paths), "layer"), lines, is_long ? "\n- ..." : ""),
        is_long ? "Use the weights of this model."
                : fmt::format("Use the weights of this model. Or, to start those layers afresh, "
                              "add to the job file:\nnew-layers: [{}]",
                              join(paths)));
  }

  void read(const Path& file, const SavedArray& array, std::size_t variable) {
    const std::span<float> values = buffers_(variable);
    array.read(values);
    is_set_[variable] = true;
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    throw InputError(fmt::format("{} in {} holds NaN or infinity.",
                                 in_quotes(variables_[variable].path), file.string()),
                     "The file is damaged, or its training had diverged. Use an earlier one.");
  }

  const Variables& variables_;
  const WeightBuffers& buffers_;
  Log& log_;
  std::vector<bool> is_set_;
};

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

void set_each_network(const FirstWeights& source, const WeightBuffers& buffers, Log& log) {
  const Variables& all = source.model.variables();
  for (const NetworkStart& network : source.networks) {
    const auto is_its = [&](const Variable& variable) {
      return lies_in(variable.path, network.name);
    };
    const std::size_t first = std::ranges::find_if(all, is_its) - all.begin();
    // Two networks with the same layers must not start alike.
    set_first_weights(
        {network.weights, network.model, network.new_layers,
         stable_hash(network.name, source.seed)},
        [&](std::size_t v) { return buffers(first + v); }, log);
  }
}

}  // namespace

void set_first_weights(const FirstWeights& source, const WeightBuffers& buffers, Log& log) {
  if (source.file.empty() && !source.networks.empty()) {
    return set_each_network(source, buffers, log);
  }
  const Variables& variables = source.model.variables();
  const IsNew is_new = [&](const std::string& path) {
    return std::ranges::any_of(source.new_layers,
                               [&](const std::string& layer) { return lies_in(path, layer); });
  };
  WeightLoader loader(variables, buffers, log);
  const FileWeights trained =
      source.file.empty() ? FileWeights{} : open_weights(source.file, source.model, is_new);
  for (const Backbone& backbone : backbones_of(source.model.description())) {
    // Its classes may differ. Otherwise, even a backbone that is new must fit its own file.
    const IsNew may_differ = [&](const std::string& path) {
      return path == backbone.path + "/fc" ||
             std::ranges::any_of(source.new_layers, [&](const std::string& layer) {
               return layer.size() > backbone.path.size() && lies_in(path, layer);
             });
    };
    const auto is_lacking = [&](const SavedLayer& layer) {
      return lies_in(layer.path, backbone.path) && !may_differ(layer.path) && !loader.fits(layer);
    };
    // A trained model has its backbone's weights, so that file need not be there any more.
    const bool is_needed = source.file.empty() || (is_new(backbone.path) &&
                                                   std::ranges::any_of(trained.layers, is_lacking));
    if (is_needed && !backbone.weights.empty()) {
      loader.load(open_weights(backbone, variables), may_differ, true);
    }
  }
  if (!source.file.empty()) loader.load(trained, is_new, !is_checkpoint(source.file));
  const Names fresh = loader.initialize_rest(source.seed);
  if (!fresh.empty() && (!source.file.empty() || has_pretrained_backbone(source.model))) {
    log.note("started afresh, without the file's weights: " + summary_of(fresh) + ".");
  }
}

bool has_pretrained_backbone(const Model& model) {
  return std::ranges::any_of(backbones_of(model.description()),
                             [](const Backbone& backbone) { return !backbone.weights.empty(); });
}

std::int64_t read_optimizer_state(const FirstWeights& source, const kernels::UpdateRule& rule,
                                  Names slots, const TakeSlot& take, Log& log) {
  const auto file = source.file.empty() ? std::nullopt : keras::KerasFile::open(source.file);
  if (!file) {
    throw InputError("--saved-optimizer needs the weights to come from a Keras file.",
                     "Leave it out. To go on with a run of trainer's, pass --resume.");
  }
  // A centred RMSprop has that slot even where Keras's has none.
  if (rule.kind == kernels::UpdateRule::Kind::rmsprop && rule.beta_1 == 0) {
    std::erase(slots, "momentum");
  }
  const Hdf5Tree tree = file->open_weights();
  const auto state = keras::OptimizerState::read(*file, tree, slots, source.model.variables(),
                                                 trained_in_keras_order(source.model));
  if (state && state->iterations == 0) return 0;
  if (!state) {
    log.note(fmt::format(
        "the optimizer starts afresh: its state in {} is not for the layers that train now.",
        source.file.string()));
    return 0;
  }
  for (const keras::OptimizerState::Slot& slot : state->slots) {
    std::vector<float> values(element_count(source.model.variables()[slot.variable].shape));
    slot.array.read(values);
    // Keras's RMSprop subtracts its momentum, where its SGD and both of ours add it.
    if (slot.name == "momentum" && rule.kind == kernels::UpdateRule::Kind::rmsprop) {
      std::ranges::transform(values, values.begin(), std::negate());
    }
    take(slot.name, slot.variable, values);
  }
  log.say(fmt::format(
      "The optimizer goes on from its {} in Keras. To start it afresh, pass --optimizer",
      state->is_counted ? counted(state->iterations, "step") : "state"));
  return state->iterations;
}

}  // namespace trainer
