// Keras's Random* layers. The loader applies them to the training samples, so in the graph they do
// what they do outside training: nothing, or for RandomCrop, what its `inference` says.

#include "model/layers/common.h"

namespace trainer {
namespace {

Layer augmentation_layer(Arguments& arguments) {
  const Layer crop = arguments.is("RandomCrop") ? random_crop_layer(arguments) : Layer{};

  // The loader reads and checks the arguments. Those that every layer has stay here.
  Config given = Config::map();
  given.origin = arguments.place();
  Names keys = arguments.unasked();
  if (crop) keys.insert(keys.end(), {"height", "width"});
  for (const std::string& key : keys) {
    if (key == "inputs" || key == "trainable" || key == "training") continue;
    if (const Config* value = arguments.find(key)) given.set(key, *value);
  }
  Config config = Config::map();
  config.origin = arguments.place();
  config.set(arguments.name(), given);

  return [=](Lowering& lowering, const TensorIds& inputs) {
    const auto origin = lowering.origin_of(inputs[0]);
    if (!origin && !lowering.may_train()) {
      return crop ? crop(lowering, inputs) : LayerOutputs(inputs[0]);
    }
    if (!origin) {
      throw InputError(
          "does not read one of the model's inputs, so the loader cannot apply it.",
          "Move it before all layers but Rescaling and Resizing, or replace it by Identity and "
          "list it under 'augment'.");
    }
    if (crop && origin->is_resized) {
      throw InputError(
          "follows a layer that changes the image's size, so the loader cannot apply it.",
          "Replace both by Identity, and list them under 'augment'.");
    }
    if (lowering.may_train()) {
      lowering.use_of(*origin).augmentations.push_back({config, origin->scale, origin->offset});
    }
    return crop ? crop(lowering, inputs) : LayerOutputs(inputs[0]);
  };
}

const LayerRegistration kAugmentationLayer({"RandomBrightness", "RandomColorJitter",
                                            "RandomContrast", "RandomCrop", "RandomFlip",
                                            "RandomHue", "RandomRotation", "RandomSaturation",
                                            "RandomShear", "RandomTranslation", "RandomZoom"},
                                           augmentation_layer, {.needs_batch = true});

}  // namespace
}  // namespace trainer
