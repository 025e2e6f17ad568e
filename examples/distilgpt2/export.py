#!/usr/bin/env python3
"""export.py TEXT: writes distilgpt2.onnx beside this script, and its tokens as tokens.npz."""

import sys
from pathlib import Path

import numpy
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME, LENGTH = "distilbert/distilgpt2", 128
folder = Path(__file__).parent

text = Path(sys.argv[1]).read_text(encoding="utf-8-sig")
tokens = numpy.array(AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids, "int32")
used = (len(tokens) - 1) // LENGTH * LENGTH
x, y = tokens[:used].reshape(-1, LENGTH), tokens[1 : used + 1].reshape(-1, LENGTH)
numpy.savez(folder / "tokens.npz", x=x, y=y)

model = AutoModelForCausalLM.from_pretrained(NAME, use_cache=False)
example = (torch.zeros(1, LENGTH, dtype=torch.long),)
torch.onnx.export(model.eval(), example, folder / "distilgpt2.onnx", optimize=False)
