# Trains a Siamese Keras network to tell whether two images show the same kind of shape.
# The model takes two images, but the data holds single images. So trainer draws random pairs, half
# of which have the same class.
model: siamese.json

data: ../shapes/pictures.npz
inputs: images
targets: labels
rescale: 1/255
augment: [{Resizing: {height: 69, width: 69}}]
validation-split: 0.2

loss: binary_crossentropy
metrics: [accuracy, AUC]
batch-size: 32
epochs: 5
