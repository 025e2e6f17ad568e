# Trains a small Mask R-CNN from scratch on synthetic shapes. For photographs, start from
# pedestrians.yaml instead.
model:
  - Input: {shape: [128, 128, 3]}
  - ResNet18: {name: backbone, width: 16, pyramid: true}
  - MaskRCNN:
      classes: 3
      max_objects: 8
      channels: 32
      box_units: 128
      anchor_sizes: [16, 32, 48, 64, 96]
      candidates: 200
      proposals: 64
      sampled_regions: 32
      detections: 10
data: ../shapes/scenes
validation-split: 0.2
augment: [RandomFlip]
batch-size: 4
learning-rate: {CosineDecay: {initial_learning_rate: 2e-3, decay_steps: 480}}
epochs: 40
