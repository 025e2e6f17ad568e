#!/usr/bin/env python3
"""Holds the scripts in examples/python to their frameworks: python_examples.py SCRIPT...

It needs the package mpi_trainer, and the script's framework. In place of the script's own `fit`,
the model takes six steps of SGD on three ranks, and the same steps in its framework. The error is
that of the change in its outputs.
"""

import copy
import itertools
import runpy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import mpi_trainer

STEPS, RATE, LIMIT = 6, 0.02, 5e-3
real_fit = mpi_trainer.fit
SETTINGS: dict[str, Any] = {"ranks": 3, "shuffle": False, "verbose": 0, "max_steps": STEPS}


def in_keras(model: Any, x: Any, y: Any = None, batch_size: int = 32, **_: Any) -> list[Any]:
    import keras

    if isinstance(x, Iterator):
        batches = list(itertools.islice(x, STEPS))
        x = itertools.cycle(batches)
    elif y is None:
        batches = [x[i] for i in range(STEPS)]
    else:
        batches = [
            (x[i * batch_size :][:batch_size], y[i * batch_size :][:batch_size])
            for i in range(STEPS)
        ]
    model.compile(keras.optimizers.SGD(RATE), model.loss)
    weights, before = model.get_weights(), model.predict_on_batch(batches[0][0])
    for inputs, targets in batches:
        model.train_on_batch(inputs, targets.astype("float32"))
    wanted = model.predict_on_batch(batches[0][0])
    model.set_weights(weights)
    real_fit(model, x, y, batch_size, steps_per_epoch=STEPS if y is None else None, **SETTINGS)
    return [before, wanted, model.predict_on_batch(batches[0][0])]


def in_torch(module: Any, data: Any, loss: Any, batch_size: int, **_: Any) -> list[Any]:
    import torch

    batches = list(itertools.islice(torch.utils.data.DataLoader(data, batch_size), STEPS))
    first, twin = copy.deepcopy(module), copy.deepcopy(module)
    optimizer = torch.optim.SGD(twin.parameters(), RATE)
    for inputs, targets in batches:
        optimizer.zero_grad()
        loss(twin(inputs), targets).backward()
        optimizer.step()
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    real_fit(module, data, loss=loss, optimizer=optimizer, batch_size=batch_size, **SETTINGS)
    return [each(batches[0][0]).detach().numpy() for each in (first, twin, module)]


class Compared(Exception):  # noqa: N818
    pass


def compare(model: Any, *arguments: Any, **keywords: Any) -> Any:
    before, wanted, found = (in_torch if "loss" in keywords else in_keras)(
        model, *arguments, **keywords
    )
    raise Compared(np.linalg.norm(found - wanted) / np.linalg.norm(wanted - before))


def main() -> int:
    mpi_trainer.fit = compare
    errors = []
    for script in sys.argv[1:]:
        try:
            runpy.run_path(script)
        except Compared as result:
            errors.append(result.args[0])
            print(f"{script}: {errors[-1]:.1e}")
    return int(not max(errors) <= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
