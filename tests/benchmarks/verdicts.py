#!/usr/bin/env python3
"""Stages each bottleneck, checks the verdict, follows its advice, and measures the gain.

    python3 -m venv .venv && .venv/bin/pip install numpy h5py pillow
    .venv/bin/python tests/benchmarks/verdicts.py [compute|input|communication|...]...

It wants two idle cores. `communication` needs root: its hosts are network namespaces.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy
from networks import TRAINER, Command, mpirun, nearest, output_of
from PIL import Image

CORES = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
RANDOM = numpy.random.default_rng(0)
TWO_RANKS = mpirun("-np", "2", "--bind-to", "hwthread", "--use-hwthread-cpus")


def train(folder: Path, launcher: Command, flags: Command) -> Any:
    out: Command = ["--out", folder / "run", "--overwrite", "--cache-dir", folder / "cache"]
    output_of([*launcher, TRAINER, *flags, "--device", "cpu", *out], {"HOSTS_RATE": "1gbit"})
    return json.loads((folder / "run/summary.json").read_text())


def write_arrays(path: Path, samples: int, x: tuple[int, ...], y: tuple[int, ...] = ()) -> Path:
    with h5py.File(path, "w") as file:
        file["x"] = RANDOM.random((samples, *x), numpy.float32)
        file["y"] = RANDOM.integers(2, size=(samples, *y), dtype=numpy.uint8)
    return path


def classifier(folder: Path, layers: str) -> Command:
    (folder / "model.yaml").write_text(f"[{layers}, {{Dense: {{units: 2, activation: softmax}}}}]")
    return ["--model", folder / "model.yaml", "--loss", "sparse_categorical_crossentropy"]


def convolutions(folder: Path, samples: int) -> Command:
    wide = "{Conv2D: {filters: 64, kernel_size: 3, padding: same, activation: relu}}"
    layers = f"{{Input: {{shape: [32, 32, 3]}}}}, {wide}, {wide}, {wide}, GlobalAveragePooling2D"
    data = write_arrays(folder / "data.h5", samples, (32, 32, 3))
    return [*classifier(folder, layers), "--data", data]


def compute(folder: Path) -> tuple[Any, Any]:
    data = write_arrays(folder / "data.h5", 48, (256, 256, 3), (256, 256, 1))
    job: Command = ["--model", nearest("examples/unet/unet.json"), "--data", data]
    job = [*job, "--loss", "binary_crossentropy", "--batch-size", 2]
    return train(folder, ["taskset", "-c", CORES[0]], job), train(folder, [], job)


def loading(folder: Path) -> tuple[Any, Any]:
    for label in ("a", "b"):
        (folder / "data" / label).mkdir(parents=True)
        picture = Image.fromarray(RANDOM.integers(200, size=(768, 1024, 3), dtype=numpy.uint8))
        picture.save(folder / "data" / label / "0.png", compress_level=1)
        for copy in range(1, 200):
            os.link(folder / "data" / label / "0.png", folder / "data" / label / f"{copy}.png")
    model = classifier(folder, "{Input: {shape: [32, 32, 3]}}, Flatten")
    job: Command = [*model, "--data", folder / "data", "--batch-size", 16, "--cache-size", 0]
    bound = mpirun("-np", "1")
    return train(folder, bound, job), train(folder, [*bound, "--bind-to", "none"], job)


def communication(folder: Path) -> tuple[Any, Any]:
    wide = "{Dense: {units: 1024, activation: relu}}"
    model = classifier(folder, f"{{Input: {{shape: [512]}}}}, {wide}, {wide}")
    data = write_arrays(folder / "data.h5", 2560, (512,))
    job: Command = [*model, "--data", data, "--threads", 1]
    launcher: Command = [nearest("cluster/on_hosts.sh"), 2, *mpirun("-H", "n1,n2")]
    return train(folder, launcher, job), train(folder, launcher, [*job, "--batch-size", 128])


def straggler(folder: Path) -> tuple[Any, Any]:
    """A busy loop takes half of the second rank's core."""
    job = [*convolutions(folder, 3072), "--batch-size", "128"]
    with subprocess.Popen(["taskset", "-c", CORES[1], "sh", "-c", "while :; do :; done"]) as loop:
        try:
            advised = [*job, "--shares", "auto"]
            return train(folder, TWO_RANKS, job), train(folder, TWO_RANKS, advised)
        finally:
            loop.kill()


def validation(folder: Path) -> tuple[Any, Any]:
    held_out = write_arrays(folder / "held-out.h5", 6000, (32, 32, 3))
    job: Command = [*convolutions(folder, 640), "--validation", held_out]
    return train(folder, TWO_RANKS, job), train(folder, TWO_RANKS, [*job, "--validate-on", "all"])


def main() -> None:
    causes = {
        "compute": compute,
        "input": loading,
        "communication": communication,
        "straggler": straggler,
        "validation": validation,
    }
    for cause in sys.argv[1:] or causes:
        with tempfile.TemporaryDirectory() as folder:
            before, after = causes[cause](Path(folder))
        print(f"{cause}: {before['verdict']}")
        gain = before["ranks"][0]["wall_seconds"] / after["ranks"][0]["wall_seconds"]
        least = min(
            sum(rank["seconds"].values()) / rank["wall_seconds"] for rank in before["ranks"]
        )
        print(f"  gained {gain:.2f}x of {before['most_gain']:.2f}x; {least:.2%} accounted for")
        sys.stdout.flush()
        if before["bottleneck"] != cause:
            sys.exit("That is the wrong verdict.")


if __name__ == "__main__":
    main()
