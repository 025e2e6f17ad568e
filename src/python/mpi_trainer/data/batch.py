"""Batches as users give them, in tuples, lists and dicts, and as trainer takes them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing

from mpi_trainer.errors import TrainerError

Array = numpy.typing.NDArray[Any]


def _is_container(value: Any) -> bool:
    return isinstance(value, tuple | list | Mapping)


def leaves(value: Any) -> list[Any]:
    """A dict's are in the order of its sorted keys, as in Keras."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if not _is_container(value):
        return [] if value is None else [value]
    return [leaf for item in value for leaf in leaves(item)]


def map_leaves(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """In the order of `leaves`. The others have the same structure, and give further arguments."""
    if isinstance(value, Mapping):
        return {k: map_leaves(function, value[k], *(o[k] for o in others)) for k in sorted(value)}
    if not _is_container(value):
        return None if value is None else function(value, *others)
    items = [map_leaves(function, *items) for items in zip(value, *others, strict=True)]
    return tuple(items) if isinstance(value, tuple) else items


def with_leaves(structure: Any, values: Any) -> Any:
    rest = iter(values)
    return map_leaves(lambda _: next(rest), structure)


def to_numpy(value: Any) -> Array:
    """Without a copy, where the value is an array or a tensor on the host."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array: Array = np.asanyarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def numbers(value: Any) -> Array:
    array = to_numpy(value)
    if array.dtype.kind not in "buif" or array.ndim == 0 or array.size == 0:
        raise TrainerError(
            f"the data has an array of {array.dtype} with the shape {array.shape}.",
            "Give arrays of numbers whose first axis runs over the samples. Turn text into ids, "
            "and pad sequences to one length.",
        )
    return array


def stacked(samples: list[Any]) -> Any:
    return map_leaves(lambda *values: np.stack([to_numpy(value) for value in values]), *samples)


@dataclass
class Batch:
    """An array for each of the model's inputs and outputs. It may also be a whole data set."""

    inputs: list[Array]
    targets: list[Array] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len({len(array) for array in self.arrays}) > 1:
            shapes = ", ".join(str(array.shape) for array in self.arrays)
            raise TrainerError(
                f"the data's arrays have the shapes {shapes}.",
                "Give each the same number of samples.",
            )

    def __len__(self) -> int:
        return len(self.inputs[0])

    @property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *self.targets, *self.weights]

    def named(self) -> Iterator[tuple[str, str, Array]]:
        """Each array's role, its name in messages, and the array."""
        for role, stem, arrays in (
            ("input", "x", self.inputs),
            ("target", "y", self.targets),
            ("weight", "sample_weight", self.weights),
        ):
            for i, array in enumerate(arrays):
                yield role, stem if len(arrays) == 1 else f"{stem}[{i}]", array

    def with_arrays(self, arrays: Any) -> "Batch":
        return Batch(*with_leaves([self.inputs, self.targets, self.weights], arrays))

    def rows(self, rows: slice) -> "Batch":
        return self.with_arrays(array[rows] for array in self.arrays)
