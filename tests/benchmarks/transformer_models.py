#!/usr/bin/env python3
"""Times whole Adam steps of ViT-Tiny and DistilGPT-2 in trainer and in eager PyTorch, in turns.

    python3 -m venv .venv
    .venv/bin/pip install torch==2.10.0 onnxscript timm transformers
    .venv/bin/python tests/benchmarks/transformer_models.py [MODEL]...

It measures as stock.py does. The weights are random, so nothing is downloaded. Dropout is off,
because PyTorch's CPU would otherwise leave its fused attention for a slower path.
"""

from functools import partial
from typing import Any

import torch
from stock import Recipe, main, timm_model

VOCABULARY = 50257


class DistilGpt2(torch.nn.Module):
    """Hugging Face's model, from token ids to logits."""

    def __init__(self) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        config = GPT2Config(
            vocab_size=VOCABULARY, n_layer=6, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0
        )
        self.model = GPT2LMHeadModel(config)

    def forward(self, ids: Any) -> Any:
        return self.model(ids, use_cache=False).logits


RECIPES = {
    "vit_tiny": Recipe(partial(timm_model, "vit_tiny_patch16_224"), (16, 3, 224, 224)),
    "distilgpt2": Recipe(DistilGpt2, (4, 128), vocabulary=VOCABULARY),
}

if __name__ == "__main__":
    main(__doc__, list(RECIPES), RECIPES)
