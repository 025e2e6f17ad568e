# So many anchors and regions are sampled that all are taken, and no draw matters.
model:
  - Input: {shape: [128, 192, 3]}
  - Rescaling: {scale: 1/255}
  - Conv2D: {filters: 4, kernel_size: 4, strides: 4, activation: tanh, name: stage1}
  - Conv2D: {filters: 4, kernel_size: 2, strides: 2, activation: tanh, name: stage2}
  - Conv2D: {filters: 4, kernel_size: 2, strides: 2, activation: tanh, name: stage3}
  - Conv2D: {filters: 4, kernel_size: 2, strides: 2, activation: tanh, name: stage4}
  - MaskRCNN:
      name: head
      inputs: [stage1, stage2, stage3, stage4]
      classes: 2
      max_objects: 4
      channels: 4
      box_units: 8
      anchor_sizes: [48, 64, 128, 160, 256]
      candidates: 100
      proposals: 40
      sampled_anchors: 8192
      sampled_regions: 176
      sampled_masks: 44
      detections: 6
weights: weights.safetensors
data: scene.json
optimizer: sgd
learning-rate: 1
