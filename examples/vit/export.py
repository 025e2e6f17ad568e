#!/usr/bin/env python3
"""export.py CLASSES: writes vit.onnx beside this script, with a new head for so many classes."""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification

model = AutoModelForImageClassification.from_pretrained(
    "google/vit-base-patch16-224", num_labels=int(sys.argv[1]), ignore_mismatched_sizes=True
)
example = (torch.zeros(1, 3, 224, 224),)
torch.onnx.export(model.eval(), example, Path(__file__).with_name("vit.onnx"), optimize=False)
