#pragma once

// A job's changes to a model. Each refuses a name or a pattern that fits no layer.

#include "model/description.h"

namespace trainer {

/// `replacements` maps a layer's name to another layer, to a list of layers, or to changed
/// arguments. The layer keeps its name and its inputs. Returns the paths of those that it changed.
Names replace_layers(ModelDescription& model, const Config& replacements);

/// A list of sizes for each of `count` inputs, from one shape for all or a list with one for each.
std::vector<Config> shapes_by_input(const Config& shapes, std::size_t count);
void set_input_shapes(ModelDescription& model, const Config& shapes);

// A pattern may hold * and ?, and fits a layer's name or its path within nested models; failing
// that, it may be a layer's type. What fits a model also fits all within it. A later pattern wins.

/// "!head" makes the layers that fit trainable again.
void freeze_layers(ModelDescription& model, const Config& patterns);

/// `factors` maps a pattern to a factor on the learning rate.
void set_rate_factors(ModelDescription& model, const Config& factors);

/// Every layer but batch norm then runs as in inference, also in training.
void switch_noise_off(ModelDescription& model);

}  // namespace trainer
