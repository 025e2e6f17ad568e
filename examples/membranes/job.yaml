# Trains a U-Net to segment cell membranes in electron micrographs.
# The data is the 30 slices of the ISBI 2012 challenge, with their masks:
# data/membrane in github.com/zhixuhao/unet.
#
#   trainer examples/membranes/job.yaml --data PATH/membrane
model: ../unet/unet.json
input-shape: [null, null, 1]

# Neighbouring slices look alike, so a random split would inflate the score. The last five slices
# are held out instead, and are validated as whole images.
validation-split: 1/6
split: last
rescale: 1/255
augment: [{RandomCrop: {height: 128, width: 128}}]
repeat: 32  # Takes 32 crops from each slice, or 800 in each epoch.

loss: binary_crossentropy
# Membranes are black in the masks, so they are class 0.
metrics: [{Dice: {target_class_ids: [0], name: membrane_dice}}]
batch-size: 8
max-steps: 300
