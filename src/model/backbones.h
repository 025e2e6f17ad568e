#pragma once

// A backbone's line, such as `ResNet18: {weights: FILE}`, is short for a nested model of ordinary
// layers. So whatever edits, plans or exports a model needs to know nothing of it.

#include <functional>

#include "base/files.h"
#include "model/description.h"

namespace trainer {

/// Writes the lines out. A model that has none stays as it is.
void expand_backbones(ModelDescription& model);

struct Backbone {
  std::string path;  ///< Of its nested model.
  std::string type;
  std::string place;
  Path weights;                   ///< Empty for fresh ones.
  bool takes_raw_pixels = false;  ///< It counts on 0..255, and its line did not say so.
};

/// Of a model whose backbones are written out.
std::vector<Backbone> backbones_of(const ModelDescription& model);

/// Changes each `weights` argument in a model's config, or in a job's replacements.
void change_weight_paths(Config& layers, const std::function<Path(const std::string&)>& change);

/// `scaling` names what has changed the pixels before they reach the backbone.
[[noreturn]] void refuse_second_scaling(const Backbone& backbone, const std::string& scaling);

}  // namespace trainer
