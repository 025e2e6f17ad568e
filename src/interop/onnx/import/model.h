#pragma once

#include <functional>

#include "base/config.h"
#include "interop/onnx/import/provenance.h"
#include "interop/torch/state_dict.h"

namespace trainer::onnx::importing {

/// In Keras's layout.
struct Weight {
  Shape shape;
  std::function<Floats()> values;
  Provenance origin;
  Learning learning = Learning::fixed;
  /// The file's arrays that it holds whole. They do not name their variable yet.
  std::vector<torch::StateArray> arrays;
  std::string layer;  ///< Set where another layer computes it, and it is no variable.
};

/// A layer of which the file does not say whether it trains, or that cannot train as it did.
struct DoubtfulLayer {
  std::string name, type;
  std::string array;  ///< The initializer that its weights come from.
  bool trains = false;
  std::string obstacle;  ///< Continues "the layer 'x' ...". Empty for a mere guess.
};

struct ImportedModel {
  Config definition;                      ///< As a YAML model would spell it.
  std::map<std::string, Weight> weights;  ///< By the variable's path.
  Names notes;                            ///< For the user.
  Names training_notes;
  std::vector<DoubtfulLayer> doubts;
};

/// Gives the shape of an input's samples, in the file's own order of axes, where the file's is not
/// to be used. It gets the name of the input's layer, its position, and the number of inputs.
using InputShapes =
    std::function<std::optional<Shape>(const std::string&, std::size_t, std::size_t)>;

/// Refuses all operators that it lacks at once.
ImportedModel import_model(const Path& path, const InputShapes& input_shapes);

/// Whether two trees hold the same values.
bool is_same(const Config& a, const Config& b);

}  // namespace trainer::onnx::importing
