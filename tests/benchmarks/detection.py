#!/usr/bin/env python3
"""Measures Mask R-CNN: its speed and its scores beside torchvision's, and its memory.

python3 -m venv .venv && .venv/bin/pip install torch torchvision pycocotools safetensors h5py pyyaml
.venv/bin/python tests/benchmarks/detection.py --weights resnet18.a1_in1k.safetensors speed memory
.venv/bin/python tests/benchmarks/detection.py --weights ... --penn-fudan PennFudanPed scores
"""

import argparse
import csv
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import detector_recipe as recipe
import h5py
import numpy
import torch
import torch_detector
from networks import TRAINER, Command, mpirun, output_of
from peers import ALLOCATOR

SCORES = ["box_ap", "box_ap50", "mask_ap", "mask_ap50"]


def write_job(job: Any, folder: Path) -> Path:
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"


def train(job: Any, out: Path, flags: Command, ranks: int = 1) -> Any:
    """The run's summary."""
    launcher = mpirun("-np", str(ranks), "--bind-to", "none", "--oversubscribe") * (ranks > 1)
    where: Command = ["--device", "cpu", "--out", out, "--overwrite"]
    output_of([*launcher, TRAINER, write_job(job, out.parent), *where, *flags])
    return json.loads((out / "summary.json").read_text())


def last_epoch(run: Path) -> dict[str, float]:
    *_, row = csv.DictReader((run / "history.csv").read_text().splitlines())
    return {name: float(value) for name, value in row.items()}


def compare_steps(name: str, job: Any, objects: int, weights: Path, folder: Path) -> None:
    steps, rounds = 3, 3
    data = folder / name
    recipe.draw_scenes(data, job["batch-size"], recipe.size_of(job), objects)
    batch = [torch_detector.read(file) for file in torch_detector.images_in(data)]
    model = torch_detector.build(job, weights).train()
    # As many masks at most, where the job's limit is below a quarter of the regions.
    sampler, heads = model.roi_heads.fg_bg_sampler, recipe.heads_of(job)
    if "sampled_masks" in heads:
        sampler.positive_fraction = heads["sampled_masks"] / heads["sampled_regions"]
    optimizer = torch_detector.optimizer_of(job, model)

    def their_step() -> float:
        start = time.perf_counter()
        torch_detector.step(model, optimizer, batch)
        return time.perf_counter() - start

    their_step()
    flags: Command = ["--data", data, "--repeat", steps + 1, "--epochs", 1]
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(train(job, folder / "run", flags)["median_step_seconds"])
        theirs.append(statistics.median(their_step() for _ in range(steps)))
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    print(
        f"{name}, {objects} objects: trainer {statistics.median(ours):.2f} s, "
        f"torchvision {statistics.median(theirs):.2f} s, "
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def speed(arguments: argparse.Namespace, folder: Path) -> None:
    """With few objects torchvision draws fewer masks. Enough of them make the counts equal."""
    weights = arguments.weights
    example = recipe.job_with(weights, max_objects=16)
    full = recipe.job_with(weights, (224, 320), **recipe.FULL_HEADS)
    for name, job, counts in (("example", example, (16, 2)), ("defaults", full, (32, 2))):
        for objects in counts:
            compare_steps(name, job, objects, weights, folder)


def weights_of(run: Path) -> Any:
    arrays: list[Any] = []
    with h5py.File(run / "last.h5") as file:
        group = file["weights"]
        group.visititems(lambda _, item: arrays.append(item) if hasattr(item, "shape") else None)
        return numpy.concatenate([array[...].ravel() for array in arrays]).astype(float)


def memory(arguments: argparse.Namespace, folder: Path) -> None:
    job = recipe.job_with(arguments.weights, (200, 300), **recipe.FULL_HEADS)
    job |= {"optimizer": "sgd", "learning-rate": 0.1, "max-steps": 1, "data": "scenes"}
    recipe.draw_scenes(folder / "scenes", 16, (200, 300), 5)

    def planned(batch: int) -> int:
        flags: Command = ["--json", "--device", "cpu", "--batch-size", batch]
        plan = json.loads(output_of([TRAINER, "plan", write_job(job, folder), *flags]))
        return int(plan["ranks"][0]["planned_bytes"])

    limit = planned(3)
    print(f"With no help, batch 3 needs {limit >> 20} MiB and batch 16 {planned(16) >> 20} MiB.")
    train(job, folder / "start", ["--batch-size", 1, "--learning-rate", 0])
    train(job, folder / "plain", ["--batch-size", 16])
    start, expected = weights_of(folder / "start"), last_epoch(folder / "plain")
    step = weights_of(folder / "plain") - start
    for ranks in (1, 3):
        run = folder / f"ranks-{ranks}"
        summary = train(job, run, ["--batch-size", 16, "--memory-limit", limit], ranks)
        peak = max(rank["peak_bytes"] for rank in summary["ranks"])
        update = numpy.linalg.norm(weights_of(run) - start - step) / numpy.linalg.norm(step)
        losses = max(abs(v / expected[k] - 1) for k, v in last_epoch(run).items() if "loss" in k)
        print(f"{ranks} ranks: {peak >> 20} MiB; losses within {losses:.0e}, update {update:.0e}")


def scores(arguments: argparse.Namespace, folder: Path) -> None:
    job = recipe.job_with(arguments.weights)
    recipe.split_penn_fudan(arguments.penn_fudan, folder)
    train(job, folder / "run", ["--data", folder / "train"], ranks=2)
    test: Command = ["--model", folder / "run/last.h5", "--data", folder / "test", "--json"]
    ours = json.loads(output_of([TRAINER, "evaluate", *test]))
    model = torch_detector.build(job, arguments.weights)
    torch_detector.train(job, model, folder / "train")
    theirs = torch_detector.score(model, folder / "test")
    for name in SCORES:
        print(f"{name:10} trainer {ours[name]:.3f}  torchvision {theirs[name]:.3f}")


def main() -> None:
    if not ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)
    parts = {"speed": speed, "memory": memory, "scores": scores}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--weights", type=Path, required=True, help="timm's, for ResNet-18")
    parser.add_argument("--penn-fudan", type=Path, default=Path("PennFudanPed"))
    arguments = parser.parse_args()
    for part in arguments.parts:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            parts[part](arguments, Path(folder))


if __name__ == "__main__":
    main()
