#!/usr/bin/env python3
"""Measures the Python package: python_package.py [workers] [memory] [start]

It needs mpi_trainer and Keras, and writes its runs into the current folder.
"""

import runpy
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import mpi_trainer


def small_model(width: int) -> Any:
    model = keras.Sequential([keras.Input((width,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


class Busy(keras.utils.Sequence):
    """It spends 20 ms of processor time, in Python, on each batch."""

    def __len__(self) -> int:
        return 150

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass
        return np.zeros((32, 1000), np.float32), np.zeros(32)


def workers() -> None:
    def seconds(count: int) -> float:
        marks: list[float] = []

        def mark(*_: Any) -> None:
            marks.append(time.perf_counter())

        timer = keras.callbacks.LambdaCallback(on_epoch_begin=mark, on_epoch_end=mark)
        mpi_trainer.fit(small_model(1000), Busy(), workers=count, callbacks=[timer], verbose=0)
        return marks[1] - marks[0]

    ratios = sorted(seconds(1) / seconds(2) for _ in range(3))
    print(f"Two over one: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def bytes_in_use() -> int:
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return 1024 * sum(int(words[1]) for words in lines if words[0] in ("AnonPages:", "Shmem:"))


def memory() -> None:
    x, model, used = np.ones((50_000, 10_000), np.float32), small_model(10_000), []
    model.compile(keras.optimizers.SGD(1e-6), "mse")
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: used.append(bytes_in_use()))
    before = bytes_in_use()
    mpi_trainer.fit(
        model, x, np.ones(len(x)), batch_size=256, ranks=4, callbacks=[watch], verbose=0
    )
    print(f"{x.nbytes / 1e9:.1f} GB on 4 ranks: {(used[0] - before) / 1e9:.2f} GB more in all")


def start() -> None:
    fit = mpi_trainer.fit

    def timed(model: Any, *arguments: Any, **keywords: Any) -> Any:
        began = time.perf_counter()

        def report(*_: Any) -> None:
            print(
                f"From the call to the end of the first step: {time.perf_counter() - began:.1f} s"
            )

        keywords["callbacks"].append(keras.callbacks.LambdaCallback(on_train_batch_end=report))
        return fit(model, *arguments, **{**keywords, "max_steps": 1, "verbose": 0})

    mpi_trainer.fit = timed
    runpy.run_path(str(Path(__file__).parents[2] / "examples/python/unet.py"))
    mpi_trainer.fit = fit


if __name__ == "__main__":
    for name in sys.argv[1:] or ["start", "workers", "memory"]:
        {"workers": workers, "memory": memory, "start": start}[name]()
