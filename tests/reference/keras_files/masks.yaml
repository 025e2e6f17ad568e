model:
  - Input: {shape: [5, 4, 2]}
  - Conv2D: {filters: 4, kernel_size: 3, padding: same, activation: relu}
  - BatchNormalization: {scale: false, epsilon: 0.01}
  - Dense: {units: 3, kernel_regularizer: {L1L2: {l1: 0.02, l2: 0.03}}}
loss: {SparseCategoricalCrossentropy: {from_logits: true, ignore_class: 255}}
optimizer: {SGD: {learning_rate: 0.1, momentum: 0.5, weight_decay: 0.1}}
batch-size: 10
epochs: 2
