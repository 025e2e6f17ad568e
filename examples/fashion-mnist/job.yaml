# Trains a small CNN to classify images of clothes into ten classes.
# The data is Zalando Research's Fashion-MNIST, from Debian's package dataset-fashion-mnist.
model:
  - Input: {shape: [28, 28, 1]}
  - Rescaling: {scale: 1/255}
  - Conv2D: {filters: 32, kernel_size: 3, padding: same, activation: relu}
  - MaxPooling2D
  - Conv2D: {filters: 64, kernel_size: 3, padding: same, activation: relu}
  - MaxPooling2D
  - Flatten
  - Dense: {units: 128, activation: relu}
  - Dropout: {rate: 0.3}
  - Dense: {units: 10, activation: softmax}

# Both keys name the same folder. Training reads its train-* files, and validation its t10k-* files.
data: /usr/share/datasets/fashion-mnist
validation: /usr/share/datasets/fashion-mnist

loss: sparse_categorical_crossentropy
metrics: [accuracy]
batch-size: 128
epochs: 2
