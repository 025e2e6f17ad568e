"""A PyTorch loss as one of trainer's."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from mpi_trainer.data.batch import leaves, with_leaves
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import loss_formula, tracing
from mpi_trainer.tracing.terms import BATCH, Kind, Term
from mpi_trainer.tracing.torch_ops import Recorder


def for_loss(outputs: Any, loss: Any) -> Any:
    """The losses of torch.nn take one tensor, where some libraries return a dict."""
    is_plain = loss is None or type(loss).__module__.startswith("torch.nn")
    if is_plain and isinstance(outputs, Mapping):
        return outputs.get("logits", outputs.get("out", outputs))
    return outputs


def joined(structure: Any) -> Any:
    """trainer's losses see one output and one array of targets, so several lie side by side."""
    tensors = leaves(structure)
    if len(tensors) == 1:
        return tensors[0]
    return torch.cat([tensor.reshape(len(tensor), -1).float() for tensor in tensors], 1)


def _parted(recorder: Recorder, name: str, structure: Any) -> Any:
    tensors = leaves(structure)
    whole = Term(
        name, (), (BATCH, *(joined(structure).shape[1:] or [1] * (name == "y_pred"))), Kind.BATCHED
    )
    parts = [whole]
    if len(tensors) > 1:
        parts = terms.split(whole, [math.prod(tensor.shape[1:]) for tensor in tensors], 1)
    traced = [
        recorder.define(terms.reshape(part, (BATCH, *tensor.shape[1:])), tensor.dtype)
        for part, tensor in zip(parts, tensors, strict=True)
    ]
    result = with_leaves(structure, traced)
    # Hugging Face's outputs are dicts with attributes.
    return type(structure)(**result) if isinstance(structure, Mapping) else result


def loss_setting(loss: Any, outputs: Any, targets: Any) -> Any:
    """From the outputs and the targets of a few samples."""
    if type(loss) is torch.nn.CrossEntropyLoss and _fits_fused_kernel(loss, outputs, targets):
        arguments = {"from_logits": True, "label_smoothing": loss.label_smoothing}
        return {"SparseCategoricalCrossentropy": {**arguments, "ignore_class": loss.ignore_index}}
    recorder = Recorder()
    with tracing():
        traced = _parted(recorder, "y_pred", outputs), _parted(recorder, "y_true", targets)
        with recorder:
            result = loss(*traced)
        formula = loss_formula(terms.as_term(recorder.read(result)))
    return {
        "Expression": {
            "formula": formula,
            "targets": "values",
            "target_shape": list(joined(targets).shape[1:]),
        }
    }


def _fits_fused_kernel(loss: Any, outputs: Any, targets: Any) -> bool:
    # An output with three axes may be a sequence that trainer does not hold channels first.
    is_plain = loss.weight is None and loss.reduction == "mean" and outputs.ndim != 3
    return is_plain and targets.ndim == outputs.ndim - 1
