"""Exports a module in the form that it trains in, and runs it without its noise."""

import functools
import inspect
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from mpi_trainer.errors import TrainerError
from mpi_trainer.tracing.formulas import refusal


def export(module: Any, forward: Callable[..., Any], inputs: list[Any], path: Path) -> None:
    """`forward` stands in for the module's own, so the parameters keep their names."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(vars(module), forward=forward))
        for table in _padded_embeddings(module):
            stack.enter_context(table.register_forward_hook(_mask_padding, with_kwargs=True))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        try:
            program = torch.export.export(module, tuple(inputs), strict=False)
        except Exception as error:
            raise _untraceable(error) from error
        try:
            torch.onnx.export(program, (), path, dynamo=True, optimize=False, verbose=False)
        except ImportError as error:
            raise TrainerError(
                "PyTorch's exporter needs onnxscript.", "Run: pip install onnxscript"
            ) from error


def _padded_embeddings(module: Any) -> list[Any]:
    """Those whose padding row is zero, and stays so because no other layer trains it."""
    uses = [id(p) for inner in module.modules() for p in inner.parameters(recurse=False)]
    return [
        table
        for table in module.modules()
        if type(table) is torch.nn.Embedding
        and table.padding_idx is not None
        and uses.count(id(table.weight)) == 1
        and not table.weight[table.padding_idx].any()
    ]


def _mask_padding(table: Any, arguments: Any, keywords: Any, rows: Any) -> Any:
    """ONNX has no padding_idx, so a mask keeps the gradient from that row."""
    ids = arguments[0] if arguments else keywords["input"]
    return rows * (ids != table.padding_idx).unsqueeze(-1).to(rows.dtype)


def _untraceable(error: Exception) -> TrainerError:
    text = str(error).strip().partition("\n")[0].rstrip(".")
    is_branch = "DataDependent" in type(error).__name__
    what = (
        "branches on the data"
        if is_branch
        else f"raises {type(error).__name__} in torch.export: {text}"
    )
    return refusal(what, traceback.extract_tb(error.__traceback__))


@contextmanager
def in_training(module: Any) -> Iterator[None]:
    """With all of its noise as plain dropout, which is the only kind that ONNX has."""
    with ExitStack() as stack:
        # A module that is training already may have parts that its author has set to eval().
        if not module.training:
            for inner in module.modules():
                stack.callback(setattr, inner, "training", inner.training)
            module.train()
        for inner in module.modules():
            if isinstance(inner, _DropoutNd) and not inner.training:
                stack.enter_context(mock.patch.dict(vars(inner), p=0.0))
            if rate := _stochastic_depth_of(inner):
                forward = functools.partial(_dropout_of_parts, 1, p=rate, training=inner.training)
                stack.enter_context(mock.patch.dict(vars(inner), forward=forward))
        for name in ("dropout1d", "dropout2d", "dropout3d"):
            stack.enter_context(
                mock.patch.object(functional, name, functools.partial(_dropout_of_parts, 2))
            )
        yield


def _stochastic_depth_of(module: Any) -> float:
    """As timm, MONAI, Hugging Face and torchvision have it."""
    name = type(module).__name__
    if name.endswith("DropPath") and getattr(module, "scale_by_keep", True):
        return float(getattr(module, "drop_prob", 0) or 0)
    return (
        float(module.p) if name == "StochasticDepth" and getattr(module, "mode", "") == "row" else 0
    )


def _dropout_of_parts(
    axes: int, x: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    """One draw for each position of the first axes."""
    corner = x[(..., *[slice(1)] * (x.ndim - axes))]
    return x * functional.dropout((corner == corner).to(x.dtype), p, True) if training else x


class _WithoutDropout(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if "dropout" in name:
            return args[0]
        if name == "scaled_dot_product_attention":
            args, kwargs = (
                (args, {**kwargs, "dropout_p": 0.0})
                if len(args) < 5
                else ((*args[:4], 0.0, *args[5:]), kwargs)
            )
        elif name == "multi_head_attention_forward":
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.arguments["dropout_p"] = 0.0
            args, kwargs = bound.args, bound.kwargs
        return function(*args, **kwargs)


@contextmanager
def without_noise(module: Any, has_batch_statistics: bool) -> Iterator[None]:
    """As trainer runs the export under --deterministic. The buffers come out as they went in."""
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    with ExitStack() as stack:
        for inner in module.modules():
            if isinstance(inner, torch.nn.RNNBase):
                stack.enter_context(mock.patch.dict(vars(inner), dropout=0.0))
            if isinstance(inner, _BatchNorm) and not has_batch_statistics:
                stack.enter_context(mock.patch.dict(vars(inner), training=False))
        with _WithoutDropout():
            yield
    for buffer, values in buffers:
        buffer.data.copy_(values)


def frozen_batch_norms(module: Any) -> list[str]:
    return [
        name
        for name, inner in module.named_modules()
        if isinstance(inner, _BatchNorm) and not inner.training
    ]
