# Trains a DCGAN (Radford, Metz and Chintala, 2015) to draw clothes.
# The data is Zalando Research's Fashion-MNIST, from Debian's package dataset-fashion-mnist.
#
#   trainer examples/dcgan/job.yaml --out run
#   trainer predict --model run/last.h5 --network generator --samples 64 --out pictures/
networks:
  generator:
    - Input: {shape: [100]}
    - Dense: {units: 6272, use_bias: false}
    - Reshape: {target_shape: [7, 7, 128]}
    - BatchNormalization: {momentum: 0.9}
    - ReLU
    - Conv2DTranspose: {filters: 64, kernel_size: 4, strides: 2, padding: same, use_bias: false}
    - BatchNormalization: {momentum: 0.9}
    - ReLU
    - Conv2DTranspose: {filters: 1, kernel_size: 4, strides: 2, padding: same, activation: tanh}
  critic:
    - Input: {shape: [28, 28, 1]}
    - Conv2D: {filters: 64, kernel_size: 4, strides: 2, padding: same}
    - LeakyReLU: {negative_slope: 0.2}
    - Conv2D: {filters: 128, kernel_size: 4, strides: 2, padding: same, use_bias: false}
    - BatchNormalization: {momentum: 0.9}
    - LeakyReLU: {negative_slope: 0.2}
    - Flatten
    - Dense: {units: 1, activation: sigmoid}

data: /usr/share/datasets/fashion-mnist
mean: 127.5   # These two bring the pixels to the generator's range, -1 to 1.
deviation: 127.5

optimizer: {Adam: {learning_rate: 2e-4, beta_1: 0.5}}
phases:
  - train: critic
    loss: |
      fake = generator(random.normal(100))
      return binary_crossentropy(1, critic(x)) + binary_crossentropy(0, critic(fake))
  - train: generator
    loss: binary_crossentropy(1, critic(generator(random.normal(100))))
batch-size: 64
epochs: 2
