#include "interop/keras/optimizer_state.h"

#include <algorithm>
#include <array>

#include "interop/keras/json.h"

namespace trainer::keras {
namespace {

/// In the order of `optimizer.variables`.
Names saved_arrays(const Hdf5Tree& tree, const std::map<std::string, Shape>& shapes) {
  Names names;
  if (tree.has("optimizer_weights")) {
    names = tree.texts("optimizer_weights", "weight_names");
    for (std::string& name : names) name.insert(0, "optimizer_weights/");
    std::erase_if(names, [&](const std::string& name) { return !shapes.contains(name); });
    return names;
  }
  while (shapes.contains("optimizer/vars/" + std::to_string(names.size()))) {
    names.push_back("optimizer/vars/" + std::to_string(names.size()));
  }
  return names;
}

/// Since Keras 2.11, Adam and Adadelta make both of a variable's arrays at once.
std::size_t interleaved_slots(const KerasFile& file, const Names& slots) {
  const Config* optimizer = file.training.find("optimizer_config");
  const Config* config = optimizer ? optimizer->find("config") : nullptr;
  const bool is_old = file.version.major == 2 && config && !config->find("use_ema");
  return !is_old && slots.size() > 1 && slots[0] != "velocity" ? 2 : 1;
}

}  // namespace

std::optional<OptimizerState> OptimizerState::read(const KerasFile& file, const Hdf5Tree& tree,
                                                   const Names& slot_names,
                                                   const Variables& variables,
                                                   const std::vector<std::size_t>& trained) {
  const std::map<std::string, Shape> shapes = tree.arrays();
  Names arrays = saved_arrays(tree, shapes);
  if (arrays.empty()) return OptimizerState{};
  // Up to Keras 2.2.5, only SGD and the Adams save their count.
  const bool is_counted = shapes.at(arrays[0]).empty();
  std::array<float, 1> iterations{1};
  if (is_counted) tree.read(arrays[0], iterations);
  if (!(iterations[0] >= 0 && iterations[0] < static_cast<float>(kMaxElements))) {
    return std::nullopt;
  }
  OptimizerState state{static_cast<std::int64_t>(iterations[0]), is_counted};
  if (state.iterations == 0 || slot_names.empty()) return state;

  // The other scalars follow from the settings and the count.
  std::erase_if(arrays, [&](const std::string& name) { return shapes.at(name).empty(); });
  // Up to Keras 2.3, Adam without AMSGrad still saves a stub of that slot for each variable.
  if (arrays.size() == (slot_names.size() + 1) * trained.size() && !arrays.empty() &&
      shapes.at(arrays.back()) == Shape{1}) {
    arrays.resize(slot_names.size() * trained.size());
  }
  if (arrays.size() != slot_names.size() * trained.size()) return std::nullopt;
  // Keras makes the weights' averages first, and we have them last.
  Names moments = slot_names;
  if (std::erase(moments, "average") > 0) {
    std::rotate(arrays.begin(), arrays.begin() + std::ssize(trained), arrays.end());
  }
  const std::size_t together = interleaved_slots(file, moments);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const bool is_interleaved = i < together * trained.size();
    const std::size_t slot = is_interleaved ? i % together : i / trained.size();
    const std::size_t variable = trained[is_interleaved ? i / together : i % trained.size()];
    const std::string& name = arrays[i];
    if (shapes.at(name) != variables[variable].shape) return std::nullopt;
    const auto read = [&tree, name](std::span<float> values) { tree.read(name, values); };
    state.slots.push_back({slot_names[slot], variable, {shapes.at(name), read}});
  }
  return state;
}

}  // namespace trainer::keras
