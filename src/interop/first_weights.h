#pragma once

#include <functional>
#include <span>

#include "base/log.h"
#include "kernels/optimizer.h"
#include "model/model.h"

namespace trainer {

/// One of several networks, with its own file.
struct NetworkStart {
  std::string name;
  Model model;
  Path weights;
  Names new_layers;
};

struct FirstWeights {
  const Path& file;  ///< Any file of weights. Without one, only backbones have files.
  const Model& model;
  const Names& new_layers;  ///< They start afresh, unless the file has weights that fit them.
  std::uint64_t seed;
  std::span<const NetworkStart> networks;  ///< Of a model that joins some, unless `file` has all.
};

/// Where the values of the model's variable at that position belong.
using WeightBuffers = std::function<std::span<float>(std::size_t)>;
/// Takes a variable's values in one of the optimizer's slots, by name.
using TakeSlot = std::function<void(const std::string&, std::size_t, std::span<float>)>;

/// Says what was loaded, left out and started afresh. Refuses, in one list, all layers whose
/// weights do not fit.
void set_first_weights(const FirstWeights& source, const WeightBuffers& buffers, Log& log);

bool has_pretrained_backbone(const Model& model);

/// Takes over the state of a Keras file's optimizer, and returns the number of its updates. Where
/// that state does not fit, it says so and changes nothing.
std::int64_t read_optimizer_state(const FirstWeights& source, const kernels::UpdateRule& rule,
                                  Names slots, const TakeSlot& take, Log& log);

}  // namespace trainer
