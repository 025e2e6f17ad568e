#pragma once

#include <functional>
#include <string>

#include "base/arguments.h"
#include "model/lowering.h"

namespace trainer {

struct LayerType {
  std::string name;
  std::function<Layer(Arguments&)> build;
  bool merges = false;  ///< It takes two or more inputs, and not exactly one.
};

/// Refuses an unknown name.
const LayerType& find_layer_type(const Arguments& arguments);

enum class Pool { max, average };

// Each is defined in the file of its name, whose first lines give its formula and shapes.
Layer activation_layer(Arguments& arguments);
Layer add_layer(Arguments& arguments);
Layer batch_normalization_layer(Arguments& arguments);
Layer concatenate_layer(Arguments& arguments);
Layer convolution_layer(Arguments& arguments, std::size_t rank);
Layer dense_layer(Arguments& arguments);
Layer dropout_layer(Arguments& arguments);
Layer flatten_layer(Arguments& arguments);
Layer global_pooling_layer(Arguments& arguments, std::size_t rank, Pool pool);
Layer pooling_layer(Arguments& arguments, std::size_t rank, Pool pool);
Layer rescaling_layer(Arguments& arguments);

}  // namespace trainer
