"""A loader's samples in shared memory, loaded a little before the ranks ask for them."""

import math
import threading
from concurrent.futures import Future
from typing import Any

from mpi_trainer.data.seeds import Generators
from mpi_trainer.data.shared import SharedFile, stored_type, write_arrays
from mpi_trainer.data.sources import ArrangedLoader
from mpi_trainer.data.workers import Workers
from mpi_trainer.errors import TrainerError

# A rank's loader is at most its ring of four batches, and one more, ahead of any other's.
_BATCHES_BEHIND = 6


class Blocks:
    """A block is a part of a batch. Any thread may ask for one."""

    def __init__(self, data: ArrangedLoader) -> None:
        self._data = data
        self._loader = data.loader
        self.first = data.arrange(data.loader.first)
        self._generators = Generators() if data.loader.workers else None
        self._lock = threading.Lock()
        self._epoch = -1
        self._workers: Workers | None = None
        self._blocks: dict[tuple[int, int], tuple[SharedFile, Future[None]]] = {}
        self._streamed = 0

    def find(self, epoch: int, sample: int) -> dict[str, Any]:
        """Waits for the block that holds an epoch's sample."""
        loader = self._loader
        batch, row = divmod(sample, loader.batch_size)
        row -= row % loader.part_size
        with self._lock:
            if epoch != self._epoch:
                self._begin_epoch(epoch)
                self._streamed = batch
            parts = math.ceil(loader.batch_size / loader.part_size)
            ahead = 1 + math.ceil(loader.workers / parts)
            # A stream cannot pass over a batch, nor go back to one.
            for number in range(self._streamed if loader.is_stream else batch, batch + 1 + ahead):
                self._start(number, row)
            self._streamed = max(self._streamed, batch + 1 + ahead)
            self._forget(before=batch - _BATCHES_BEHIND)
            file, loading = self._blocks[batch, row]
        loading.result()
        first = batch * loader.batch_size + row
        return {"file": file.path, "first": first, "count": self._count(batch, row)}

    def close(self) -> None:
        with self._lock:
            self._end_epoch()
            self._loader.end()

    def _end_epoch(self) -> None:
        if self._workers:
            self._workers.close()
        self._forget(before=math.inf)

    def _begin_epoch(self, epoch: int) -> None:
        """New workers see what `on_epoch_end` and the callbacks have changed."""
        self._end_epoch()
        self._loader.begin_epoch(epoch)
        self._epoch = epoch
        self._workers = Workers(self._load, self._loader.workers, self._loader.name)

    def _count(self, batch: int, row: int) -> int:
        loader = self._loader
        size = min(loader.batch_size, loader.samples - batch * loader.batch_size)
        return min(loader.part_size, size - row)

    def _start(self, batch: int, row: int) -> None:
        assert self._workers
        if (batch, row) not in self._blocks and self._count(batch, row) > 0:
            file = SharedFile()
            self._blocks[batch, row] = file, self._workers.submit(batch, row, file.path)

    def _forget(self, before: float) -> None:
        for key, (file, loading) in list(self._blocks.items()):
            if key[0] < before and loading.done():
                del self._blocks[key]
                file.close()

    def _load(self, batch: int, row: int, path: str) -> None:
        if self._generators:
            self._generators.seed(self._data.seed, self._epoch, batch, row)
        count = self._count(batch, row)
        arrays = self._data.arrange(self._loader.load(batch, slice(row, row + count))).arrays
        found = [(array.shape, stored_type(array).name) for array in arrays]
        wanted = [((count, *a.shape[1:]), stored_type(a).name) for a in self.first.arrays]
        if found != wanted:
            raise TrainerError(
                f"{self._loader.name} gives {found} for the epoch's batch {batch}, where its first "
                f"batch promises {wanted}.",
                "Give all samples one shape and type, and all batches but the last one size.",
            )
        write_arrays(path, arrays, [stored_type(array) for array in arrays])
