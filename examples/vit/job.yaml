# Fine-tunes Google's ViT-Base (Apache 2.0) on a folder that has a sub-folder of images for each class.
#
#   pip install torch onnxscript transformers
#   python examples/vit/export.py CLASSES
#   trainer examples/vit/job.yaml --data PATH/flowers --out run
#   trainer export --model run/best.h5 --layout torch --out tuned.safetensors
model: vit.onnx
rescale: 1/255     # These three are those of the model's image processor.
mean: 0.5
deviation: 0.5

learning-rate-factors: {classifier: 20}
augment: [{RandomFlip: {mode: horizontal}}]
validation-split: 0.2
loss: sparse_categorical_crossentropy
metrics: [accuracy]
optimizer:
  AdamW:
    learning_rate: 5e-5
    weight_decay: 0.01
    exclude_from_weight_decay: [bias, gamma, beta, cls_token, position_embeddings]
batch-size: 16
epochs: 3
