# Trains Mask R-CNN with a pretrained ResNet-18 backbone to find pedestrians. The heads are small
# enough to train on two CPU cores.
# docs/detection.md says where to get the weights and the data.
model:
  - Input: {shape: [320, 320, 3]}
  - ResNet18: {name: backbone, weights: resnet18.a1_in1k.safetensors, pyramid: true}
  - MaskRCNN:
      classes: 1
      max_objects: 10
      channels: 128
      box_units: 512
      candidates: 500
      proposals: 200
      sampled_regions: 64
      detections: 20
freeze: [BatchNormalization, backbone/conv1, backbone/layer1*]
learning-rate-factors: {backbone: 0.3}
augment: [{RandomFlip: {mode: horizontal}}]
batch-size: 2
learning-rate:
  CosineDecay: {initial_learning_rate: 0, warmup_target: 3e-4, warmup_steps: 30, decay_steps: 330}
epochs: 6
