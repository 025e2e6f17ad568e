model:
  - Input: {shape: [9, 8, 2]}
  - Conv2D: {filters: 4, kernel_size: [4, 3], strides: 2, padding: same, kernel_regularizer: L2}
  - BatchNormalization: {momentum: 0.8}
  - Activation: {activation: relu}
  - Conv2D: {filters: 4, kernel_size: 2, dilation_rate: [2, 1], padding: same, activation: tanh}
  - Add: {inputs: [activation, conv2d_1]}
  - Conv2D: {filters: 6, kernel_size: 3, groups: 2, padding: same, use_bias: false}
  - MaxPooling2D: {padding: same}
  - AveragePooling2D: {inputs: [add], pool_size: 3, strides: 2, padding: same}
  - Concatenate: {inputs: [max_pooling2d, average_pooling2d]}
  - Flatten
  - Dense: {units: 3, activation: softmax}
loss: SparseCategoricalCrossentropy
metrics: [accuracy]
class-weight: {0: 1, 1: 2.5, 2: 0.5}
optimizer: {SGD: {learning_rate: 0.02, momentum: 0.9, nesterov: true}}
batch-size: 10
epochs: 2
