"""Records PyTorch's operations as terms, while a loss runs on tensors without values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._decomp import core_aten_decompositions
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.functions import form_of
from mpi_trainer.tracing.terms import Term, UntraceableError, as_term

_RESHAPES = {"view", "_unsafe_view", "reshape", "squeeze", "unsqueeze"}
_UNCHANGED = {"alias", "clone", "lift_fresh", "contiguous"}
_REDUCTIONS = {
    "sum": "sum",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
    "any": "max",
    "all": "min",
}
_FILLS = {"zeros": 0, "ones": 1, "empty": 0, "full": None}


class Recorder(TorchDispatchMode):
    """Traced tensors are on the meta device. All others are constants, and are computed."""

    def __init__(self) -> None:
        super().__init__()
        self._terms: dict[int, tuple[Any, Term]] = {}
        self._decompositions = dict(core_aten_decompositions().items())

    def define(self, term: Term, dtype: Any) -> Any:
        tensor = torch.empty(term.shape, dtype=dtype, device="meta")
        self._terms[id(tensor)] = tensor, term
        return tensor

    def read(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.requires_grad and not value.is_meta:
            raise UntraceableError("uses a parameter in the loss. Use it in the module's forward")
        return self._terms[id(value)][1] if value.is_meta else to_numpy(value)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        is_traced = any(getattr(x, "is_meta", False) for x in tree_leaves((args, kwargs)))
        if not is_traced and not (name in _FILLS and terms.has_batch(args[0])):
            if "device" in kwargs:
                kwargs = {**kwargs, "device": torch.device("cpu")}
            if any(getattr(x, "requires_grad", False) for x in tree_leaves(args)):
                self.read(next(x for x in tree_leaves(args) if getattr(x, "requires_grad", False)))
            return op(*args, **kwargs)
        if name in ("_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal"):
            raise UntraceableError(
                "branches on the data, or gives a result whose size depends on it"
            )
        plain = name.removesuffix("_")
        if not _is_known(plain):
            return self._decomposed(op, plain != name, args, kwargs)
        blanks, options = tree_map(
            lambda x: x.to("meta") if torch.is_tensor(x) else x, (args, kwargs)
        )
        results = op(
            *blanks,
            **({**options, "device": "meta"} if name in _FILLS or "device" in options else options),
        )
        values, options = tree_map(self.read, (args, kwargs))
        found = _convert(plain, values, options, args, tree_leaves(results))
        for tensor, term in zip(
            tree_leaves(results), found if isinstance(found, list) else [found], strict=True
        ):
            self._terms[id(tensor)] = tensor, as_term(term)
        return results

    def _decomposed(self, op: Any, is_in_place: bool, args: Any, kwargs: Any) -> Any:
        if is_in_place:
            plain = getattr(torch.ops.aten, op.overloadpacket.__name__.removesuffix("_"))
            with self:
                result = plain(*args, **kwargs)
            self._terms[id(args[0])] = args[0], self.read(result)
            return args[0]
        with self:
            results = self._decompositions.get(op, op.decompose)(*args, **kwargs)
        if results is NotImplemented:
            raise UntraceableError(
                f"runs PyTorch's operation {op.overloadpacket}, which trainer lacks"
            )
        return results


def _is_known(name: str) -> bool:
    is_fill = name.removeprefix("new_").removesuffix("_like") in _FILLS
    return (
        is_fill
        or name in {*_RESHAPES, *_UNCHANGED, *_REDUCTIONS, *_RULES, "_to_copy"}
        or bool(form_of(name))
    )


def _convert(name: str, values: Any, options: Any, args: Any, results: list[Any]) -> Any:
    shape = tuple(results[0].shape)
    if (fill := name.removeprefix("new_").removesuffix("_like")) in _FILLS:
        return terms.filled(shape, values[-1] if fill == "full" else _FILLS[fill])
    if name in _UNCHANGED:
        return values[0]
    if name in _RESHAPES:
        return terms.reshape(values[0], shape)
    if name == "_to_copy":
        return terms.cast(values[0], str(results[0].dtype), str(args[0].dtype))
    if name in _REDUCTIONS:
        return _reduced(_REDUCTIONS[name], *values, **options)
    if name == "expand":
        return terms.broadcast(values[0], shape)
    if name in _RULES:
        return _RULES[name](*values, **options)
    return terms.elementwise(form_of(name) or "", *values)


def _reduced(name: str, x: Term, dim: Any = None, keepdim: bool = False, **_: Any) -> Term:
    return terms.reduce(name, x, None if dim == [] else dim, keepdim)


def _extreme(name: str) -> Callable[..., Any]:
    def rule(x: Term, dim: Any = None, keepdim: bool = False) -> Any:
        value = _reduced(name, x, dim, keepdim)
        turned = x if name == "max" else x.then("-{0}")
        return value if dim is None else [value, _reduced("argmax", turned, dim, keepdim)]

    return rule


def _scaled(form: str) -> Callable[..., Term]:
    def rule(a: Any, b: Any, alpha: float = 1) -> Term:
        return terms.elementwise(
            form, a, b if alpha == 1 else terms.elementwise("{0} * {1}", b, alpha)
        )

    return rule


def _clamp(x: Term, min: Any = None, max: Any = None) -> Term:
    x = x if min is None else terms.elementwise("where({0} < {1}, {1}, {0})", x, min)
    return x if max is None else terms.elementwise("where({0} > {1}, {1}, {0})", x, max)


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Term:
    return terms.elementwise(f"{rounding_mode or ''}({{0}} / {{1}})", a, b)


def _norm(x: Term, ord: float = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Term:
    total = _reduced(
        "sum", x.then(f"abs({{0}}) ** {ord}" if ord != 2 else "square({0})"), dim, keepdim
    )
    # As in PyTorch, the gradient at zero is zero.
    return total.then(f"where({{0}}, where({{0}}, {{0}}, 1) ** {1 / ord}, 0)")


def _variance(x: Term, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Term:
    variance = _reduced("var", x, dim, keepdim)
    count = int(np.prod(x.shape) // np.prod(variance.shape))
    return terms.elementwise(
        "{0} * {1} / ({1} - {2})", variance, count, 1 if correction is None else correction
    )


def _swapped(x: Term, first: int = 0, second: int = -1) -> Term:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return terms.transpose(x, order)


def _slice(x: Term, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Term:
    return terms.part(x, dim, start, end, step)


def _index(x: Any, indices: list[Any]) -> Term:
    chosen = [(axis, places) for axis, places in enumerate(indices) if places is not None]
    if len(chosen) > 1:
        raise UntraceableError("indexes with several tensors. Use gather")
    return terms.take(x, chosen[0][1], chosen[0][0])


def _scatter(x: Any, dim: int, index: Term, value: Any) -> Term:
    if np.ndim(value) or isinstance(value, Term) or index.shape[dim] != 1:
        raise UntraceableError("scatters more than one number along an axis")
    classes = np.arange(x.shape[dim]).reshape(-1, *[1] * (index.rank - 1 - dim % index.rank))
    return terms.elementwise("where({0} == {1}, {2}, {3})", index, classes, value, x)


def _binary_crossentropy(form: str, x: Term, *arguments: Any) -> Term:
    *operands, weight, reduction = arguments
    losses = terms.elementwise(form, x, *operands)
    losses = losses if weight is None else terms.elementwise("{0} * {1}", losses, weight)
    return _reduced(["", "mean", "sum"][reduction], losses) if reduction else losses


_RULES: dict[str, Callable[..., Any]] = {
    "add": _scaled("{0} + {1}"),
    "sub": _scaled("{0} - {1}"),
    "rsub": lambda a, b, alpha=1: _scaled("{0} - {1}")(b, a, alpha),
    "div": _divide,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, most: _clamp(x, None, most),
    "masked_fill": lambda x, mask, value: terms.elementwise("where({0}, {1}, {2})", mask, value, x),
    "softplus": lambda x, beta=1, _=20: x.then(f"softplus({{0}} * {beta}) / {beta}"),
    "log_sigmoid_forward": lambda x: [x.then("-softplus(-{0})"), x],
    "_softmax": lambda x, dim, _: terms.along("softmax", x, dim),
    "_log_softmax": lambda x, dim, _: terms.along("log_softmax", x, dim),
    "cumsum": lambda x, dim, **_: terms.along("cumsum", x, dim),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "argmax": lambda *arguments: _reduced("argmax", *arguments),
    "logsumexp": lambda *arguments: _reduced("logsumexp", *arguments),
    "linalg_vector_norm": _norm,
    "var": _variance,
    "std": lambda *arguments, **options: _variance(*arguments, **options).then("sqrt({0})"),
    "binary_cross_entropy": lambda x, y, weight=None, reduction=1: _binary_crossentropy(
        "-({1} * log(maximum({0}, 1e-30)) + (1 - {1}) * log(maximum(1 - {0}, 1e-30)))",
        x,
        y,
        weight,
        reduction,
    ),
    "binary_cross_entropy_with_logits": lambda x, y, weight=None, positive=None, reduction=1: (
        _binary_crossentropy(
            "{2} * {1} * softplus(-{0}) + (1 - {1}) * softplus({0})",
            x,
            y,
            1 if positive is None else positive,
            weight,
            reduction,
        )
    ),
    **dict.fromkeys(["mm", "bmm", "mv"], terms.matmul),
    "expand": terms.broadcast,
    "repeat": terms.tile,
    "permute": terms.transpose,
    **dict.fromkeys(["transpose", "t"], _swapped),
    "slice": _slice,
    "select": lambda x, dim, i: terms.index(x, (*[slice(None)] * (dim % x.rank), i)),
    "split_with_sizes": lambda x, sizes, dim=0: terms.split(x, sizes, dim),
    "cat": lambda xs, dim=0: terms.concatenate(xs, dim),
    "stack": lambda xs, dim=0: terms.stack(xs, dim),
    "gather": lambda x, dim, index, **_: terms.take_along_axis(x, index, dim),
    "index": _index,
    "index_select": lambda x, dim, index: terms.take(x, index, dim),
    "scatter": _scatter,
}
