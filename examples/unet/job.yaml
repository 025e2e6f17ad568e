# Trains a Keras U-Net to segment shapes from their background.
model: unet.json
input-shape: [null, null, 3]  # The height and width are taken from the data.

data: ../shapes/pictures.npz
inputs: images
targets: masks
rescale: 1/255
augment: [RandomFlip]
validation-split: 0.1

loss: [binary_crossentropy, Dice]
metrics: [BinaryIoU]
batch-size: 8
epochs: 2
