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

/// Null for an unknown name.
const LayerType* known_layer_type(const std::string& name);
/// Refuses an unknown name.
const LayerType& find_layer_type(const Arguments& arguments);

enum class Pool { max, average };
enum class Merge { add, subtract, multiply, average, maximum, minimum };

// The first lines of each file give its layers' formulas and shapes.

// activation.cpp
Layer activation_layer(Arguments& arguments);
Layer prelu_layer(Arguments& arguments);
Layer rectifier_layer(Arguments& arguments);
Layer softmax_layer(Arguments& arguments);
// augmentation.cpp
Layer augmentation_layer(Arguments& arguments);
// batch_normalization.cpp
Layer batch_normalization_layer(Arguments& arguments);
// bidirectional.cpp
Layer bidirectional_layer(Arguments& arguments);
// border.cpp
Layer center_crop_layer(Arguments& arguments);
Layer cropping_layer(Arguments& arguments, std::size_t rank);
Layer zero_padding_layer(Arguments& arguments, std::size_t rank);
// concatenate.cpp
Layer concatenate_layer(Arguments& arguments);
// convolution.cpp
Layer convolution_layer(Arguments& arguments, std::size_t rank);
Layer depthwise_layer(Arguments& arguments, std::size_t rank);
Layer separable_layer(Arguments& arguments, std::size_t rank);
Layer transposed_layer(Arguments& arguments, std::size_t rank);
// dense.cpp
Layer dense_layer(Arguments& arguments);
// dot.cpp
Layer dot_layer(Arguments& arguments);
// embedding.cpp
Layer embedding_layer(Arguments& arguments);
Layer masking_layer(Arguments& arguments);
// expression.cpp
Layer expression_layer(Arguments& arguments);
// group_normalization.cpp
Layer group_normalization_layer(Arguments& arguments);
Layer layer_normalization_layer(Arguments& arguments);
Layer unit_normalization_layer(Arguments& arguments);
// ../mask_rcnn/layer.cpp
Layer mask_rcnn_layer(Arguments& arguments);
// merge.cpp
Layer merge_layer(Arguments& arguments, Merge merge);
// noise.cpp
Layer dropout_layer(Arguments& arguments);
Layer gaussian_dropout_layer(Arguments& arguments);
Layer gaussian_noise_layer(Arguments& arguments);
Layer spatial_dropout_layer(Arguments& arguments, std::size_t rank);
// pooling.cpp
Layer global_pooling_layer(Arguments& arguments, std::size_t rank, Pool pool);
Layer pooling_layer(Arguments& arguments, std::size_t rank, Pool pool);
// recurrent.cpp
Layer recurrent_layer(Arguments& arguments);
// rescaling.cpp
Layer normalization_layer(Arguments& arguments);
Layer rescaling_layer(Arguments& arguments);
// reshape.cpp
Layer flatten_layer(Arguments& arguments);
Layer identity_layer(Arguments& arguments);
Layer permute_layer(Arguments& arguments);
Layer repeat_vector_layer(Arguments& arguments);
Layer reshape_layer(Arguments& arguments);
// resizing.cpp
Layer random_crop_layer(Arguments& arguments);
Layer resizing_layer(Arguments& arguments);
Layer up_sampling_layer(Arguments& arguments, std::size_t rank);
// time_distributed.cpp
Layer time_distributed_layer(Arguments& arguments, const LayerCall& inner);

}  // namespace trainer
