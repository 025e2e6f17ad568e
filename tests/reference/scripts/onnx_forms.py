"""Writes small ONNX graphs with what ONNX Runtime makes of them, for onnx_forms_test.cpp.

    onnx_forms.py OUT.zip COUNT [FIRST_SEED]   seeded chains of operators, in every opset
    onnx_forms.py OUT.zip nodes                the node cases of ONNX's own test suite

onnx_files/forms.zip has 300 seeds. The test takes another from TRAINER_ONNX_FORMS. Each graph
carries its input and its output as the initializers `given` and `wanted`, which no node reads.
"""

import random
import sys
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

END = 2**63 - 1
onnxruntime.set_default_logger_severity(4)
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads = 1


def run(model: onnx.ModelProto, x: Any) -> Any:
    session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
    return session.run(None, {model.graph.input[0].name: x})[0]


class Chain(random.Random):
    """A graph that grows at its end. `shape` is that of the last result, with the batch."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.opset = self.randint(7, 21)
        self.numbers = np.random.default_rng(seed)
        rank = self.choice([1, 2, 3, 3, 3, 4])
        sizes = [self.choice([1, 2, 3, 4, 5, 7][: 3 if rank == 4 else 6]) for _ in range(rank)]
        self.shape = [self.choice([1, 2, 2, 3]), *sizes]
        self.declared: list[Any] = [self.choice(["N", "N", self.shape[0]]), *sizes]
        if len(sizes) > 1 and self.maybe(0.1):
            self.declared[2] = "H"
        self.x = self.normal(*self.shape)
        self.nodes: list[onnx.NodeProto] = []
        self.arrays: list[TensorProto] = []
        self.last = "x"

    def maybe(self, share: float = 0.5) -> bool:
        return self.random() < share

    def normal(self, *shape: int) -> Any:
        return self.numbers.normal(size=shape).astype("float32")

    def some(self, **choices: Any) -> dict[str, Any]:
        """Attributes, each of which may be left at its default."""
        return {name: self.choice(values) for name, values in choices.items() if self.maybe(0.6)}

    def axis(self, rank: int = 0) -> int:
        rank = rank or len(self.shape)
        axis = self.randrange(0 if rank == 1 or self.maybe(0.05) else 1, rank)
        return axis - rank if self.opset >= 11 and self.maybe() else axis

    def axes(self) -> list[int]:
        return list({self.axis() % len(self.shape): 0 for _ in range(self.randint(1, 3))})

    def broadcast(self) -> Any:
        """Values in a shape that broadcasts to the last result's."""
        shape = [1 if self.maybe(0.95 if a == 0 else 0.4) else n for a, n in enumerate(self.shape)]
        return self.normal(*shape[self.randint(0, len(shape)) :])

    def name_of(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype("float32") if array.dtype == "float64" else array
        name = f"{self.choice(['a', 'a', 'weight', 'running_mean'])}{len(self.arrays)}"
        self.arrays.append(numpy_helper.from_array(array, f"{name}.{name.rstrip('0123456789')}"))
        return str(self.arrays[-1].name)

    def add(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        names = [f"v{len(self.nodes)}_{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(op, map(self.name_of, inputs), names, **attributes))
        self.last = self.choice(names)
        return self.last

    def then(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.add(op, self.last, *inputs, **attributes)

    def listed(self, op: str, since: int, name: str, values: Any, **attributes: Any) -> None:
        """For a list that was an attribute before the opset `since`."""
        if values is None:
            self.then(op, **attributes)
        elif self.opset >= since:
            self.then(op, np.array(values, "int64"), **attributes)
        else:
            self.then(op, **{name: values}, **attributes)

    def model(self) -> onnx.ModelProto:
        ports = [("x", self.declared), (self.last, None)]
        x, y = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in ports)
        graph = helper.make_graph(self.nodes, "chain", x, y, self.arrays)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def activation(g: Chain) -> None:
    slopes = [0.1, 0.5, 1.0, 2.0, -0.5, 0.0]
    plain = "Relu Sigmoid Tanh Softplus Softsign HardSwish Mish Abs Neg Sign Erf Sin Cos Exp Floor"
    options: dict[str, dict[str, Any]] = {
        op: {} for op in [*plain.split(), "Ceil", "Round", "Identity", "Dropout"]
    }
    options |= {op: g.some(alpha=slopes) for op in ("LeakyRelu", "Elu")}
    options |= {"Selu": g.some(alpha=slopes, gamma=slopes), "Gelu": g.some(approximate=["tanh"])}
    options |= {"HardSigmoid": g.some(alpha=[*slopes, 1 / 6], beta=[0.5, 0.1])}
    op = g.choice([*options, "LeakyRelu", "Elu", "Selu", "HardSigmoid"])
    g.then(op, **options[op])


def clip(g: Chain) -> None:
    bounds = g.some(min=[0.0, -1.0, 1.0], max=[0.0, -1.0, 0.5, 6.0])
    if g.opset < 11:
        g.then("Clip", **bounds)
    else:
        g.then("Clip", bounds.get("min"), bounds.get("max"))


def arithmetic(g: Chain) -> None:
    x = g.last
    op = g.choice(["Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "Mod", "Pow", "PRelu"])
    other = g.broadcast()
    if op == "Pow":
        other = np.abs(np.round(other * 2)) if g.maybe() else g.choice([2.0, 3.0, 1.0])
    elif op != "PRelu" and g.maybe(0.25):
        other = g.add(g.choice(["Exp", "Sigmoid", "Neg"]), other if g.maybe() else x)
    inputs = [x, other]
    if op in ("Min", "Max", "Sum", "Mean"):
        inputs = [*inputs, g.broadcast() if g.maybe() else x][: g.randint(1, 3)]
    if op not in ("Pow", "PRelu"):
        g.shuffle(inputs)
    g.add(op, *inputs, **({"fmod": 1} if op == "Mod" else {}))


def logic(g: Chain) -> None:
    x = g.last
    comparisons = ["Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"]
    first = g.add(g.choice(comparisons), x, g.broadcast())
    if g.maybe():
        g.add(g.choice(["And", "Or"]), first, g.broadcast() > 0)
    if g.maybe():
        g.then("Not")
    if g.maybe(0.7):
        g.then("Where", *g.sample([x, g.broadcast()], 2))
    else:
        g.then("Cast", to=TensorProto.FLOAT)


def integers(g: Chain) -> None:
    g.then("Mul", 100.0)
    whole = g.then("Cast", to=TensorProto.INT64)
    if g.maybe():
        g.add("Concat", whole, whole, axis=g.axis())
    op = g.choice(["Div", "Mod", "Mul", "Pow", "Cast", "ReduceMean", "Gather"])
    if op == "Cast":
        g.then(op, to=g.choice([TensorProto.UINT8, TensorProto.INT8, TensorProto.BOOL]))
    elif op == "ReduceMean":
        g.listed(op, 18, "axes", g.axes())
    elif op == "Gather":
        g.add(op, g.normal(7, 3), g.then("Mod", 7, **g.some(fmod=[1])))
    else:
        number = g.choice([1, 2] if op == "Pow" else [3, -7])
        g.then(op, number, **(g.some(fmod=[1]) if op == "Mod" else {}))
    g.then("Cast", to=TensorProto.FLOAT)


def reduction(g: Chain) -> None:
    op = "Reduce" + g.choice(["Sum", "Mean", "Min", "Max", "L1", "L2", "SumSquare", "LogSumExp"])
    since = 13 if op == "ReduceSum" else 18
    options = g.some(keepdims=[0, 1])
    axes: Any = g.axes()
    if g.opset >= since and g.maybe():
        options["noop_with_empty_axes"] = 1
        axes = g.choice([axes, [], None])
    g.listed(op, since, "axes", axes, **options)


def softmax(g: Chain) -> None:
    g.then(g.choice(["Softmax", "LogSoftmax"]), **g.some(axis=[g.axis()]))


def window(g: Chain, size: list[int]) -> dict[str, Any]:
    def each(*values: Any) -> list[Any]:
        return [g.choice(values) for _ in size]

    options = g.some(strides=[each(1, 2, 3), each(1, 2)])
    if g.maybe(0.25):
        options["dilations"] = each(1, 2)
    if g.maybe(0.4):
        options["auto_pad"] = g.choice(["SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"])
    elif g.maybe(0.7):
        options["pads"] = [g.randrange(taps) for taps in size + size]
    return options


def convolution(g: Chain) -> None:
    size = [g.randint(1, 4) for _ in g.shape[2:]]
    channels = g.shape[1]
    options = window(g, size) | g.some(kernel_shape=[size])
    if g.maybe():
        groups = g.choice([n for n in (1, 1, 2, channels) if channels % n == 0])
        filters = groups * g.randint(1, 3)
        op, kernel = "Conv", g.normal(filters, channels // groups, *size)
        options["group"] = groups
    else:
        filters = g.randint(1, 3)
        op, kernel = "ConvTranspose", g.normal(channels, filters, *size)
        strides = options.get("strides", [1] * len(size))
        options |= g.some(output_padding=[[g.randrange(stride) for stride in strides]])
        if g.maybe(0.3):
            sizes = zip(g.shape[2:], strides, strict=True)
            options["output_shape"] = [n * stride + g.randint(-1, 1) for n, stride in sizes]
    g.then(op, kernel, *([g.normal(filters)] if g.maybe() else []), **options)


def pool(g: Chain) -> None:
    op = g.choice(["MaxPool", "AveragePool"] * 4 + ["GlobalMaxPool", "GlobalAveragePool"])
    size = [g.randint(1, 4) for _ in g.shape[2:]]
    options = {"kernel_shape": size} | window(g, size)
    options |= g.some(ceil_mode=[1]) if g.opset >= 10 else {}
    options |= g.some(count_include_pad=[1]) if op == "AveragePool" else g.some(storage_order=[0])
    g.then(op, **({} if op.startswith("Global") else options))


def product(g: Chain) -> None:
    units = g.randint(1, 3)
    if g.maybe(0.2):
        x, rank = g.last, len(g.shape)
        g.add("MatMul", x, g.then("Transpose", perm=[*range(rank - 2), rank - 1, rank - 2]))
    elif g.maybe(0.3):
        g.then("MatMul", g.normal(g.shape[-1], *g.choice([[units]] * 4 + [[]])))
    else:
        g.then("Flatten", axis=len(g.shape) - 1 if g.maybe(0.3) else 1)
        width = run(g.model(), g.x).shape[1]
        options = g.some(alpha=[1.0, 0.5], beta=[0.0, 1.0, 2.0], transB=[0, 1])
        kernel = g.normal(width, units)
        bias = g.choice([[], [1], [units], [1, units], [g.shape[0], 1], [g.shape[0], units]])
        g.then("Gemm", kernel.T if options.get("transB") else kernel, g.normal(*bias), **options)


def normalization(g: Chain) -> None:
    channels = g.shape[1]
    options = g.some(epsilon=[1e-2, 0.5])
    scale, bias, mean = (g.normal(channels) for _ in range(3))
    op = g.choice(["Batch", "Instance", "Layer", "Group"]) + "Normalization"
    if op.startswith("Batch"):
        g.then(op, scale, bias, mean, np.abs(g.normal(channels)), **options)
    elif op.startswith("Layer"):
        axis = g.axis()
        arrays = [g.normal(*g.shape[axis:]) if g.maybe(0.7) else g.broadcast() for _ in range(2)]
        g.then(op, *arrays[: g.randint(1, 2)], axis=axis, **options, **g.some(stash_type=[1]))
    elif op.startswith("Group"):
        groups = g.choice([n for n in (1, 2, channels) if channels % n == 0])
        count = channels if g.opset >= 21 else groups
        g.then(op, scale[:count], bias[:count], num_groups=groups, **options)
    else:
        g.then(op, scale, bias, **options)


def resize(g: Chain) -> None:
    factors = [1.0, 2.0, 2.0, 3.0, 0.5, 0.6, 1.1, 1.5, 0.75, 2.5]
    scales = [1.0, 1.0, *(g.choice(factors) for _ in g.shape[2:])]
    if g.maybe(0.15):
        scales = [1.0, *scales[2:], scales[1]]
    options = g.some(mode=["nearest", "linear"])
    if g.opset < 9:
        g.then("Upsample", scales=scales, **options)
        return
    if g.opset < 11:
        g.then("Upsample" if g.opset == 9 else "Resize", scales, **options)
        return
    transformations = "half_pixel pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn"
    options |= g.some(
        coordinate_transformation_mode=[*transformations.split(), "half_pixel_symmetric"],
        nearest_mode=["floor", "ceil", "round_prefer_ceil", "round_prefer_floor"],
        cubic_coeff_a=[-0.5],
    )
    sizes = [max(1, round(n * scale)) for n, scale in zip(g.shape, scales, strict=True)]
    if g.opset >= 18 and g.maybe():
        options["axes"] = list(range(2, len(sizes)))[::-1]
        scales, sizes = scales[:1:-1], sizes[:1:-1]
    empty = None if g.opset >= 13 else np.zeros(0, "float32")
    g.then("Resize", empty, *([scales] if g.maybe(0.7) else [empty, sizes]), **options)


def pad(g: Chain) -> None:
    axes = g.axes() if g.opset >= 18 and g.maybe() else None
    amounts = [0, 0, 1, 2, 3, -1]
    pads = [g.choice(amounts) if a else 0 for a in (axes or list(range(len(g.shape)))) * 2]
    options = g.some(mode=["constant", "edge", "reflect", "wrap"])
    if g.opset < 11:
        g.then("Pad", pads=pads, **options, **g.some(value=[1.5]))
    else:
        g.then("Pad", pads, g.choice([None, 0.0, -2.0]), *([axes] if axes else []), **options)


def slicing(g: Chain) -> None:
    axes = g.axes()
    bounds = [0, 1, 2, -1, -2, 9, -9, 1000, END, -END]
    starts, ends = ([g.choice(bounds) for _ in axes] for _ in range(2))
    steps = [g.choice([1, 1, 2, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    if g.maybe():
        ends = [END if step > 0 else -END for step in steps]
    if g.opset < 10:
        g.then("Slice", starts=starts, ends=ends, axes=axes)
    else:
        g.then("Slice", starts, ends, axes, steps)


def move(g: Chain) -> None:
    x, rank, axis = g.last, len(g.shape), g.axis()
    size = g.shape[axis]
    part = g.normal(*(1 if a == 0 else 2 if a == axis % rank else n for a, n in enumerate(g.shape)))
    rest = g.sample(g.shape[1:], rank - 1)
    ones = [a for a, n in enumerate(g.shape) if n == 1 and a]
    indices = g.numbers.integers(-size * (g.opset >= 11), size, g.choice([(), (1,), (3,), (2, 2)]))
    halves = {"num_outputs": 2} if g.opset >= 18 else {}

    def join_constant() -> None:
        batch = g.add("Gather", g.add("Shape", x), [0])
        repeated = g.add("Expand", part, g.add("Concat", batch, [1] * (rank - 1), axis=0))
        g.add("Concat", *g.sample([x, repeated], 2), axis=axis)

    moves: list[Callable[[], object]] = [
        lambda: g.then("Transpose", perm=[0, *g.sample(range(1, rank), rank - 1)]),
        lambda: g.then("Reshape", g.choice([[0, *rest], [-1, *rest], [0, -1], [0, 1, -1]])),
        lambda: g.then("Flatten", **g.some(axis=[axis])),
        lambda: g.listed("Squeeze", 13, "axes", ones or None),
        lambda: g.listed("Unsqueeze", 13, "axes", [g.axis(rank + 1)]),
        lambda: g.add("Concat", x, g.then("Neg"), x, axis=axis),
        join_constant,
        lambda: g.then("Split", outputs=2, axis=axis, **halves),
        lambda: g.listed("Split", 13, "split", [1, size - 1], outputs=2, axis=axis),
        lambda: g.then("Gather", indices, axis=axis),
        lambda: g.then("Tile", [1, *(g.randint(1, 2) for _ in rest)]),
        lambda: g.then("Expand", [3 if n == 1 else 1 for n in g.shape[1:]]),
        lambda: g.then("DepthToSpace", blocksize=2, **g.some(mode=["CRD"])),
    ]
    g.choice(moves)()


def recurrence(g: Chain) -> None:
    op, gates, functions = g.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    options = g.some(direction=["reverse", "bidirectional"])
    ways, units = 2 if options.get("direction") == "bidirectional" else 1, g.randint(1, 3)
    options |= g.some(linear_before_reset=[0, 1]) if op == "GRU" else {}
    options |= g.some(layout=[0]) if g.opset >= 14 else {}
    if g.maybe(0.3):
        gate, other = g.choice(["Sigmoid", "HardSigmoid"]), g.choice(["Tanh", "Relu", "Sigmoid"])
        options["activations"] = (
            [other] if op == "RNN" else [gate, other, other][:functions]
        ) * ways
    if g.maybe(0.1):
        options["clip"] = 0.5
    g.then("Reshape", [0, 0, -1])
    features = run(g.model(), g.x).shape[2]
    g.then("Transpose", perm=[1, 0, 2])
    inputs = [g.normal(ways, gates * units, width) / 2 for width in (features, units)]
    inputs += [g.normal(ways, 2 * gates * units) if g.maybe() else None, None]
    state = np.repeat(g.normal(ways, 1, units), g.shape[0], 1)
    inputs += [state] if g.maybe(0.4) and g.declared[0] != "N" else []
    last = g.then(op, *inputs, outputs=3 if op == "LSTM" else 2, hidden_size=units, **options)
    g.then("Transpose", perm=[2, 0, 1, 3] if last.endswith("_0") else [1, 0, 2])


STEPS = [activation, clip, logic, integers, reduction, softmax, product, normalization, pad]
STEPS += [slicing, recurrence, *[arithmetic, convolution, pool, resize] * 2, *[move] * 3]


def chain(seed: int) -> tuple[str, onnx.ModelProto, Any] | None:
    g = Chain(seed)
    names = []
    for step in g.choices(STEPS, k=g.choice([1, 2, 3, 4])):
        before = len(g.nodes), g.last
        try:
            step(g)
            y = run(g.model(), g.x)
            onnx.checker.check_node(g.nodes[-1], checking(g.opset))
        except Exception:  # The draw was no valid node, or one that ONNX Runtime lacks.
            y = np.zeros(0)
        if not 0 < y.size < 600 or y.ndim < 2 or not np.isfinite(y).all():
            del g.nodes[before[0] :]
            g.last = before[1]
            continue
        g.shape = list(y.shape)
        names.append(step.__name__)
    return (f"{seed}-{'-'.join(names)}", g.model(), g.x) if names else None


def checking(opset: int) -> Any:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = 10, {"": opset}
    return context


def node_cases() -> Iterator[tuple[str, onnx.ModelProto, Any]]:
    """With the first input as the data, and the others as initializers."""
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases():
        model, inputs = case.model, case.data_sets[0][0]
        if not inputs or not all(isinstance(it, np.ndarray | np.generic) for it in inputs):
            continue
        for port, values in zip(model.graph.input[1:], inputs[1:], strict=True):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), port.name))
        del model.graph.input[1:], model.graph.output[1:]
        model.ir_version = 10
        for opset in model.opset_import:
            opset.version = min(opset.version, 21)
        yield case.name, model, np.asarray(inputs[0])


def main(path: str, count: str, first: str = "0") -> None:
    seeds = range(int(first), int(first) + int(count)) if count != "nodes" else None
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, model, x in filter(None, map(chain, seeds)) if seeds else node_cases():
            try:
                arrays = {"given": x.astype("float32"), "wanted": run(model, x).astype("float32")}
            except Exception:  # ONNX Runtime lacks it, or it has no numbers.
                continue
            model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in arrays.items())
            archive.writestr(zipfile.ZipInfo(name), model.SerializeToString(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
