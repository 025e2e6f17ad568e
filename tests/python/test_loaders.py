"""Arrays and loaders on their way to the ranks. The model is in YAML, and needs no framework."""

import json
import os
import random
import uuid
from pathlib import Path

import numpy as np
import pytest

from mpi_trainer.data.batch import Batch
from mpi_trainer.data.server import serve
from mpi_trainer.data.shared import place_in_file
from mpi_trainer.data.sources import Reading, open_source
from mpi_trainer.errors import TrainerError
from mpi_trainer.process import Process
from mpi_trainer.program import as_flags, command_for_ranks

X = np.random.default_rng(0).normal(size=(50, 3)).astype("float32")
Y = X @ np.float32([[1], [2], [3]])


def losses_on(data, ranks=1, epochs=3, **reading):
    Path("job.yaml").write_text(
        json.dumps(
            {
                "model": [{"Dense": {"units": 1, "input_shape": [3]}}],
                "loss": "mse",
                "optimizer": "sgd",
            }
        )
    )
    source = open_source(data, Reading(batch_size=8, **reading), print)
    arranged = source.arranged(
        lambda batch: Batch([np.asanyarray(batch[0])], [np.asanyarray(batch[1])])
    )
    with serve(arranged, f"test-{uuid.uuid4()}", Path("data.json")) as feed:
        flags = {
            "data": feed.address,
            "batch_size": source.batch_size,
            "no_shuffle": True,
            "epochs": epochs,
            "json": True,
        }
        with Process(
            [*command_for_ranks(ranks, {}), "job.yaml", *as_flags(flags)], print
        ) as process:
            losses = [
                event["scores"]["loss"] for event in process.events() if event["event"] == "epoch"
            ]
            feed.raise_failure()
            process.wait()
    return losses


class Rows:
    def __init__(self, on_read=lambda index: 0):
        self.on_read = on_read

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index] + self.on_read(index), Y[index]


def test_every_kind_of_data_trains_alike():
    np.save("x.npy", np.concatenate([X[:7], X]))
    mapped = np.load("x.npy", mmap_mode="r")[7:]
    assert place_in_file(mapped) == (str(Path("x.npy").resolve()), 128 + 7 * 12)
    assert place_in_file(mapped[::2]) is None

    class Uneven:
        def __iter__(self):
            return iter(zip(np.split(X, [8, 11, 40]), np.split(Y, [8, 11, 40]), strict=True))

    wanted = losses_on((X, Y))
    for data, ranks in (((mapped, Y.astype(">f8")), 2), (Rows(), 3), (Uneven(), 3)):
        assert losses_on(data, ranks) == pytest.approx(wanted, rel=1e-5)


def test_each_sample_is_loaded_once_and_in_a_worker():
    def note(index):
        with Path("reads").open("a") as file:
            file.write(f"{index} {os.getpid()}\n")
        return 0

    losses_on(Rows(note), ranks=3, epochs=1, workers=2, shuffles=True)
    reads = [tuple(map(int, line.split())) for line in Path("reads").read_text().splitlines()]
    assert sorted(index for index, pid in reads if pid != os.getpid()) == list(range(50))


def test_draws_follow_neither_ranks_nor_workers_and_never_repeat():
    def run(ranks, workers):
        own = np.random.default_rng(1)
        Path("draws").write_text("")
        script = os.getpid()

        def draw(_):
            values = [own.random(), np.random.rand(), random.random()]
            if os.getpid() != script:
                with Path("draws").open("a") as file:
                    file.write("".join(f"{value}\n" for value in values))
            return np.float32(values)

        return losses_on(Rows(draw), ranks, workers=workers, shuffles=True)

    assert run(3, 2) == pytest.approx(run(1, 1), rel=1e-5)
    assert len(set(Path("draws").read_text().split())) == 3 * 3 * 50


def test_a_loaders_exception_arrives_with_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        losses_on(Rows(lambda index: 1 // (index - 30)), ranks=2, workers=2)
    assert "1 // (index - 30)" in str(caught.value.__cause__)


def test_a_dead_worker_ends_the_job():
    with pytest.raises(
        TrainerError, match="worker process of the Dataset 'Rows' has died, with SIGKILL"
    ):
        losses_on(
            Rows(lambda index: os.kill(os.getpid(), 9) if index == 30 else 0), ranks=2, workers=2
        )


def test_a_batch_of_another_shape_is_refused():
    with pytest.raises(TrainerError, match=r"gives \[\(\(8, 2, 3\).* batch 1,"):
        losses_on(Rows(lambda index: np.zeros((2, 3) if index >= 8 else 3)))


def test_a_generator_that_ends_too_soon_is_refused():
    with pytest.raises(TrainerError, match="run out of batches"):
        losses_on(((X[:8], Y[:8]) for _ in range(5)), steps=2)
    with pytest.raises(TrainerError, match="steps_per_epoch"):
        losses_on((X[:8], Y[:8]) for _ in range(5))


def test_the_verdict_names_a_slow_loader():
    import time

    losses_on(Rows(lambda _: time.sleep(0.002) or 0), epochs=6, workers=1)
    summary = json.loads(next(Path("runs").glob("*/summary.json")).read_text())
    assert "the Dataset 'Rows'" in summary["verdict"]
    assert "more workers than 1" in summary["verdict"]
