#!/usr/bin/env python3
"""Measures the recipes for scans and photographs beside MONAI and torchvision, on the same cores.

    .venv/bin/pip install monai nibabel pillow torch torchvision
    .venv/bin/python tests/benchmarks/recipes.py photographs
    .venv/bin/python tests/benchmarks/recipes.py scans PATH/TrainingSet
    .venv/bin/python tests/benchmarks/recipes.py hippocampus PATH/TrainingSet

examples/hippocampus/job.yaml says where that data is. The first two time the loaders alone.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from networks import TRAINER, Command, nearest, output_of
from peers import ALLOCATOR
from scaling import ratio

from data import CLASSES, Bench, photos

WORKERS = len(os.sched_getaffinity(0))
CROP = (32, 48, 32)


def rate_of(batches: Any) -> float:
    """Samples a second in one pass, with the workers running."""
    iterator = iter(batches)
    next(iterator)
    start = time.perf_counter()
    count = sum(len(b["image"] if isinstance(b, dict) else b[0]) for b in iterator)
    return count / (time.perf_counter() - start)


def own_rates(folder: Path, job: dict[str, Any]) -> list[float]:
    """Without the cache, while it fills, and from it."""
    (folder / "job.yaml").write_text(json.dumps(job))

    def rates(*flags: Any) -> list[float]:
        run: Command = [TRAINER, folder / "job.yaml", "--threads", 1, "--device", "cpu", "--json"]
        lines = output_of([*run, *flags, "--out", folder / "run", "--overwrite"]).splitlines()
        events = [json.loads(line) for line in lines]
        return [event["samples_per_second"] for event in events if event["event"] == "epoch"]

    with tempfile.TemporaryDirectory() as cache:
        return rates("--cache-size", 0) + rates("--epochs", 2, "--cache-dir", cache)


def compare_loaders(peer: str, rate: Callable[[], float], own: Callable[[], list[float]]) -> None:
    theirs, *ours = zip(*([rate(), *own()] for _ in range(3)), strict=True)
    print(f"{peer}: {statistics.median(theirs):,.0f} samples/s")
    for state, rates in zip(("off", "filling", "filled"), ours, strict=True):
        speed_up = ratio(list(rates), list(theirs))
        print(f"trainer, cache {state}: {statistics.median(rates):,.0f}, {speed_up} times as many")


def photographs(folder: Path) -> None:
    """torchvision mixes each batch in its workers. Both deliver what a model can take."""
    from torchvision import datasets
    from torchvision.transforms import v2

    data = Bench(TRAINER, folder, 1).images(3000, photos(500, 375), "jpg")
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.RandAugment(), v2.ToImage()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.RandomErasing(0.25, value="random")]
    mix = v2.RandomChoice([v2.MixUp(num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)])
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(str(data), v2.Compose(steps)),
        32,
        shuffle=True,
        num_workers=WORKERS,
        collate_fn=lambda batch: mix(*torch.utils.data.default_collate(batch)),
    )
    job = {
        "model": [
            {"Input": {"shape": [224, 224, 3]}},
            {"MaxPooling2D": {"pool_size": 1, "strides": 224}},
            "Flatten",
            {"Dense": {"units": CLASSES, "activation": "softmax"}},
        ],
        "data": str(data),
        "rescale": "1/255",
        "loss": "categorical_crossentropy",
        "augment": [
            {"RandomResizedCrop": {"height": 224, "width": 224}},
            {"RandomFlip": {"mode": "horizontal"}},
            {
                "RandAugment": {
                    "factor": [0.3, 0.3],
                    "interpolation": "nearest",
                    "fill_mode": "constant",
                }
            },
            {"RandomErasing": {"probability": 0.25}},
            {"MixUp": {"alpha": 1}},
            {"CutMix": {"factor": [1, 1]}},
        ],
    }
    compare_loaders("torchvision", lambda: rate_of(loader), lambda: own_rates(folder, job))


def monai_data(data: Path, crops: bool, *more: Any) -> Any:
    """Crops of the training scans, or else every fifth scan whole. It is cached in memory."""
    from monai import transforms as t
    from monai.data import CacheDataset

    keys = ["image", "label"]
    names = sorted(file.name for file in (data / "images").glob("*.nii.gz"))
    files = [{key: data / f"{key}s" / name for key in keys} for name in names]
    files = [pair for pair in files if pair["label"].exists()]
    steps = [
        t.LoadImaged(keys, ensure_channel_first=True),
        t.NormalizeIntensityd("image"),
        t.Spacingd(keys, (1, 1, 1), mode=("bilinear", "nearest")),
    ]
    if crops:
        steps += [t.SpatialPadd(keys, CROP), t.FgBgToIndicesd("label")]
        places = {"fg_indices_key": "label_fg_indices", "bg_indices_key": "label_bg_indices"}
        steps += [t.RandCropByPosNegLabeld(keys, "label", CROP, 1, 2, **places), *more]
    chosen = [pair for n, pair in enumerate(files) if (n % 5 != 0) == crops]
    return CacheDataset(chosen, t.Compose([*steps, t.SelectItemsd(keys)]), progress=False)


def scans(folder: Path, data: Path) -> None:
    from monai import transforms as t
    from monai.data import DataLoader

    keys = ["image", "label"]
    # With a probability of its own, it would resample the other crops too.
    elastic = t.Rand3DElasticd(keys, (5, 7), (50, 150), prob=1, mode=("bilinear", "nearest"))
    more = [
        t.RandFlipd(keys, 0.5, spatial_axis=2),
        t.OneOf([elastic, t.Identityd(keys)], (0.2, 0.8)),
        t.RandGaussianNoised("image", 0.15, std=0.1),
        t.RandAdjustContrastd("image", 0.3, (0.7, 1.5)),
    ]
    samples = torch.utils.data.ConcatDataset([monai_data(data, True, *more)] * 5)
    loader = DataLoader(samples, batch_size=2, shuffle=True, num_workers=WORKERS)
    job = {
        "model": [
            {"Input": {"shape": [*CROP, 1]}},
            {"Conv3D": {"filters": 3, "kernel_size": 1, "strides": 16, "activation": "softmax"}},
        ],
        "data": str(data),
        "standardize-each": "all",
        "skip-bad-samples": True,
        "spacing": 1,
        "loss": "sparse_categorical_crossentropy",
        "batch-size": 2,
        "repeat": 5,
        "augment": [
            {
                "RandomCrop": dict(
                    zip(["depth", "height", "width"], CROP, strict=True), foreground=0.33
                )
            },
            {"RandomFlip": {"mode": "horizontal"}},
            {"RandomElasticTransform": {"probability": 0.2}},
            {"GaussianNoise": {"stddev": [0, 0.1], "probability": 0.15}},
            {"RandomGamma": {"probability": 0.3}},
        ],
    }
    compare_loaders("MONAI", lambda: rate_of(loader), lambda: own_rates(folder, job))


def monai_dice(data: Path, steps: int = 1000) -> float:
    """A DynUNet of the example's levels and widths, with its loss, optimizer and crops."""
    from monai import inferers, losses, metrics
    from monai.data import DataLoader
    from monai.networks.nets import DynUNet

    network = DynUNet(3, 1, 3, [3, 3, 3], [1, 2, 2], [2, 2], [16, 32, 64], deep_supervision=True)
    network.to(memory_format=torch.channels_last_3d)
    criterion = losses.DeepSupervisionLoss(losses.DiceCELoss(to_onehot_y=True, softmax=True))
    optimizer = torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    samples = monai_data(data, True)
    order = torch.utils.data.RandomSampler(samples, num_samples=2 * steps)
    for batch in DataLoader(samples, batch_size=2, sampler=order):
        optimizer.zero_grad()
        outputs = network(batch["image"].as_tensor())
        criterion(outputs.unbind(1), batch["label"].as_tensor()).backward()
        optimizer.step()
        schedule.step()
    network.eval()
    dice = metrics.DiceMetric(include_background=False, num_classes=3)
    with torch.no_grad():
        for scan in monai_data(data, False):
            output = inferers.sliding_window_inference(
                scan["image"][None], CROP, 2, network, mode="gaussian"
            )
            dice(output.argmax(1, keepdim=True), scan["label"][None])
    return float(dice.aggregate())


def hippocampus(folder: Path, data: Path) -> None:
    """From the files to the score, with an empty cache."""
    start = time.perf_counter()
    job: Command = [nearest("examples/hippocampus/job.yaml"), "--data", data, "--device", "cpu"]
    output_of([TRAINER, *job, "--cache-dir", folder / "cache", "--out", folder / "run"])
    scores = json.loads((folder / "run/summary.json").read_text())["scores"]
    middle = time.perf_counter()
    print(
        f"trainer: Dice {scores['last']['val_mean_dice']:.4f} in {middle - start:.0f} s", flush=True
    )
    print(f"MONAI: Dice {monai_dice(data):.4f} in {time.perf_counter() - middle:.0f} s")


if __name__ == "__main__":
    if not ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)
    parts: list[Callable[..., None]] = [photographs, scans, hippocampus]
    with tempfile.TemporaryDirectory() as temporary:
        part = next(part for part in parts if part.__name__ == sys.argv[1])
        part(Path(temporary), *(Path(word).resolve() for word in sys.argv[2:]))
