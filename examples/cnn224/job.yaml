# Trains a Keras CNN to classify 224 x 224 images as discs or squares, within a memory limit.
model: cnn224.json
replace: {dense_1: {units: 2}}  # A new head for two classes.
memory-limit: 1GiB

data: ../shapes/pictures.npz
inputs: images
targets: labels
rescale: 1/255
augment: [{Resizing: {height: 224, width: 224}}]
validation-split: 0.1

loss: sparse_categorical_crossentropy
metrics: [accuracy]
batch-size: 16
epochs: 2
