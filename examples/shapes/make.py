#!/usr/bin/env python3
"""Draws the small synthetic data sets in this folder, on which the examples run as they stand.

python3 -m venv .venv && .venv/bin/pip install numpy
.venv/bin/python examples/shapes/make.py
"""

from pathlib import Path

import numpy
from numpy.typing import NDArray

HERE = Path(__file__).parent
RANDOM = numpy.random.default_rng(0)


def solid(side: int, axes: int, is_round: bool) -> NDArray[numpy.bool_]:
    """A ball or a box, of any size and anywhere."""
    radius = RANDOM.uniform(0.15, 0.3) * side
    centre = RANDOM.uniform(radius, side - radius, axes)
    offsets = numpy.moveaxis(numpy.indices((side,) * axes), 0, -1) - centre
    distance = numpy.linalg.norm(offsets, 2 if is_round else numpy.inf, axis=-1)
    return numpy.asarray(distance <= radius)


def pictures(count: int) -> None:
    labels = numpy.arange(count, dtype=numpy.uint8) % 2
    masks = numpy.stack([solid(64, 2, label == 1) for label in labels])
    ground, figure = RANDOM.integers(100, size=(2, count, 1, 1, 3), dtype=numpy.uint8)
    images = numpy.where(masks[..., None], figure + 150, ground)
    numpy.savez_compressed(HERE / "pictures.npz", images=images, labels=labels, masks=masks)


def volumes(count: int) -> None:
    labels = numpy.arange(count, dtype=numpy.uint8) % 2
    x = numpy.stack([solid(32, 3, label == 1) for label in labels])
    numpy.savez_compressed(HERE / "volumes.npz", x=x, y=labels)


def waves(count: int) -> None:
    """Six sensors with periods of their own, and a level that follows them three rows later."""
    time = numpy.arange(count + 3)[:, None]
    sensors = numpy.sin(time / numpy.array([3, 5, 8, 13, 21, 34]))
    level = sensors[:-3] @ RANDOM.normal(size=6) + RANDOM.normal(0, 0.05, count)
    table = numpy.column_stack([level, sensors[3:]])
    numpy.savetxt(HERE / "waves.csv", table, "%.2f", ",", header="level,a,b,c,d,e,f", comments="")


if __name__ == "__main__":
    pictures(240)
    volumes(160)
    waves(800)
