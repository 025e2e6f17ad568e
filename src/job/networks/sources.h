#pragma once

// Where networks come from: the files that a job names, and a checkpoint that holds several.

#include "base/log.h"
#include "data/description.h"
#include "job/options.h"
#include "model/networks/recipe.h"

namespace trainer {

/// What a network may have, as a job with one model does.
const Names& network_keys();
void require_known_keys(const Config& map, const Names& known);

/// Each network as a map with `model`. Refuses too many, and names that cannot be called.
Config spelt_out(const Config& networks);

/// By --input-shape, or none.
std::vector<Shape> stated_shapes(const Config& settings);

/// Of a checkpoint's job: its networks, each with that checkpoint for its weights.
Config networks_in(const Config& saved, const Path& checkpoint);
/// The one that --network names. Refuses where that is open.
std::string chosen_network(const Config& settings, const Config& saved, const Path& checkpoint);
/// What that job would have been, had it trained only this network, as far as that is known.
Config job_of_network(const Config& saved, const std::string& name, const Path& checkpoint,
                      Log& log);

/// The data that an output has learnt to look like, if the networks got it as it was prepared.
std::optional<Description> what_it_imitates(const Recipe& recipe, const Config& settings,
                                            const ModelOutput& output);

}  // namespace trainer
