"""Reads `keras.ops` on symbolic tensors as terms, for Keras 3 on JAX or PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.functions import crossentropy, form_of
from mpi_trainer.tracing.terms import Term, UntraceableError, as_term

_REDUCTIONS = {
    **{
        name: name.lower()
        for name in ("Sum", "Mean", "Max", "Min", "Var", "Std", "Logsumexp", "Argmax")
    },
    **{"Amax": "max", "Amin": "min", "Any": "max", "All": "min"},
}


def convert(
    operation: Any, values: list[Any], originals: list[Any], results: list[Any]
) -> list[Term]:
    """`values` are the arguments as terms and arrays, and `originals` as they were passed."""
    name = type(operation).__name__
    if name in ("Cast", "ConvertToTensor"):
        return [terms.cast(as_term(values[0]), results[0].dtype, str(originals[0].dtype))]
    if name in ("Reshape", "ExpandDims", "Squeeze", "Ravel"):
        return [terms.reshape(values[0], results[0].shape)]
    if name in ("ZerosLike", "OnesLike"):
        return [as_term(terms.filled(results[0].shape, float(name == "OnesLike")))]
    if name == "Split":
        return terms.split(values[0], [x.shape[operation.axis] for x in results], operation.axis)
    if name in _REDUCTIONS:
        return [terms.reduce(_REDUCTIONS[name], values[0], operation.axis, operation.keepdims)]
    if name in _RULES:
        return [_RULES[name](operation, *values)]
    if form := form_of(name):
        return [terms.elementwise(form, *values)]
    raise UntraceableError(
        f"runs keras.ops' {name}, which is traced only on the TensorFlow back end"
    )


def _swapped(op: Any, x: Term) -> Term:
    order = list(range(x.rank))
    order[op.axis1], order[op.axis2] = order[op.axis2], order[op.axis1]
    return terms.transpose(x, order)


def _repeated(op: Any, x: Term) -> Term:
    axis = op.axis % x.rank
    if x.shape[axis] == 1:
        return terms.broadcast(x, (*x.shape[:axis], op.repeats, *x.shape[axis + 1 :]))
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = terms.broadcast(terms.reshape(x, (*before, 1, *after)), (*before, op.repeats, *after))
    return terms.reshape(copies, (*before[:-1], -1, *after))


def _binary_crossentropy(op: Any, targets: Any, x: Term) -> Term:
    if op.from_logits:
        return terms.elementwise("softplus({1}) - {1} * {0}", targets, x)
    clipped = x.then("clip({0}, 1e-7, 1 - 1e-7)")
    return terms.elementwise("-({0} * log({1}) + (1 - {0}) * log(1 - {1}))", targets, clipped)


def _crossentropy(op: Any, targets: Any, x: Term) -> Term:
    logits = x if op.from_logits else x.then("log(clip({0}, 1e-7, 1 - 1e-7))")
    return crossentropy(as_term(targets), logits, op.axis)


def _gelu(op: Any, x: Term) -> Term:
    curve = (
        "tanh(0.79788456 * ({0} + 0.044715 * {0} ** 3))"
        if op.approximate
        else "erf({0} * 0.70710678)"
    )
    return x.then(f"0.5 * {{0}} * (1 + {curve})")


def _normalize(op: Any, x: Term) -> Term:
    return terms.elementwise("{0} / maximum({1}, 1e-7)", x, terms.reduce("norm", x, op.axis, True))


def as_array(value: Any) -> Any:
    is_tensor = hasattr(value, "shape") or isinstance(value, bool | float)
    return np.asarray(to_numpy(value)) if is_tensor else value


_RULES: dict[str, Callable[..., Term]] = {
    "Clip": lambda op, x: terms.elementwise("clip({0}, {1}, {2})", x, op.x_min, op.x_max),
    "LeakyRelu": lambda op, x: terms.elementwise(
        "where({0} > 0, {0}, {0} * {1})", x, op.negative_slope
    ),
    "ReLU": lambda op, x: terms.elementwise(
        "minimum(where({0} > {1}, {0}, ({0} - {1}) * {2}), {3})",
        x,
        op.threshold,
        op.negative_slope,
        np.inf if op.max_value is None else op.max_value,
    ),
    "Gelu": _gelu,
    "Softmax": lambda op, x: terms.along("softmax", x, op.axis),
    "LogSoftmax": lambda op, x: terms.along("log_softmax", x, op.axis),
    "Cumsum": lambda op, x: terms.along("cumsum", x, op.axis),
    "Flip": lambda op, x: terms.along("flip", x, op.axis),
    "Norm": lambda op, x: terms.reduce("norm", x, op.axis, op.keepdims),
    "Normalize": _normalize,
    "BinaryCrossentropy": _binary_crossentropy,
    **dict.fromkeys(["CategoricalCrossentropy", "SparseCategoricalCrossentropy"], _crossentropy),
    **dict.fromkeys(["Matmul", "Dot"], lambda _, a, b: terms.matmul(a, b)),
    "Einsum": lambda op, *xs: terms.einsum(op.subscripts, *xs),
    "Transpose": lambda op, x: terms.transpose(x, op.axes or range(x.rank)[::-1]),
    "Swapaxes": _swapped,
    "GetItem": lambda _, x, key: terms.index(x, key),
    "Concatenate": lambda op, xs: terms.concatenate(xs, op.axis),
    "Stack": lambda op, xs: terms.stack(xs, op.axis),
    "Tile": lambda op, x: terms.tile(x, op.repeats),
    "Repeat": _repeated,
    "BroadcastTo": lambda op, x: terms.broadcast(x, op.shape),
    "Pad": lambda op, x, value=None: terms.pad(x, op.pad_width, op.mode, value or 0),
    "Take": lambda op, x, indices: terms.take(x, indices, op.axis),
    "TakeAlongAxis": lambda op, x, indices: terms.take_along_axis(x, indices, op.axis),
    "OneHot": lambda op, x: terms.one_hot(x, op.num_classes, op.axis),
}
