# Finds cell membranes in electron micrographs, with a U-Net. The data is the ISBI 2012 challenge's
# 30 slices with their masks: data/membrane in github.com/zhixuhao/unet.
#
#   trainer examples/membranes/job.yaml --data PATH/membrane
model: ../unet/unet.json
input-shape: [null, null, 1]

# Neighbouring slices look alike, so the last five validate, whole.
validation-split: 1/6
split: last
rescale: 1/255
augment: [{RandomCrop: {height: 128, width: 128}}]
repeat: 32  # 800 crops an epoch.

loss: binary_crossentropy
metrics: [{Dice: {target_class_ids: [0], name: membrane_dice}}]  # The masks' membranes are black.
batch-size: 8
max-steps: 300
