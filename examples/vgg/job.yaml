# Trains a VGG-like Keras network with batch norm to classify images as discs or squares.
model: vgg.json
replace: {dense_1: {units: 2}}  # A new head for two classes.

data: ../shapes/pictures.npz
inputs: images
targets: labels
rescale: 1/255
augment: [RandomFlip, {RandomTranslation: {height_factor: 0.1, width_factor: 0.1}}]
validation-split: 0.2

loss: sparse_categorical_crossentropy
metrics: [accuracy]
optimizer: {SGD: {learning_rate: 0.01, momentum: 0.9, clipnorm: 1}}
callbacks:
  - ReduceLROnPlateau: {patience: 3}
batch-size: 32
epochs: 5
