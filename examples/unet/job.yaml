# A Keras U-Net learns which pixels belong to a shape.
model: unet.json
input-shape: [null, null, 3]  # Its size then comes from the data.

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
