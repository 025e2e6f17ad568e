#!/usr/bin/env python3
"""Draws the small synthetic data sets in this folder, on which the examples run as they stand.

python3 -m venv .venv && .venv/bin/pip install numpy pillow
.venv/bin/python examples/shapes/make.py
"""

import json
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray
from PIL import Image, ImageDraw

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


def outlines(width: int, height: int) -> list[tuple[int, NDArray[numpy.float64]]]:
    """Up to four triangles, squares and discs that do not touch: a category and corners each."""
    circles: list[tuple[NDArray[numpy.float64], float]] = []
    found = []
    for _ in range(4):
        radius = RANDOM.uniform(11, 24)
        centre = RANDOM.uniform(radius, (width - radius, height - radius))
        if any(numpy.linalg.norm(centre - other) < radius + reach for other, reach in circles):
            continue
        circles.append((centre, radius))
        category = int(RANDOM.integers(3))
        corners = (3, 4, 12)[category]
        angles = 2 * numpy.pi * (numpy.arange(corners) / corners + RANDOM.uniform())
        points = centre + radius * numpy.column_stack([numpy.cos(angles), numpy.sin(angles)])
        found.append((category + 1, points.round(1)))
    return found


def scenes(count: int) -> None:
    """Images of different sizes, and their objects as a COCO file."""
    folder = HERE / "scenes"
    folder.mkdir(exist_ok=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(1, count + 1):
        width, height = RANDOM.integers(72, 129, 2).tolist()
        name = f"{number:02}.png"
        images.append({"id": number, "file_name": name, "height": height, "width": width})
        # Drawn at four times the size, so that edges lie where the polygons say.
        ground = tuple(RANDOM.integers(100, size=3).tolist())
        image = Image.new("RGB", (4 * width, 4 * height), ground)
        for category, points in outlines(width, height):
            colour = tuple(RANDOM.integers(130, 256, 3).tolist())
            ImageDraw.Draw(image).polygon((4 * points).ravel().tolist(), colour)
            x, y = points.T
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": category,
                    "iscrowd": 0,
                    "area": round(abs(x @ numpy.roll(y, 1) - y @ numpy.roll(x, 1)) / 2),
                    "bbox": [*points.min(0), *numpy.ptp(points, axis=0).round(1)],
                    "segmentation": [points.ravel().tolist()],
                }
            )
        small = image.resize((width, height), Image.Resampling.NEAREST)
        small.quantize(8).save(folder / name, optimize=True)
    names = ("triangle", "square", "disc")
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(coco, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    pictures(240)
    volumes(160)
    waves(800)
    scenes(60)
