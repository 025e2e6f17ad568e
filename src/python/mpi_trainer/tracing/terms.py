"""Traced values, as terms of trainer's formula language.

Code is traced on a batch of BATCH samples that are never computed. That size is a prime, so the
batch shows in every shape and every number that comes of it.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

BATCH = 1009
Shape = tuple[int, ...]


class UntraceableError(Exception):
    """Its text continues "this code ..."."""


class Kind(IntEnum):
    PLAIN = 0  # A constant, or a sum over the batch.
    WEIGHT = 1  # It comes of weights alone. A formula sees it with a batch axis in front.
    BATCHED = 2


@dataclass(eq=False)
class Call:
    """A use of one of trainer's layers. Its inputs may differ between training and inference."""

    type: str
    config: dict[str, Any]
    inputs: dict[bool, list["Term"]] = field(default_factory=dict)
    owner: Any = None  # The user's layer or variable, or a Weight's constant values.
    key: Any = None  # Equal for calls that are the same in both traces.


@dataclass(frozen=True, eq=False)
class Term:
    form: str  # With {0}, {1} for its operands. For a leaf, the name of a variable, if it has one.
    operands: tuple["Term", ...]
    shape: Shape  # As the traced code sees it.
    kind: Kind
    call: Call | None = None
    port: int = 0

    @cached_property
    def key(self) -> int:
        """Equal for terms that compute the same."""
        source = self.call and (self.call.key, self.port)
        return hash((self.form, self.shape, self.kind, source, *(x.key for x in self.operands)))

    @cached_property
    def sums_batch(self) -> bool:
        if self.kind != Kind.BATCHED and any(x.kind == Kind.BATCHED for x in self.operands):
            return True
        return any(x.sums_batch for x in self.operands)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, axis: int) -> int:
        """As a formula counts it."""
        return int(axis) % max(self.rank, 1) + (self.kind == Kind.WEIGHT)

    def then(
        self, form: str, shape: Sequence[int] | None = None, kind: Kind | None = None
    ) -> "Term":
        sizes = self.shape if shape is None else tuple(map(int, shape))
        return Term(form, (self,), sizes, self.kind if kind is None else kind)


# A zero for each sample. Whoever writes a formula knows a tensor to take it from.
ZEROS = Term("", (), (BATCH,), Kind.BATCHED)


def has_batch(shape: Sequence[int]) -> bool:
    return len(shape) > 0 and shape[0] % BATCH == 0 and shape[0] > 0


def counts_samples(value: Any) -> bool:
    return (
        np.size(value) == 1 and 0 < abs(float(np.sum(value))) < 2**50 and np.sum(value) % BATCH == 0
    )


def batch_size() -> Term:
    return reduce("sum", ZEROS.then("{0} + 1"), [0], False)


def text_of(values: Any) -> str:
    """As a number, or as a list."""
    finite = np.nan_to_num(np.asarray(values, np.float64), posinf=3e38, neginf=-3e38)
    texts = [str(np.float32(value)).removesuffix(".0") for value in finite.flat]
    return f"[{', '.join(texts)}]" if finite.ndim else texts[0]


def weight(owner: Any, shape: Sequence[int], config: dict[str, Any], key: Any) -> Term:
    sizes = tuple(map(int, shape))
    call = Call("Weight", {"shape": sizes or (1,), **config}, {True: []}, owner, key)
    return reshape(Term("", (), sizes or (1,), Kind.WEIGHT, call), sizes)


def stored(values: Any) -> Term:
    values = np.array(values, np.float32)
    return weight(values, values.shape, {"constant": True}, (values.shape, hash(values.tobytes())))


def as_term(value: Any) -> Term:
    if isinstance(value, Term):
        return value
    values = np.asarray(value)
    if has_batch(values.shape):
        if values.strides[0] and not (values == values[:1]).all():
            raise UntraceableError("makes a tensor whose samples differ, but not by their data")
        return broadcast(as_term(values[:1]), values.shape)
    if values.ndim == 0 and counts_samples(values):
        return batch_size().then(f"{{0}} * {text_of(values / BATCH)}")
    if values.size > 32:
        return stored(values)
    text = text_of(values.ravel() if values.ndim else values)
    return reshape(Term(text, (), (values.size,) * (values.ndim > 0), Kind.PLAIN), values.shape)


def filled(shape: Sequence[int], value: Any) -> Any:
    if isinstance(value, Term):
        return broadcast(value, shape)
    return np.broadcast_to(value, tuple(map(int, shape)))


def _mixes_samples() -> UntraceableError:
    return UntraceableError("moves or cuts the batch axis, or pairs each sample with the others")


def _aligned(x: Term, rank: int, kind: Kind) -> Term:
    """For broadcasting to a result of that rank and kind."""
    padded = (1,) * (rank - x.rank) + x.shape
    if x.kind == Kind.BATCHED and x.rank != rank:
        raise _mixes_samples()
    if x.kind != Kind.BATCHED and kind == Kind.BATCHED and padded[0] != 1:
        raise _mixes_samples()
    if x.kind != Kind.WEIGHT:
        return x
    if kind == Kind.WEIGHT:
        return reshape(x, padded)
    return x.then(f"reshape({{0}}, {[-1, *padded[1:]]})", (BATCH, *padded[1:]), Kind.BATCHED)


def _unfolded(x: Term, rank: int) -> Term:
    """With an axis of its own for the steps or windows that the code has folded into the batch."""
    if x.kind == Kind.BATCHED:
        return reshape(x, (BATCH, x.shape[0] // BATCH, *x.shape[1:]))
    return reshape(x, (1,) * (rank + 1 - x.rank) + x.shape)


def elementwise(form: str, *values: Any) -> Term:
    terms = [as_term(value) for value in values]
    shape = np.broadcast_shapes(*(x.shape for x in terms))
    kind = max(x.kind for x in terms)
    if kind == Kind.BATCHED and shape[0] > BATCH and any(x.kind == Kind.WEIGHT for x in terms):
        return reshape(elementwise(form, *(_unfolded(x, len(shape)) for x in terms)), shape)
    return Term(form, tuple(_aligned(x, len(shape), kind) for x in terms), shape, kind)


def cast(x: Any, type_name: str, source_type: str) -> Any:
    """All values are floats, and true is 1."""
    if "bool" in type_name and "bool" not in source_type:
        return elementwise("{0} != 0", x)
    return elementwise("trunc({0})", x) if "int" in type_name and "float" in source_type else x


def reshape(x: Term, sizes: Sequence[int]) -> Term:
    known = int(np.prod([size for size in sizes if size != -1]))
    shape = tuple(int(np.prod(x.shape)) // known if size == -1 else int(size) for size in sizes)
    if shape == x.shape:
        return x
    if x.kind == Kind.BATCHED and not has_batch(shape):
        raise _mixes_samples()
    if x.form.startswith("reshape(") and x.operands[0].kind == x.kind:
        return reshape(x.operands[0], shape)
    if x.kind == Kind.PLAIN:
        return x.then(f"reshape({{0}}, {list(shape)})" if shape else "sum({0})", shape)
    return x.then(f"reshape({{0}}, {[-1, *shape[x.kind == Kind.BATCHED :]]})", shape)


def _keep_batch(x: Term, *axes: int) -> None:
    if x.kind == Kind.BATCHED and any(x.axis(axis) == 0 for axis in axes):
        raise _mixes_samples()


def reduce(name: str, value: Any, axes: Any, keepdims: bool) -> Term:
    x = as_term(value)
    chosen = sorted(
        {int(a) % max(x.rank, 1) for a in np.ravel(range(x.rank) if axes is None else axes)}
    )
    if not chosen or not x.rank:
        return x
    if name not in ("sum", "mean", "var", "std", "norm"):
        _keep_batch(x, *chosen)
    shape = [1 if a in chosen else n for a, n in enumerate(x.shape) if keepdims or a not in chosen]
    kind = Kind.PLAIN if x.kind == Kind.BATCHED and 0 in chosen else x.kind
    arguments = f"axis={[x.axis(axis) for axis in chosen]}" + ", keepdims=True" * bool(keepdims)
    return x.then(f"{name}({{0}}, {arguments})", shape, kind)


def along(name: str, x: Term, axis: int) -> Term:
    """For functions that keep the shape, such as softmax, cumsum and flip."""
    _keep_batch(x, axis)
    return x.then(f"{name}({{0}}, axis={x.axis(axis)})")


def transpose(x: Term, order: Sequence[int]) -> Term:
    axes = [int(axis) % x.rank for axis in order]
    shape = [x.shape[axis] for axis in axes]
    if sorted(moved := [axis for axis in axes if x.shape[axis] != 1]) == moved:
        return reshape(x, shape)
    _keep_batch(x, *axes[1:])
    return x.then(
        f"transpose({{0}}, {[0] * (x.kind == Kind.WEIGHT) + list(map(x.axis, axes))})", shape
    )


def index(x: Term, key: Any) -> Term:
    """As x[key], with whole numbers, slices, None and an ellipsis."""
    parts = key if isinstance(key, tuple) else (key,)
    shape = np.broadcast_to(0, x.shape)[parts].shape
    named = [part for part in parts if part is not None]
    if any(part is ... for part in named):
        at = next(i for i, part in enumerate(named) if part is ...)
        named[at : at + 1] = [slice(None)] * (x.rank - len(named) + 1)
    for axis, part in enumerate(named):
        size = x.shape[axis]
        taken = range(size)[part if isinstance(part, slice) else slice(part, int(part) + 1 or None)]
        if taken == range(size):
            continue
        _keep_batch(x, axis)
        text = f"{taken.start}:{taken.stop if taken.stop >= 0 else ''}:{taken.step}"
        sizes = (*x.shape[:axis], len(taken), *x.shape[axis + 1 :])
        x = x.then(f"{{0}}[{':, ' * x.axis(axis)}{text.removesuffix(':1')}]", sizes)
    return reshape(x, shape)


def part(x: Term, axis: int, start: int, stop: int, step: int = 1) -> Term:
    return index(x, (*[slice(None)] * (int(axis) % x.rank), slice(start, stop, step)))


def split(x: Term, sizes: Sequence[int], axis: int) -> list[Term]:
    ends = np.cumsum(sizes)
    return [part(x, axis, end - size, end) for end, size in zip(ends, sizes, strict=True)]


def _repeat(x: Term, axis: int, times: int) -> Term:
    _keep_batch(x, axis)
    shape = (*x.shape[:axis], x.shape[axis] * times, *x.shape[axis + 1 :])
    return x.then(f"repeat({{0}}, {times}, {x.axis(axis)})", shape)


def broadcast(x: Term, shape: Sequence[int]) -> Term:
    x = reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
    if has_batch(shape) and x.kind != Kind.BATCHED:
        if shape[0] > BATCH:
            folded = (BATCH, shape[0] // BATCH, *shape[1:])
            return reshape(broadcast(x, folded), shape)
        zeros = reshape(ZEROS, (BATCH,) + (1,) * (x.rank - 1))
        x = (
            elementwise("{0} + {1}", x, zeros)
            if x.kind == Kind.PLAIN
            else _aligned(x, x.rank, Kind.BATCHED)
        )
    for axis, size in enumerate(shape):
        if x.shape[axis] != size:
            x = _repeat(x, axis, int(size))
    return x


def tile(value: Any, multiples: Sequence[int]) -> Term:
    x = as_term(value)
    x = reshape(x, (1,) * (len(multiples) - x.rank) + x.shape)
    for axis, times in enumerate(map(int, multiples)):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if times != 1 and size == 1:
            x = broadcast(x, (*before, times, *after))
        elif times != 1:
            copies = broadcast(
                reshape(x, (*before, 1, size, *after)), (*before, times, size, *after)
            )
            x = reshape(copies, (*before, times * size, *after))
    return x


def _like(x: Term, other: Term) -> Term:
    """A constant, with the batch axis that a weight has."""
    if x.kind != Kind.PLAIN or other.kind != Kind.WEIGHT:
        return x
    return elementwise("{0} + zeros_like({1})", x, index(reshape(other, [-1]), 0))


def concatenate(values: Sequence[Any], axis: int) -> Term:
    terms = [
        as_term(value) for value in values if 0 not in np.shape(value) or isinstance(value, Term)
    ]
    leader = max(terms, key=lambda x: x.kind)
    _keep_batch(leader, axis)
    shape = list(leader.shape)
    shape[axis] = sum(x.shape[axis] for x in terms)
    names = ", ".join(f"{{{i}}}" for i in range(len(terms)))
    form = f"concatenate([{names}], axis={leader.axis(axis)})"
    return Term(form, tuple(_like(x, leader) for x in terms), tuple(shape), leader.kind)


def stack(values: Sequence[Any], axis: int) -> Term:
    shape = np.expand_dims(np.broadcast_to(0, as_term(values[0]).shape), axis).shape
    return concatenate([reshape(as_term(value), shape) for value in values], axis)


def pad(x: Term, widths: Any, mode: str = "constant", value: Any = 0) -> Term:
    skip = int(mode == "reflect")
    for axis, (before, after) in enumerate(widths):
        size, parts = x.shape[axis], [x]
        for place, width, first in ((0, before, skip), (2, after, size - skip - after)):
            if not width:
                continue
            edge = filled((*x.shape[:axis], width, *x.shape[axis + 1 :]), value)
            if mode != "constant":
                edge = along("flip", part(x, axis, first, first + width), axis)
            parts.insert(place, edge)
        x = concatenate(parts, axis) if len(parts) > 1 else x
    return x


def take_along_axis(value: Any, indices: Any, axis: int) -> Term:
    x, places = as_term(value), as_term(indices)
    if x.kind == Kind.BATCHED and x.axis(axis) == 0:
        raise _mixes_samples()
    kind, axis = max(x.kind, places.kind), int(axis) % x.rank
    shape = np.broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), places.shape)
    x, places = _like(x, places) if kind == Kind.WEIGHT else x, _like(places, x)
    form = f"take_along_axis({{0}}, {{1}}, {axis + (kind == Kind.WEIGHT)})"
    return Term(form, (_aligned(x, x.rank, kind), _aligned(places, x.rank, kind)), shape, kind)


def take(value: Any, indices: Any, axis: int) -> Term:
    x, places = as_term(value), as_term(indices)
    axis = int(axis) % x.rank
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if places.kind == Kind.BATCHED:
        if axis != 0 or x.kind == Kind.BATCHED:
            raise _mixes_samples()
        column = reshape(places, (BATCH, -1, *[1] * len(after)))
        rows = take_along_axis(reshape(x, (1, *x.shape)), column, 1)
    else:
        rows = take_along_axis(x, reshape(places, (*[1] * axis, -1, *[1] * len(after))), axis)
    return reshape(rows, (*before, *places.shape, *after))


def one_hot(labels: Term, classes: int, axis: int = -1) -> Term:
    rows = elementwise("{0} == {1}", reshape(labels, (*labels.shape, 1)), np.arange(classes))
    order = list(range(labels.rank))
    order.insert(int(axis) % rows.rank, labels.rank)
    return transpose(rows, order)


def einsum(equation: str, *values: Any) -> Term:
    terms = [as_term(value) for value in values]
    written, arrow, output = equation.replace(" ", "").partition("->")
    free = [letter for letter in string.ascii_letters if letter not in equation]
    counts = [
        x.rank - len(s.replace("...", "")) for x, s in zip(terms, written.split(","), strict=True)
    ]
    dots = "".join(free[: max(counts)])
    inputs = [
        s.replace("...", dots[len(dots) - n :])
        for s, n in zip(written.split(","), counts, strict=True)
    ]
    if not arrow:
        output = "..." + "".join(
            sorted(c for c in written if c.isalpha() and written.count(c) == 1)
        )
    output = output.replace("...", dots)
    sizes: dict[str, int] = {}
    for x, labels in zip(terms, inputs, strict=True):
        sizes.update({c: max(n, sizes.get(c, 1)) for c, n in zip(labels, x.shape, strict=True)})
    shape, kind = tuple(sizes[c] for c in output), max(x.kind for x in terms)
    batch = free[-1] if kind == Kind.WEIGHT else output[:1]
    if any(x.kind == Kind.BATCHED and s[0] != batch for x, s in zip(terms, inputs, strict=True)):
        raise _mixes_samples()
    if kind == Kind.BATCHED and shape[0] > BATCH and any(x.kind == Kind.WEIGHT for x in terms):
        pairs = list(zip(terms, inputs, strict=True))
        unfolded = ",".join(free[-1] * (x.kind == kind) + labels for x, labels in pairs)
        operands = [_unfolded(x, 0) if x.kind == kind else x for x in terms]
        return reshape(einsum(f"{unfolded}->{free[-1]}{output}", *operands), shape)
    for i, x in enumerate(terms):
        if x.kind == Kind.WEIGHT and inputs[i][:1] == batch:
            terms[i] = _aligned(x, x.rank, kind)
        elif x.kind == Kind.WEIGHT:
            inputs[i] = batch + inputs[i]
    result = f"{','.join(inputs)}->{batch * (kind == Kind.WEIGHT)}{output}"
    names = ", ".join(f"{{{i}}}" for i in range(len(terms)))
    return Term(f"einsum('{result}', {names})", tuple(terms), shape, kind)


def matmul(a: Any, b: Any, turns_a: bool = False, turns_b: bool = False) -> Term:
    a, b = as_term(a), as_term(b)
    left = "j" if a.rank == 1 else "...ji" if turns_a else "...ij"
    right = "j" if b.rank == 1 else "...kj" if turns_b else "...jk"
    return einsum(f"{left},{right}->...{'i' * (a.rank > 1)}{'k' * (b.rank > 1)}", a, b)


def layer(type_name: str, config: dict[str, Any], inputs: list[Term], shape: Sequence[int]) -> Term:
    """For an operation that only one of trainer's layers can do."""
    if inputs[0].kind != Kind.BATCHED or inputs[0].shape[0] != BATCH:
        raise _mixes_samples()
    key = (type_name, repr(config), *(x.key for x in inputs))
    call = Call(type_name, config, {True: inputs}, key=key)
    return Term("", (), tuple(map(int, shape)), Kind.BATCHED, call)


def noise(shape: Sequence[int], is_uniform: bool, key: Any) -> Term:
    if not has_batch(shape):
        raise UntraceableError("draws random numbers that the samples of a batch share")
    zeros = broadcast(as_term(0), (BATCH, int(np.prod(shape)) // BATCH))
    call = Call("GaussianNoise", {"stddev": 1, "training": True}, {True: [zeros]}, key=key)
    normal = reshape(Term("", (), zeros.shape, Kind.BATCHED, call), shape)
    return normal.then("0.5 + 0.49999997 * erf({0} * 0.70710678)") if is_uniform else normal
