#!/usr/bin/env python3
"""Records in recorded.json what pycocotools and torchvision make of some made-up objects.

pip install pycocotools torchvision && python tests/detection/generate.py
"""

import json
from pathlib import Path
from typing import Any

import numpy
import torch
from numpy.typing import NDArray
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.models.detection.roi_heads import paste_masks_in_image

RANDOM = numpy.random.default_rng(0)
HEIGHT, WIDTH = 40, 56

Array = NDArray[numpy.float64]
Entry = dict[str, Any]


def text_of(runs: Entry) -> str:
    return str(runs["counts"], "ascii")


def runs_of(polygons: list[list[float]]) -> Entry:
    return dict(masks.merge(masks.frPyObjects(polygons, HEIGHT, WIDTH)))


def polygon_case(number: int) -> Entry:
    """Crossed, in several parts, and beyond the image; on whole pixels, tenths and hundredths."""
    parts = [
        RANDOM.uniform(-12, 66, 2 * RANDOM.integers(3, 7)).round(number % 3).tolist()
        for _ in range(1 + number % 2)
    ]
    if number % 5 == 0:
        parts[0] += parts[0][:2]
    return {"polygons": parts, "counts": text_of(runs_of(parts))}


def as_batch(values: Array) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)[None]


def paste_case() -> Entry:
    patch = RANDOM.uniform(0.2, 1, (4, 4)).round(2)
    corners = numpy.sort(RANDOM.uniform(-6, 62, (2, 2)), axis=0).clip(0, (WIDTH, HEIGHT))
    box = (corners - numpy.array([[0.5], [0]])).clip(0).round(2).ravel()
    pasted = paste_masks_in_image(as_batch(patch)[None], as_batch(box), (HEIGHT, WIDTH))
    runs = masks.encode(numpy.asfortranarray(pasted[0, 0].numpy() > 0.5, numpy.uint8))
    return {"patch": patch.ravel().tolist(), "box": box.tolist(), "counts": text_of(runs)}


def plain_counts(runs: Entry) -> list[int]:
    pixels = numpy.concatenate([[0], masks.decode(runs).ravel("F")])
    edges = numpy.flatnonzero(numpy.diff(pixels))
    return [int(count) for count in numpy.diff([0, *edges, HEIGHT * WIDTH])]


def quadrangle(reach: float) -> Array:
    corners = numpy.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * RANDOM.uniform(3, reach, 2)
    centre = RANDOM.uniform(8, (WIDTH - 8, HEIGHT - 8))
    return numpy.asarray(corners + centre + RANDOM.normal(0, 1, (4, 2)))


def result(image: int, category: int, corners: Array) -> Entry:
    runs = runs_of([corners.ravel().tolist()])
    return {
        "image_id": image,
        "category_id": category,
        "score": round(RANDOM.uniform(), 1),  # Many are equal.
        "bbox": masks.toBbox(runs).tolist(),
        "counts": text_of(runs),
    }


def annotation(number: int, image: int, category: int, corners: Array, is_crowd: bool) -> Entry:
    outline: Any = [corners.round(1).ravel().tolist()]
    runs = runs_of(outline)
    if is_crowd or number % 4 == 0:
        counts = plain_counts(runs) if is_crowd else text_of(runs)
        outline = {"size": [HEIGHT, WIDTH], "counts": counts}
    return {
        "id": number,
        "image_id": image,
        "category_id": category,
        "iscrowd": int(is_crowd),
        "area": int(masks.area(runs)),
        "bbox": masks.toBbox(runs).tolist(),
        "segmentation": outline,
    }


def scene_case() -> Entry:
    """Ids have gaps and no order. One image is empty, and the category 90 has no objects."""
    ids = RANDOM.choice(500, 12, replace=False).tolist()
    annotations: list[Entry] = []
    results = []
    for image in ids:
        for _ in range(RANDOM.integers(1, 7) if image != ids[3] else 0):
            category, is_crowd = int(RANDOM.choice([3, 7, 20])), RANDOM.uniform() < 0.2
            corners = quadrangle(22 if is_crowd else 11)
            annotations.append(annotation(len(annotations) + 1, image, category, corners, is_crowd))
            if is_crowd:
                corners = (corners + corners.mean(0)) / 2
            for _ in range(RANDOM.integers(3)):
                results.append(result(image, category, corners + RANDOM.normal(0, 0.9, (4, 2))))
        results.append(result(image, int(RANDOM.choice([3, 7, 90])), quadrangle(11)))
    coco = {
        "images": [
            {"id": i, "file_name": f"{i}.png", "height": HEIGHT, "width": WIDTH} for i in ids
        ],
        "annotations": annotations,
        "categories": [{"id": i, "name": f"kind {i}"} for i in (20, 3, 90, 7)],
    }
    return {"coco": json.dumps(coco, separators=(",", ":")), "results": results}


def scores(case: Entry, kind: str) -> list[float]:
    truth = COCO()
    truth.dataset = json.loads(case["coco"])
    truth.createIndex()
    found = [
        {**one, "segmentation": {"size": [HEIGHT, WIDTH], "counts": one["counts"]}}
        for one in case["results"]
    ]
    evaluation = COCOeval(truth, truth.loadRes(found), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return [float(value) for value in evaluation.stats[:2]]


if __name__ == "__main__":
    scene = scene_case()
    recorded = {
        "size": [HEIGHT, WIDTH],
        "polygons": [polygon_case(number) for number in range(30)],
        "pastes": [paste_case() for _ in range(16)],
        "scene": scene | {"boxes": scores(scene, "bbox"), "masks": scores(scene, "segm")},
    }
    lines = (f'"{key}":{json.dumps(value)}' for key, value in recorded.items())
    (Path(__file__).parent / "recorded.json").write_text("{" + ",\n".join(lines) + "}\n")
