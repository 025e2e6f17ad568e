#pragma once

// Layers are named after the modules that they came from, as far as the file tells.

#include "formats/onnx.h"

namespace trainer::onnx::importing {

/// Without the characters that mean something in a list of layers.
std::string plain_name(std::string name);

/// "layer1.0.conv1", for a node whose leading weight is made from the initializer `origin`.
std::string weighted_name(const Node& node, const std::string& origin);

/// "pos_embed" or "wte.weight", for an array by itself.
std::string array_name(const Node& node, const std::string& origin);

/// "layer1.0.conv1". Empty where the node does not tell.
std::string module_of(const Node& node);

/// "layer1.0.add", or with a `role`, "layer1.0.conv1.pad".
std::string unweighted_name(const Node& node, const std::string& role);

}  // namespace trainer::onnx::importing
