#!/usr/bin/env python3
"""Draws the made-up scans in this folder, which docs/tutorial.md trains on.

python3 -m venv .venv && .venv/bin/pip install numpy pillow
.venv/bin/python examples/tutorial/draw_scans.py
"""

from pathlib import Path

import numpy
from numpy.typing import NDArray
from PIL import Image

HERE = Path(__file__).parent
RANDOM = numpy.random.default_rng(0)
SIDE = 48


def ellipse(centre: NDArray[numpy.float64], radii: NDArray[numpy.float64]) -> NDArray[numpy.bool_]:
    pixels = numpy.moveaxis(numpy.indices((SIDE, SIDE)), 0, -1)
    return numpy.asarray(numpy.linalg.norm((pixels - centre) / radii, axis=-1) <= 1)


def draw_scan() -> tuple[NDArray[numpy.int64], NDArray[numpy.bool_]]:
    """A noisy organ with a brighter lesion, and the lesion's mask."""
    organ = ellipse(RANDOM.uniform(22, 26, 2), RANDOM.uniform(18, 22, 2))
    lesion = ellipse(RANDOM.uniform(16, 32, 2), RANDOM.uniform(4, 9, 2))
    noise = 30 * RANDOM.integers(-2, 3, (SIDE, SIDE))  # Few levels keep the files small.
    return numpy.where(organ, 80 + 110 * lesion + noise, 0), lesion & organ


def save(pixels: NDArray[numpy.int64], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(numpy.uint8)).save(path, optimize=True)


if __name__ == "__main__":
    for number in range(1, 41):
        image, mask = draw_scan()
        save(image, HERE / f"scans/images/{number:02}.png")
        save(numpy.where(mask, 255, 0), HERE / f"scans/masks/{number:02}.png")
    for number in range(41, 44):
        save(draw_scan()[0], HERE / f"new-scans/{number}.png")
