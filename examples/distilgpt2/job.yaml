# Fine-tunes Hugging Face's DistilGPT-2 (Apache 2.0) to predict the next token of a text.
#
#   pip install torch onnxscript transformers
#   python examples/distilgpt2/export.py book.txt
#   trainer examples/distilgpt2/job.yaml --out run
#   trainer export --model run/best.h5 --layout torch --out tuned.safetensors
model: distilgpt2.onnx
data: tokens.npz
validation-split: 0.1
split: last

loss: sparse_categorical_crossentropy
optimizer:
  AdamW:
    learning_rate: 5e-5
    weight_decay: 0.01
    global_clipnorm: 1
    exclude_from_weight_decay: [bias, gamma, beta]
batch-size: 8
epochs: 1
