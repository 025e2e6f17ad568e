#!/usr/bin/env python3
"""Writes transforms.json: what Keras 3 and Pillow make of one image. Needs TensorFlow.

A factor whose two bounds are equal leaves nothing to chance.
"""

import json
from pathlib import Path

import keras
import numpy
from PIL import Image

IMAGE = numpy.random.default_rng(1).integers(0, 256, (6, 7, 3)).astype("float32")

CASES: list[tuple[str, dict[str, object]]] = [
    ("Resizing", {"height": 4, "width": 10}),
    ("Resizing", {"height": 4, "width": 5, "interpolation": "nearest"}),
    ("CenterCrop", {"height": 3, "width": 4}),
    ("RandomRotation", {"factor": [0.07, 0.07]}),
    ("RandomRotation", {"factor": [-0.3, -0.3], "fill_mode": "nearest"}),
    ("RandomRotation", {"factor": [0.1, 0.1], "fill_mode": "constant", "fill_value": 9}),
    ("RandomZoom", {"height_factor": [0.4, 0.4]}),
    ("RandomZoom", {"height_factor": [-0.3, -0.3], "width_factor": [0.2, 0.2]}),
    ("RandomTranslation", {"height_factor": [0.2, 0.2], "width_factor": [-0.1, -0.1]}),
    (
        "RandomTranslation",
        {"height_factor": [0.3, 0.3], "width_factor": [0.3, 0.3], "interpolation": "nearest"},
    ),
    ("RandomBrightness", {"factor": [-0.2, -0.2]}),
]


def case(name: str, arguments: dict[str, object], result: object) -> dict[str, object]:
    values = numpy.asarray(result, "float64").round(2).ravel().tolist()
    return {"transform": {name: arguments}, "result": values}


def main() -> None:
    cases = [
        case(name, arguments, getattr(keras.layers, name)(**arguments)(IMAGE, training=True))
        for name, arguments in CASES
    ]
    planes = [Image.fromarray(IMAGE[..., c]).resize((3, 4), Image.BILINEAR) for c in range(3)]
    smaller: dict[str, object] = {"height": 4, "width": 3, "antialias": True}
    cases.append(case("Resizing", smaller, numpy.stack(planes, -1)))
    text = json.dumps({"image": IMAGE.ravel().tolist(), "cases": cases})
    Path(__file__).with_name("transforms.json").write_text(text.replace("}, {", "},\n{") + "\n")


if __name__ == "__main__":
    main()
