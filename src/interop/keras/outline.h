#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/variable.h"

namespace trainer::keras {

/// A model as Keras's weight files know it: nested layers, in the order of `model.layers`.
struct Outline {
  std::string name;  ///< In the file.
  std::string type;  ///< Its class.
  std::string path;  ///< What the names of its variables start with.
  bool trainable = true;
  std::optional<Shape> stored_shape;  ///< Of its variables, where Keras has them in another.
  std::vector<Outline> layers;        ///< A model's, or the one in a TimeDistributed.
};

/// A layer that holds no other.
struct Leaf {
  const Outline* layer;
  const Outline* top;  ///< The model's own layer that it is, or lies in.
  std::string group;   ///< In a .weights.h5 file, such as "layers/sequential/layers/dense_1".
  std::vector<std::size_t> variables;  ///< In the order of `layer.weights`.
};

/// In order. A layer that two nested models share comes twice, with the same variables.
std::vector<Leaf> leaves_of(const Outline& model, const Variables& variables);

/// Whether its group begins with a copy of its sublayer's kernel.
inline bool repeats_kernel(const Leaf& leaf) { return leaf.layer->type == "SpectralNormalization"; }

/// Where each of a leaf's variables lies below its group, such as "cell/vars/1".
Names places_in_group(const Leaf& leaf, const Variables& variables);

/// One of a leaf's variables.
struct LeafVariable {
  const Leaf* leaf;
  std::size_t variable;

  bool operator==(const LeafVariable&) const = default;
};

enum class Training { as_flagged, all, none };

/// The variables of `top` as an .h5 file has them: first those that train, and then the rest.
std::vector<LeafVariable> in_legacy_order(const std::vector<Leaf>& leaves, const Outline& top,
                                          const Variables& variables, Training training);

/// By its name: whether a weight comes before those of the layer that its own layer wraps.
bool is_wrappers_own(const std::string& name);

/// Whether Keras would train it in a layer that is not frozen.
bool is_learned(const Variable& variable);

}  // namespace trainer::keras
