#pragma once

#include <functional>
#include <string>

#include "base/arguments.h"
#include "model/lowering.h"

namespace trainer {

enum class Arity { one, several, any };

struct LayerType {
  std::string name;
  std::function<Layer(Arguments&)> build;
  LayerTraits traits;
  Arity arity = Arity::one;
};

inline constexpr LayerTraits kKeepsMask{.keeps_mask = true};
inline constexpr LayerTraits kDraws{.keeps_mask = true, .needs_batch = true};
inline constexpr LayerTraits kScales{.keeps_mask = true, .scales = true};

/// A constant of this type in a layer's own file is all that makes the layer known.
struct LayerRegistration {
  LayerRegistration(std::initializer_list<const char*> names, Layer (*build)(Arguments&),
                    LayerTraits traits = {}, Arity arity = Arity::one);
  /// For one to three spatial axes, with a `pattern` such as "Conv{}D".
  LayerRegistration(const char* pattern, Layer (*build)(Arguments&, std::size_t rank),
                    LayerTraits traits = {}, Arity arity = Arity::one);
};

/// Null for an unknown name.
const LayerType* known_layer_type(const std::string& name);
/// The plain ones for an unknown name.
LayerTraits traits_of_layer(const std::string& name);
/// Refuses an unknown name.
const LayerType& find_layer_type(const Arguments& arguments);

/// A wrapper has no registration, since the model's reader builds the layer within it.
Layer time_distributed_layer(Arguments& arguments, const LayerCall& inner, bool holds_batch_norm);

}  // namespace trainer
