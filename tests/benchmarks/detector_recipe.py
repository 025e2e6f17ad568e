"""The Mask R-CNN example for photographs, as both sides of a comparison read it."""

import copy
import random
from pathlib import Path
from typing import Any

import numpy
import yaml
from networks import nearest
from PIL import Image

JOB = yaml.safe_load((nearest("examples") / "mask-rcnn/pedestrians.yaml").read_text())
#: The layer's defaults, which but for the masks are torchvision's.
FULL_HEADS = {
    "channels": 256,
    "box_units": 1024,
    "candidates": 1000,
    "proposals": 1000,
    "sampled_regions": 512,
    "sampled_masks": 32,
    "max_objects": 100,
}


def job_with(weights: Path, size: tuple[int, int] | None = None, **heads: int) -> Any:
    job = copy.deepcopy(JOB)
    job["model"][1]["ResNet18"]["weights"] = str(weights.resolve())
    heads_of(job).update(heads)
    if size:
        job["model"][0]["Input"]["shape"][:2] = size
    return job


def heads_of(job: Any) -> Any:
    return job["model"][2]["MaskRCNN"]


def size_of(job: Any) -> tuple[int, int]:
    height, width, _ = job["model"][0]["Input"]["shape"]
    return height, width


def files_of(folder: Path, name: str) -> tuple[Path, Path]:
    """An image and its mask, where Penn-Fudan has them."""
    files = folder / "PNGImages" / f"{name}.png", folder / "PedMasks" / f"{name}_mask.png"
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
    return files


def split_penn_fudan(source: Path, folder: Path) -> None:
    """Links a seeded choice of 120 images into train/, and the other 50 into test/."""
    names = [image.stem for image in sorted((source / "PNGImages").glob("*.png"))]
    random.Random(0).shuffle(names)
    for index, name in enumerate(names):
        links = files_of(folder / ("train" if index < 120 else "test"), name)
        for link, file in zip(links, files_of(source, name), strict=True):
            link.symlink_to(file.resolve())


def draw_scenes(folder: Path, images: int, size: tuple[int, int], objects: int) -> None:
    """Noise, with rectangles on a grid of 6 by 6 as its objects."""
    draws = numpy.random.default_rng(0)
    height, width = size[0] // 6, size[1] // 6
    for image in range(images):
        numbers = numpy.zeros(size, numpy.uint8)
        for number, cell in enumerate(draws.permutation(36)[:objects], 1):
            top, left = cell // 6 * height, cell % 6 * width
            numbers[top : top + height - 2, left : left + width - 2] = number
        picture, mask = files_of(folder, str(image))
        Image.fromarray(draws.integers(256, size=(*size, 3), dtype=numpy.uint8)).save(picture)
        Image.fromarray(numbers).save(mask)
