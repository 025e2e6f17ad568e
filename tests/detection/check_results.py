#!/usr/bin/env python3
"""Scores a model's predictions with pycocotools, and compares that with `trainer evaluate`.

pip install pycocotools pillow
python tests/detection/check_results.py build/trainer runs/001/best.h5 instances_val.json

The data may also be a folder with a sub-folder of instance masks. Further arguments go to trainer.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

TOLERANCE = 0.001


def coco_of_masks(folder: Path) -> dict[str, Any]:
    """Numbered as trainer numbers them, provided that the names sort alike."""
    (subfolder,) = (path for path in folder.iterdir() if "mask" in path.name.lower())
    images = []
    annotations: list[dict[str, Any]] = []
    for number, file in enumerate(sorted(subfolder.glob("*.png")), 1):
        values = numpy.asarray(Image.open(file))
        images.append({"id": number, "height": values.shape[0], "width": values.shape[1]})
        for value in numpy.setdiff1d(values, [0]):
            runs = masks.encode(numpy.asfortranarray(values == value, numpy.uint8))
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": 1,
                    "iscrowd": 0,
                    "area": masks.area(runs),
                    "bbox": masks.toBbox(runs).tolist(),
                    "segmentation": runs,
                }
            )
    return {"images": images, "annotations": annotations, "categories": [{"id": 1}]}


def scores_of(data: Path, results: Path) -> dict[str, float]:
    truth = COCO()
    truth.dataset = coco_of_masks(data) if data.is_dir() else json.loads(data.read_text())
    truth.createIndex()
    scores = {}
    for name, kind in (("box", "bbox"), ("mask", "segm")):
        evaluation = COCOeval(truth, truth.loadRes(str(results)), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        scores[f"{name}_ap"], scores[f"{name}_ap50"] = evaluation.stats[:2]
    return scores


def main(program: str, model: str, data: str, *flags: str) -> int:
    common = ["--model", model, "--data", data, *flags]
    ours = json.loads(subprocess.check_output([program, "evaluate", *common, "--json"]))
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.json"
        subprocess.check_call([program, "predict", *common, "--out", results])
        theirs = scores_of(Path(data), results)
    for name, value in theirs.items():
        print(f"{name:10} trainer {ours[name]:.6f}  pycocotools {value:.6f}")
    return int(any(abs(ours[name] - value) > TOLERANCE for name, value in theirs.items()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
