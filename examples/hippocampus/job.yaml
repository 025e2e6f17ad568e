# Segments the anterior and the posterior hippocampus in MRI, with nnU-Net's recipe.
# The data is the Medical Segmentation Decathlon's Hippocampus task (CC BY-SA 4.0):
# data/TrainingSet in github.com/udacity/nd320-c3-3d-imaging-starter.
#
#   trainer examples/hippocampus/job.yaml --data PATH/TrainingSet --out run
#   trainer predict --model run/best.h5 --data new-scans --average-flips all --out masks/
model: unet.yaml

skip-bad-samples: true  # A few of the images have no mask that fits them.

# Every fifth scan is held out, and is validated whole.
fold: 1/5
split: interleaved

standardize-each: all
spacing: 1
augment:
  - RandomCrop: {depth: 32, height: 48, width: 32, foreground: 0.33}

deep-supervision: true
loss: [DiceLoss, sparse_categorical_crossentropy]
metrics: [{MeanDice: {include_background: false}}]
optimizer: {AdamW: {weight_decay: 1e-4}}
learning-rate: {CosineDecay: {initial_learning_rate: 7e-3, decay_steps: 1250}}
warmup-steps: 20
batch-size: 2
repeat: 6
epochs: 2
