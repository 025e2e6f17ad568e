"""Tells what kind of data the user has passed."""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

from mpi_trainer.data.batch import Batch, leaves, map_leaves, numbers, stacked, to_numpy
from mpi_trainer.data.loaders import (
    BatchSequence,
    Loader,
    Samples,
    Stream,
    count_of,
    plain_order,
    sampler_order,
)
from mpi_trainer.errors import TrainerError

Arrange = Callable[[Any], Batch]
# What every operation of these frameworks goes through, the first time at least.
_ENTRY_POINTS = (
    ("TensorFlow", "tensorflow.python.pywrap_tfe", "TFE_Py_FastPathExecute"),
    ("TensorFlow", "tensorflow.python.pywrap_tfe", "TFE_Py_Execute"),
    ("JAX", "jax._src.compiler", "compile_or_get_cached"),
)


@dataclass(frozen=True)
class Reading:
    batch_size: int | None = None
    shuffles: bool = False
    steps: int | None = None
    workers: int | None = None
    seed: int = 0
    is_training: bool = True


@dataclass(frozen=True)
class Source:
    """Arrays, which trainer reads and shuffles by itself, or else a loader."""

    first: Any
    samples: int
    batch_size: int
    leaves_shuffling: bool = False
    arrays: Any = None
    loader: Loader | None = None
    seed: int = 0

    def arranged(self, arrange: Arrange) -> "Batch | ArrangedLoader":
        if self.loader:
            return ArrangedLoader(self.loader, arrange, self.seed)
        return arrange(self.arrays)


@dataclass(frozen=True)
class ArrangedLoader:
    loader: Loader
    arrange: Arrange
    seed: int


def _is_arrays(data: Any) -> bool:
    if isinstance(data, list) and len(data) > 3 and isinstance(data[0], tuple | Mapping):
        return False  # For PyTorch, a list of samples is a data set.
    return isinstance(data, tuple | list | Mapping) or hasattr(data, "shape")


def _with_lists_as_arrays(data: Any) -> Any:
    """Keras takes a list of numbers for an array."""
    if isinstance(data, Mapping):
        return {key: _with_lists_as_arrays(value) for key, value in data.items()}
    if isinstance(data, list) and data and isinstance(leaves(data[0])[0], int | float):
        return to_numpy(data)
    if isinstance(data, list | tuple):
        return (tuple if isinstance(data, tuple) else list)(map(_with_lists_as_arrays, data))
    return data if data is None or _is_on_disk(data) else to_numpy(data)


def _is_on_disk(array: Any) -> bool:
    """As those of h5py and Zarr are."""
    return hasattr(array, "chunks")


def zipped(x: Any, y: Any, sample_weight: Any) -> Any:
    if x is not None and _is_arrays(x):
        return _with_lists_as_arrays((x, y) if sample_weight is None else (x, y, sample_weight))
    if y is not None or sample_weight is not None:
        raise TrainerError(
            f"x is a {type(x).__name__}, so y and sample_weight have no place.",
            "Let it give (inputs, targets) or (inputs, targets, sample weights).",
        )
    return x


def split_off(data: Any, fraction: float) -> tuple[Any, Any]:
    """The last samples, as Keras takes them."""
    if not _is_arrays(data) or any(map(_is_on_disk, leaves(data))):
        raise TrainerError("validation_split needs arrays in memory.", "Pass validation_data.")
    count = count_of(data)
    kept = math.floor(count * (1 - fraction))
    if not 0 < kept < count:
        raise TrainerError(
            f"validation_split={fraction} of {count} samples leaves one side empty.",
            "Choose a fraction that leaves samples on both.",
        )
    return map_leaves(lambda a: a[:kept], data), map_leaves(lambda a: a[kept:], data)


def open_source(data: Any, reading: Reading, say: Callable[[str], None]) -> Source:
    batch_size = reading.batch_size or 32
    if _is_arrays(data):
        data = _with_lists_as_arrays(data)
        count = count_of(data)
        is_whole = not reading.steps or reading.steps * batch_size >= count
        if not is_whole and not reading.is_training:
            count, is_whole = (reading.steps or 0) * batch_size, True
            data = map_leaves(lambda array: array[:count], data)
        if is_whole and not any(map(_is_on_disk, leaves(data))):
            first = map_leaves(lambda array: numbers(array[:8]), data)
            return Source(first, count, batch_size, reading.shuffles, arrays=data)
        data = _Rows(data)

    watch = _Watch(getattr(data, "dataset", data) if _is_a(data, "DataLoader") else data)
    with watch.listening():
        loader = _open_loader(data, reading, batch_size)
    for leaf in leaves(loader.first):
        package = type(leaf).__module__.partition(".")[0]
        watch.framework = {"tensorflow": "TensorFlow", "jaxlib": "JAX"}.get(
            package, watch.framework
        )
    if not loader.is_stream:
        loader.workers = _worker_count(data, reading, watch, loader.name, say)
    return Source(loader.first, loader.samples, loader.batch_size, loader=loader, seed=reading.seed)


class _Rows:
    def __init__(self, arrays: Any) -> None:
        self._arrays = arrays

    def __len__(self) -> int:
        return count_of(self._arrays)

    def __getitem__(self, index: int) -> Any:
        return map_leaves(lambda array: array[index], self._arrays)


def _is_a(value: Any, class_name: str) -> bool:
    """Without importing a framework."""
    return any(ancestor.__name__ == class_name for ancestor in type(value).__mro__)


def _open_loader(data: Any, reading: Reading, batch_size: int) -> Loader:
    kind = type(data).__name__
    steps, seed = reading.steps, reading.seed if reading.shuffles else None
    if hasattr(data, "on_epoch_end") and getattr(data, "num_batches", 0) is not None:
        return BatchSequence(data, steps, seed)
    if (
        _is_a(data, "DataLoader")
        and data.batch_sampler
        and not _is_a(data.dataset, "IterableDataset")
    ):
        is_plain = getattr(data.collate_fn, "__name__", "") == "default_collate"
        return Samples(
            f"the Dataset '{type(data.dataset).__name__}'",
            data.dataset,
            sampler_order(data, steps, reading.seed),
            data.batch_size or data.batch_sampler.batch_size,
            None if is_plain else data.collate_fn,
        )
    if _is_a(data, "IterableDataset"):
        data = _InBatches(data, batch_size)
    elif (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not hasattr(data, "on_epoch_end")
    ):
        name = "the arrays" if isinstance(data, _Rows) else f"the Dataset '{kind}'"
        return Samples(name, data, plain_order(len(data), batch_size, steps, seed), batch_size)
    return _open_stream(data, reading)


def _open_stream(data: Any, reading: Reading) -> Loader:
    name = f"the stream '{getattr(data, '__name__', type(data).__name__)}'"
    if hasattr(data, "on_epoch_end"):  # A PyDataset without an end.
        data = map(data.__getitem__, range(sys.maxsize))
    if not isinstance(data, Iterable) or isinstance(data, str | os.PathLike):
        raise TrainerError(
            f"the data is a {type(data).__name__}.",
            "Pass arrays, a Sequence, a Dataset or a generator as x, or a path as data.",
        )
    is_endless = isinstance(data, Iterator) or int(getattr(data, "cardinality", int)()) == -1
    if is_endless and not reading.steps:
        keyword = "steps_per_epoch" if reading.is_training else "validation_steps"
        raise TrainerError(
            f"{name} does not say how many batches an epoch has.", f"Pass {keyword}."
        )
    return Stream(name, data, reading.steps, restarts=not reading.is_training)


class _InBatches:
    def __init__(self, samples: Iterable[Any], batch_size: int) -> None:
        self._samples = samples
        self._batch_size = batch_size
        self.__name__ = type(samples).__name__

    def __iter__(self) -> Iterator[Any]:
        rest = iter(self._samples)
        while batch := [sample for _, sample in zip(range(self._batch_size), rest, strict=False)]:
            yield stacked(batch)


class _Watch:
    """Sees whether a loader does anything, for its first batch, that would go wrong in a fork."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._counts = self._own_counts()
        self.framework = ""

    def _own_counts(self) -> dict[str, int]:
        attributes = getattr(self._loader, "__dict__", {})
        # Keras's image iterators count their batches only to seed each.
        return {n: v for n, v in attributes.items() if type(v) is int and n != "total_batches_seen"}

    @property
    def has_counted(self) -> bool:
        return any(self._own_counts().get(n) != count for n, count in self._counts.items())

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            for framework, module, name in _ENTRY_POINTS:
                if function := getattr(sys.modules.get(module), name, None):
                    noting = functools.partial(self._note, framework, function)
                    stack.enter_context(mock.patch.object(sys.modules[module], name, noting))
            yield

    def _note(self, framework: str, function: Any, *arguments: Any, **keywords: Any) -> Any:
        self.framework = framework
        return function(*arguments, **keywords)


def _worker_count(
    data: Any, reading: Reading, watch: _Watch, name: str, say: Callable[[str], None]
) -> int:
    if watch.framework and reading.workers != 0:
        say(f"Note: {name} calls {watch.framework}, which cannot be forked, so it has no workers.")
        return 0
    if reading.workers is not None:
        return reading.workers
    if watch.has_counted:
        say(f"Note: {name} counts its calls, so it has no workers. To have some, pass workers.")
        return 0
    stated = max(getattr(data, "num_workers", 0), getattr(data, "_workers", 0))
    return stated if stated > 1 else min(len(os.sched_getaffinity(0)), 8)
