# A Keras network with a shared branch says whether two pictures show the same kind of shape. It
# has two inputs and the data one picture a sample, so balanced pairs are drawn.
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
