"""One Mask R-CNN and one way to train it, for both sides of a comparison."""

import random
from pathlib import Path

SIZE = 320
BATCH = 2
EPOCHS = 6
TRAINING_IMAGES = 120
RATE = 3e-4
BACKBONE_FACTOR = 0.3
WARMUP_STEPS = 30
#: The arguments of the MaskRCNN layer.
HEADS = {
    "classes": 1,
    "max_objects": 10,
    "channels": 128,
    "box_units": 512,
    "candidates": 500,
    "proposals": 200,
    "sampled_regions": 64,
    "detections": 20,
}


def split_penn_fudan(source: Path, folder: Path) -> None:
    """Links a seeded choice of 120 images into train/, and the other 50 into test/."""
    images = sorted((source / "PNGImages").glob("*.png"))
    random.Random(0).shuffle(images)
    for index, image in enumerate(images):
        part = folder / ("train" if index < TRAINING_IMAGES else "test")
        for file in (image, source / "PedMasks" / f"{image.stem}_mask.png"):
            link = part / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())
