# Trains a 3D Keras CNN to classify volumes as balls or boxes.
model: conv3d.json
input-shape: [32, 32, 32, 1]

data: ../shapes/volumes.npz
validation-split: 0.2

loss: sparse_categorical_crossentropy
metrics: [accuracy]
batch-size: 8
epochs: 10
