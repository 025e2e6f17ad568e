model:
  layers:
    - Input: {shape: [5, 4, 2]}
    - Conv2D: {name: features, filters: 3, kernel_size: 3, padding: same, activation: tanh}
    - Conv2D: {name: mask, filters: 1, kernel_size: 1, activation: sigmoid}
    - GlobalAveragePooling2D: {inputs: [features]}
    - Dense: {name: kind, units: 3, activation: softmax}
  outputs: [mask, kind]
data: two_outputs.h5
weights: two_outputs.h5
inputs: x
targets: [mask, kind]
loss:
  mask: [{BinaryCrossentropy: {weight: 0.5}}, Dice]
  kind: sparse_categorical_crossentropy
loss-weights: [1, 0.3]
metrics:
  mask: [{BinaryIoU: {}}, AUC, {Recall: {thresholds: 0.4}}]
  kind: [accuracy]
optimizer: {SGD: {learning_rate: 0.3, momentum: 0.5}}
batch-size: 8
epochs: 2
no-shuffle: true
