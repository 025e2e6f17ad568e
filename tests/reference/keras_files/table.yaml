model:
  - Input: {shape: [6]}
  - Dense: {units: 5, activation: tanh}
  - Dense: {units: 4}
  - Activation: {activation: softmax}
loss: CategoricalCrossentropy
metrics: [accuracy]
optimizer: {SGD: {learning_rate: 0.1}}
callbacks:
  - ReduceLROnPlateau: {min_delta: 0.1, patience: 2, factor: 0.5, cooldown: 2, min_lr: 0.03}
  - EarlyStopping: {min_delta: 0.2, patience: 7}
batch-size: 11
epochs: 30
