"""The kinds of loader, each as numbered batches."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mpi_trainer.data.batch import leaves, map_leaves, stacked, to_numpy
from mpi_trainer.errors import TrainerError


def count_of(batch: Any) -> int:
    return len(leaves(batch)[0])


class Loader(ABC):
    """All batches of an epoch but the last have `batch_size` samples."""

    name: str
    first: Any  # A batch, as the user's code gives it.
    samples: int  # Of an epoch.
    batch_size: int
    part_size: int  # A worker loads so many of a batch's samples at a time.
    workers = 0
    is_stream = False

    @abstractmethod
    def begin_epoch(self, epoch: int) -> None:
        """In the script's own process, before the workers are forked."""

    @abstractmethod
    def load(self, batch: int, rows: slice) -> Any: ...

    def end(self) -> None:  # noqa: B027
        """After the last epoch."""


def _first_step(epoch: int, steps: int, batches: int) -> int:
    """Where an epoch has fewer steps than the data has batches, the next one goes on from there."""
    return epoch % (batches // steps) * steps


class BatchSequence(Loader):
    """Keras's Sequence or PyDataset. Shuffling changes the order of its batches."""

    def __init__(self, sequence: Any, steps: int | None, seed: int | None) -> None:
        self.name = f"the Sequence '{type(sequence).__name__}'"
        self._sequence = sequence
        self._seed = seed
        self._epoch = -1
        self._batches = len(sequence)
        self._steps = min(steps or self._batches, self._batches)
        if self._batches == 0:
            raise TrainerError(f"{self.name} has no batches.", "Check its __len__.")
        self.first = sequence[0]
        self.batch_size = self.part_size = count_of(self.first)
        last = count_of(sequence[self._batches - 1]) if self._batches > 1 else self.batch_size
        self._whole = self._batches - (last < self.batch_size)
        self.samples = min(self._steps * self.batch_size, self._whole * self.batch_size + last)
        self._order: list[int] = []

    def begin_epoch(self, epoch: int) -> None:
        # A resumed run catches up with the epochs that are behind it.
        while self._epoch < epoch:
            self.end()
            self._epoch += 1
            getattr(self._sequence, "on_epoch_begin", lambda: None)()
        order: Any = np.arange(self._batches)
        if self._seed is not None:
            np.random.default_rng([self._seed, epoch]).shuffle(order[: self._whole])
        elif self._steps <= self._whole:
            order = order[_first_step(epoch, self._steps, self._whole) :]
        self._order = order.tolist()

    def load(self, batch: int, rows: slice) -> Any:
        return self._sequence[self._order[batch]]

    def end(self) -> None:
        if self._epoch >= 0:
            self._sequence.on_epoch_end()


class Samples(Loader):
    """Anything that gives one sample for an index, such as PyTorch's Dataset."""

    def __init__(
        self,
        name: str,
        dataset: Any,
        indices_for: Callable[[int], list[Any]],
        batch_size: int,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self.name = name
        self._dataset = dataset
        self._indices_for = indices_for
        self._collate = collate or stacked
        self._indices = indices_for(0)
        self.samples = len(self._indices)
        if self.samples == 0:
            raise TrainerError(f"{name} has no samples.", "Check its __len__.")
        self.batch_size = self.part_size = min(batch_size, self.samples)
        self.first = self.load(0, slice(self.batch_size if collate else 8))
        if not collate:  # A function of the user's may mix the samples of its batch.
            size = sum(to_numpy(leaf)[:1].nbytes for leaf in leaves(self.first))
            worthwhile = max(math.ceil(2**18 / size), math.ceil(self.batch_size / 16))
            self.part_size = min(self.batch_size, worthwhile)

    def begin_epoch(self, epoch: int) -> None:
        self._indices = self._indices_for(epoch)

    def load(self, batch: int, rows: slice) -> Any:
        indices = self._indices[batch * self.batch_size : (batch + 1) * self.batch_size][rows]
        return self._collate([self._dataset[index] for index in indices])


def plain_order(
    size: int, batch_size: int, steps: int | None, seed: int | None
) -> Callable[[int], list[int]]:
    count = min(size, (steps or size) * batch_size)

    def indices_for(epoch: int) -> list[int]:
        if seed is not None:
            return list(map(int, np.random.default_rng([seed, epoch]).permutation(size)[:count]))
        first = _first_step(epoch, count, size) if count else 0
        return list(range(first, first + count))

    return indices_for


def sampler_order(loader: Any, steps: int | None, seed: int) -> Callable[[int], list[Any]]:
    """That of a DataLoader, with draws that follow the epoch."""
    torch = sys.modules["torch"]

    def indices_for(epoch: int) -> list[Any]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed << 32 | epoch)
            return [index for batch in list(loader.batch_sampler)[:steps] for index in batch]

    return indices_for


class Stream(Loader):
    """A generator, a tf.data.Dataset or any other iterable of batches. Batches of other sizes than
    the first are joined and cut to that size."""

    is_stream = True

    def __init__(self, name: str, batches: Any, steps: int | None, restarts: bool) -> None:
        self.name = name
        self._batches = batches
        self._can_restart = not isinstance(batches, Iterator)
        self._restarts = self._can_restart and (restarts or not steps)
        self._iterator = iter(batches)
        self._has_begun = False
        self.first = self._next()
        self._held = [self.first]
        self.batch_size = self.part_size = count_of(self.first)
        self.samples = (steps or 0) * self.batch_size
        if self._can_restart and (not steps or restarts or _length_of(batches) == steps):
            self.samples = self._count(steps)
            self._restarts = True

    def _count(self, steps: int | None) -> int:
        """A pass through the data, as a step's sizes must be known before the first one."""
        samples = 0
        for number, batch in enumerate(self._batches, 1):
            samples += count_of(batch)
            if number == steps:
                break
        return samples

    def _next(self) -> Any:
        batch = next(self._iterator, None)
        if batch is None and self._can_restart:
            self._iterator = iter(self._batches)
            batch = next(self._iterator, None)
        if batch is None:
            raise TrainerError(
                f"{self.name} has run out of batches.",
                "Let it yield steps_per_epoch batches for each epoch, as in a `while True` loop.",
            )
        return map_leaves(lambda leaf: np.array(to_numpy(leaf)), batch)  # It may reuse its buffers.

    def begin_epoch(self, epoch: int) -> None:
        if self._restarts and self._has_begun:
            self._iterator, self._held = iter(self._batches), []
        self._has_begun = True

    def load(self, batch: int, rows: slice) -> Any:
        count = min(self.batch_size, self.samples - batch * self.batch_size)
        while sum(map(count_of, self._held)) < count:
            self._held.append(self._next())
        joined = self._held[0]
        if len(self._held) > 1:
            joined = map_leaves(lambda *parts: np.concatenate(parts), *self._held)
        self._held = [map_leaves(lambda leaf: leaf[count:], joined)] * (count_of(joined) > count)
        return map_leaves(lambda leaf: leaf[:count], joined)


def _length_of(batches: Any) -> int | None:
    try:
        return len(batches)
    except TypeError:
        return None
