model:
  - Input: {shape: [5, 6, 5, 1]}
  - Rescaling: {scale: 0.01, offset: -1}
  - Conv3D: {filters: 3, kernel_size: [2, 3, 3], strides: [1, 2, 1], padding: same}
  - BatchNormalization: {trainable: false}
  - MaxPooling3D: {padding: same}
  - Conv3D: {filters: 4, kernel_size: 2, activation: tanh}
  - AveragePooling3D: {pool_size: [2, 1, 2], strides: 1, padding: same}
  - GlobalAveragePooling3D
  - Dense: {units: 1, activation: sigmoid}
loss: BinaryCrossentropy
metrics: [accuracy]
optimizer: Adam
batch-size: 10
epochs: 2
