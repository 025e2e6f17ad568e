# Fine-tunes an ImageNet ResNet-18 on a folder that has a sub-folder of images for each class.
# The head has 40 units, for the 40 people in the ORL Database of Faces (Olivetti Research
# Laboratory; Samaria and Harter 1994). For other data, set 'units' to your number of classes.
#
#   launch/download-weights.sh resnet18.a1_in1k examples/fine-tune
#   trainer examples/fine-tune/job.yaml --data PATH/people
model:
  - Input: {shape: [112, 92, 3]}  # Images are resized to this, and grey ones become RGB.
  - ResNet18:                     # It takes pixels from 0 to 255, so the job needs no 'rescale'.
      name: backbone
      weights: resnet18.a1_in1k.safetensors
      include_top: false
      pooling: avg
  - Dense: {name: head, units: 40, activation: softmax}

# Freezes the first layers and every batch norm. The rest of the backbone trains at a tenth of the
# learning rate.
freeze: [backbone/conv1, backbone/layer1*, "*bn*"]
learning-rate-factors: {backbone: 0.1}

augment: [{RandomFlip: {mode: horizontal}}]
validation-split: 0.2
loss: sparse_categorical_crossentropy
metrics: [accuracy]
optimizer: {Adam: {learning_rate: 1e-3}}
batch-size: 16
epochs: 6
