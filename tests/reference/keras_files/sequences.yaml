model:
  - Input: {shape: [14, 2], name: series}
  - Conv1D: {filters: 5, kernel_size: 4, padding: same, activation: tanh}
  - AveragePooling1D: {pool_size: 2, strides: 1}
  - Conv1D: {filters: 4, kernel_size: 3, strides: 2, activation: sigmoid}
  - MaxPooling1D: {pool_size: 3, strides: 2, padding: same}
  - GlobalMaxPooling1D: {name: peaks}
  - Input: {shape: [3], name: extra}
  - Concatenate: {inputs: [peaks, extra]}
  - Dense: {units: 2}
loss: MeanSquaredError
optimizer: {AdamW: {learning_rate: 0.01, weight_decay: 0.5}}
batch-size: 10
epochs: 2
