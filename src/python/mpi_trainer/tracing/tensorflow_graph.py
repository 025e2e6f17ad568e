"""Reads the operations of a TensorFlow graph as terms."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import execute

from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import refusal
from mpi_trainer.tracing.functions import crossentropy, form_of
from mpi_trainer.tracing.terms import BATCH, Term, UntraceableError, as_term

_UNCHANGED = {
    "Identity",
    "ReadVariableOp",
    "Snapshot",
    "EnsureShape",
    "CheckNumerics",
    "PreventGradient",
}
_REDUCTIONS = {"Sum": "sum", "Mean": "mean", "Max": "max", "Min": "min", "Any": "max", "All": "min"}


class GraphReader:
    """A tensor is a term, or else an array where it depends on neither data nor weights."""

    def __init__(self, value_of_variable: Callable[[Any], Any], may_sum_batch: bool) -> None:
        self._value_of_variable = value_of_variable
        self._may_sum_batch = may_sum_batch
        self._values: dict[Any, Any] = {}
        self._draws = 0

    def define(self, tensor: Any, value: Any) -> None:
        self._values[tensor.ref()] = value

    def read(self, tensor: Any) -> Any:
        if not hasattr(tensor, "op") or hasattr(tensor, "numpy"):
            return np.asarray(tensor)
        if tensor.ref() not in self._values:
            try:
                results = self._convert(tensor.op)
                results = results if isinstance(results, list) else [results]
                if not self._may_sum_batch and any(getattr(x, "sums_batch", 0) for x in results):
                    raise UntraceableError("sums over the batch, or counts its samples, in a layer")
            except UntraceableError as error:
                raise refusal(error, tensor.op.traceback) from None
            for output, result in zip(tensor.op.outputs, results, strict=False):
                self.define(output, result)
                if output.dtype != tf.resource:
                    output.set_shape(result.shape)
        return self._values[tensor.ref()]

    def captured(self, placeholder: Any) -> Any:
        """What a placeholder stands for: a variable's handle, or a tensor."""
        return next(outer for outer, inner in placeholder.graph.captures if inner is placeholder)

    def _convert(self, op: Any) -> Any:
        if op.type == "Const":
            return np.asarray(tf.make_ndarray(op.get_attr("value")))
        if op.type == "Placeholder":
            outer = self.captured(op.outputs[0])
            return self._value_of_variable(outer) if outer.dtype == tf.resource else outer.numpy()
        if op.type in ("Shape", "Size", "Rank", "ZerosLike", "OnesLike"):
            x = op.inputs[0]
            return _of_shape(op.type, x.shape if x.shape.is_fully_defined() else self.read(x).shape)
        if re.fullmatch("(Stateless)?Random(StandardNormal|Normal|Uniform)(V2)?", op.type):
            self._draws += 1
            shape = self.read(op.inputs[0])
            return terms.noise(shape, "Uniform" in op.type, (id(self), self._draws))
        if op.type == "IdentityN" or op.type in _UNCHANGED:
            return [self.read(x) for x in op.inputs]
        values = [self.read(x) for x in op.inputs]
        if op.type == "Fill":
            return terms.filled(*values)
        if all(map(_is_constant, values)) and not _spreads_over_batch(op, values):
            return _folded(op, values)
        if form := form_of(op.type):
            return terms.elementwise(form, *values)
        if op.type in _REDUCTIONS:
            return terms.reduce(
                _REDUCTIONS[op.type], values[0], values[1], op.get_attr("keep_dims")
            )
        if op.type in _RULES:
            return _RULES[op.type](op, *values)
        if re.search("If$|While$|Case$", op.type):
            raise UntraceableError("branches or loops on the data")
        raise UntraceableError(f"runs TensorFlow's operation {op.type}, which trainer lacks")


def _of_shape(kind: str, sizes: Any) -> Any:
    shape = np.array(list(sizes), np.int64)
    if kind.endswith("Like"):
        return terms.filled(shape.tolist(), np.float32(kind == "OnesLike"))
    return np.asarray({"Shape": shape, "Size": shape.prod(), "Rank": len(shape)}[kind])


def _is_constant(value: Any) -> bool:
    if isinstance(value, Term) or terms.has_batch(value.shape):
        return False
    return value.dtype.kind != "f" or not terms.counts_samples(value)


def _spreads_over_batch(op: Any, values: list[Any]) -> bool:
    if op.type in ("Tile", "BroadcastTo"):
        return terms.has_batch(values[1])
    return op.type == "Cast" and op.get_attr("DstT").is_floating and terms.counts_samples(values[0])


def _folded(op: Any, values: list[Any]) -> list[Any]:
    attributes = []
    for name in (attribute.name for attribute in op.op_def.attr):
        attributes += [name, getattr(op.get_attr(name), "as_datatype_enum", op.get_attr(name))]
    with tf.init_scope():
        inputs = [tf.cast(value, x.dtype) for value, x in zip(values, op.inputs, strict=True)]
        outputs = execute(op.type.encode(), len(op.outputs), inputs, tuple(attributes), context())
        return [np.asarray(x) for x in outputs]


def _reshaped(op: Any, x: Any, *arguments: Any) -> Term:
    x = as_term(x)
    blank = np.broadcast_to(0, x.shape)
    if op.type == "ExpandDims":
        return terms.reshape(x, np.expand_dims(blank, int(arguments[0])).shape)
    if op.type == "Squeeze":
        return terms.reshape(x, blank.squeeze(tuple(op.get_attr("squeeze_dims")) or None).shape)
    return terms.reshape(x, arguments[0])


def _strided_slice(op: Any, x: Any, begins: Any, ends: Any, steps: Any) -> Term:
    def part(i: int) -> Any:
        def has(mask: str) -> bool:
            return bool(op.get_attr(f"{mask}_mask") >> i & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return int(begins[i])
        return slice(None if has("begin") else begins[i], None if has("end") else ends[i], steps[i])

    return terms.index(as_term(x), tuple(map(part, range(len(begins)))))


def _slice(_: Any, x: Any, begins: Any, sizes: Any) -> Term:
    ranges = [slice(b, None if n == -1 else b + n) for b, n in zip(begins, sizes, strict=True)]
    return terms.index(as_term(x), tuple(ranges))


def _split(op: Any, *values: Any) -> list[Term]:
    x, axis = (values[1], int(values[0])) if op.type == "Split" else (values[0], int(values[2]))
    whole, count = x.shape[axis], op.get_attr("num_split")
    sizes = [whole // count] * count if op.type == "Split" else values[1].tolist()
    return terms.split(as_term(x), [whole - sum(sizes) - 1 if n < 0 else n for n in sizes], axis)


def _unpack(op: Any, x: Term) -> list[Term]:
    before = [slice(None)] * (op.get_attr("axis") % x.rank)
    return [terms.index(x, (*before, i)) for i in range(op.get_attr("num"))]


def _select(_: Any, condition: Any, a: Any, b: Any) -> Term:
    condition = as_term(condition)
    if condition.rank == 1:  # It chooses rows.
        condition = terms.reshape(condition, condition.shape + (1,) * (len(a.shape) - 1))
    return terms.elementwise("where({0}, {1}, {2})", condition, a, b)


def _reverse(_: Any, x: Term, axes: Any) -> Term:
    for axis in axes:
        x = terms.along("flip", x, axis)
    return x


def _cumsum(op: Any, x: Term, axis: Any) -> Term:
    turned = [axis] * op.get_attr("reverse")
    sums = _reverse(op, terms.along("cumsum", _reverse(op, x, turned), axis), turned)
    return terms.elementwise("{0} - {1}", sums, x) if op.get_attr("exclusive") else sums


def _gather(op: Any, x: Any, indices: Any, axis: Any = 0) -> Term:
    batch_axes = op.get_attr("batch_dims")
    if not batch_axes:
        return terms.take(x, indices, axis)
    x, indices, axis = as_term(x), as_term(indices), int(axis) % len(x.shape)
    if batch_axes % indices.rank != axis:
        raise UntraceableError("gathers along another axis than the one after its batch_dims")
    after = x.shape[axis + 1 :]
    places = terms.reshape(indices, (*indices.shape[:axis], -1, *[1] * len(after)))
    return terms.reshape(terms.take_along_axis(x, places, axis), (*indices.shape, *after))


def _window(op: Any) -> dict[str, Any]:
    if (
        op.get_attr("data_format") not in (b"NHWC", b"NDHWC")
        or op.get_attr("padding") == b"EXPLICIT"
    ):
        raise UntraceableError(f"runs {op.type} with the channels first, or with explicit padding")
    return {
        "strides": op.get_attr("strides")[1:-1],
        "padding": op.get_attr("padding").decode().lower(),
    }


def _layer(op: Any, type_name: str, config: dict[str, Any], *inputs: Term) -> Term:
    if not op.outputs[0].shape.is_fully_defined():
        raise UntraceableError(f"gives {op.type} a shape that is only known once it runs")
    return terms.layer(type_name, config, list(inputs), op.outputs[0].shape)


def _convolution(op: Any, x: Term, filters: Any) -> Term:
    kernel = filters if isinstance(filters, Term) else terms.stored(filters)
    *size, inputs, outputs = kernel.shape
    config = {**_window(op), "kernel_size": size, "dilation_rate": op.get_attr("dilations")[1:-1]}
    config.update(use_bias=False, weight_inputs=["kernel"])
    if op.type.startswith("Depthwise"):
        return _layer(op, "DepthwiseConv2D", {**config, "depth_multiplier": outputs}, x, kernel)
    config.update(filters=outputs, groups=x.shape[-1] // inputs)
    return _layer(op, f"Conv{len(size)}D", config, x, kernel)


def _pool(op: Any, x: Term) -> Term:
    size = op.get_attr("ksize")[1:-1]
    kind = "Max" if op.type.startswith("Max") else "Average"
    return _layer(op, f"{kind}Pooling{len(size)}D", {**_window(op), "pool_size": size}, x)


def _resize(op: Any, x: Term, size: Any) -> Term:
    if not op.get_attr("half_pixel_centers"):
        raise UntraceableError("resizes as TensorFlow 1 did, and not with tf.image.resize")
    method = op.type.removeprefix("Resize").removesuffix("Neighbor").lower()
    config = {"height": int(size[0]), "width": int(size[1]), "interpolation": method}
    return terms.layer("Resizing", config, [x], (BATCH, *size, x.shape[-1]))


def _blocks_to_depth(x: Term, rows: int, columns: int) -> Term:
    batch, height, width, _ = x.shape
    x = terms.index(x, np.s_[:, : height - height % rows, : width - width % columns])
    blocks = terms.reshape(x, (batch, height // rows, rows, width // columns, -1))
    turned = terms.transpose(blocks, [0, 1, 3, 2, 4])
    return terms.reshape(turned, (batch, height // rows, width // columns, -1))


def _depth_to_space(op: Any, x: Term) -> Term:
    (batch, height, width, _), size = x.shape, op.get_attr("block_size")
    turned = terms.transpose(terms.reshape(x, (batch, height, width, size, -1)), [0, 1, 3, 2, 4])
    return terms.reshape(turned, (batch, height * size, width * size, -1))


def _patches(op: Any, x: Term) -> Term:
    sizes = op.get_attr("ksizes")
    is_cut = op.get_attr("padding") == b"VALID" or not (
        x.shape[1] % sizes[1] or x.shape[2] % sizes[2]
    )
    if sizes != op.get_attr("strides") or max(op.get_attr("rates")) > 1 or not is_cut:
        raise UntraceableError("extracts patches that overlap, have gaps or are padded")
    return _blocks_to_depth(x, sizes[1], sizes[2])


def _one_hot(op: Any, labels: Any, classes: Any, on: Any, off: Any) -> Term:
    rows = terms.one_hot(as_term(labels), int(classes), op.get_attr("axis"))
    return rows if (on, off) == (1, 0) else terms.elementwise("where({0}, {1}, {2})", rows, on, off)


_RULES: dict[str, Callable[..., Any]] = {
    "Cast": lambda op, x: terms.cast(
        as_term(x), op.get_attr("DstT").name, op.get_attr("SrcT").name
    ),
    "AddN": lambda _, *xs: terms.elementwise(" + ".join(f"{{{i}}}" for i in range(len(xs))), *xs),
    "LeakyRelu": lambda op, x: terms.elementwise(
        "where({0} > 0, {0}, {0} * {1})", x, op.get_attr("alpha")
    ),
    "Select": _select,
    "ArgMax": lambda _, x, axis: terms.reduce("argmax", x, axis, False),
    "ArgMin": lambda _, x, axis: terms.reduce("argmax", x.then("-{0}"), axis, False),
    "Softmax": lambda _, x: terms.along("softmax", x, -1),
    "LogSoftmax": lambda _, x: terms.along("log_softmax", x, -1),
    "SoftmaxCrossEntropyWithLogits": lambda _, x, y: crossentropy(as_term(y), x),
    "SparseSoftmaxCrossEntropyWithLogits": lambda _, x, y: crossentropy(as_term(y), x),
    "Cumsum": _cumsum,
    "MatMul": lambda op, a, b: terms.matmul(
        a, b, op.get_attr("transpose_a"), op.get_attr("transpose_b")
    ),
    **dict.fromkeys(
        ["BatchMatMulV2", "BatchMatMulV3"],
        lambda op, a, b: terms.matmul(a, b, op.get_attr("adj_x"), op.get_attr("adj_y")),
    ),
    "Einsum": lambda op, *xs: terms.einsum(op.get_attr("equation").decode(), *xs),
    **dict.fromkeys(["Reshape", "ExpandDims", "Squeeze"], _reshaped),
    "Transpose": lambda _, x, order: terms.transpose(as_term(x), order),
    "ReverseV2": _reverse,
    "StridedSlice": _strided_slice,
    "Slice": _slice,
    **dict.fromkeys(["Split", "SplitV"], _split),
    "Unpack": _unpack,
    "Pack": lambda op, *xs: terms.stack(xs, op.get_attr("axis")),
    "ConcatV2": lambda _, *xs: terms.concatenate(xs[:-1], int(xs[-1])),
    "Tile": lambda _, x, multiples: terms.tile(x, multiples),
    "BroadcastTo": lambda _, x, shape: terms.broadcast(as_term(x), shape),
    "Pad": lambda _, x, widths: terms.pad(x, widths),
    "PadV2": lambda _, x, widths, value: terms.pad(x, widths, "constant", value),
    "MirrorPad": lambda op, x, widths: terms.pad(x, widths, op.get_attr("mode").decode().lower()),
    **dict.fromkeys(["GatherV2", "ResourceGather"], _gather),
    "OneHot": _one_hot,
    **dict.fromkeys(["Conv2D", "Conv3D", "DepthwiseConv2dNative"], _convolution),
    **dict.fromkeys(["MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"], _pool),
    **dict.fromkeys(["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"], _resize),
    "SpaceToDepth": lambda op, x: _blocks_to_depth(x, *[op.get_attr("block_size")] * 2),
    "DepthToSpace": _depth_to_space,
    "ExtractImagePatches": _patches,
}
