#!/usr/bin/env python3
"""Measures the data pipeline, with a model that does almost nothing, on data that it makes up.

    python3 -m venv .venv && .venv/bin/pip install h5py numpy pillow torch torchvision
    .venv/bin/python tests/benchmarks/data.py memory   # needs 8 GB of disk
    .venv/bin/python tests/benchmarks/data.py small
    .venv/bin/python tests/benchmarks/data.py jpeg     # only this one needs PyTorch

The files lie in the page cache, so these are the processor's limits and not a disk's.
"""

import argparse
import io
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy
from PIL import Image

CLASSES = 10
# Runs its arguments, and prints their peak resident memory in KiB.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class Bench:
    trainer: Path
    folder: Path
    repeats: int

    def train(self, data: Path, shape: list[int], flags: list[str], launcher: list[str]) -> str:
        """Starts with an empty cache, and returns what the run has printed."""
        model = self.folder / "model.yaml"
        model.write_text(
            f"- Input: {{shape: {shape}}}\n"
            f"- MaxPooling2D: {{pool_size: 1, strides: {shape[0]}}}\n"
            f"- Flatten\n- Dense: {{units: {CLASSES}, activation: softmax}}\n"
        )
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        command = [
            *(*launcher, str(self.trainer), "--model", str(model), "--data", str(data)),
            *("--loss", "sparse_categorical_crossentropy", "--rescale", "1/255"),
            *("--device", "cpu", "--threads", "1", "--cache-dir", str(self.folder / "cache")),
            *("--out", str(self.folder / "run"), "--overwrite", *flags),
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return done.stdout + done.stderr

    def rates(self, data: Path, shape: list[int], batch: int, launcher: list[str]) -> list[int]:
        """Samples a second in the first epoch, and in the second."""
        log = self.train(data, shape, ["--epochs", "2", "--batch-size", str(batch)], launcher)
        return [int(rate.replace(",", "")) for rate in re.findall(r"([\d,]+) samples/s", log)]

    def hdf5(self, samples: int, size: int) -> Path:
        import h5py

        path = self.folder / "arrays.h5"
        block = numpy.random.default_rng(0).integers(0, 256, (1000, size, size), numpy.uint8)
        with h5py.File(path, "w") as file:
            file["y"] = numpy.arange(samples) % CLASSES
            x = file.create_dataset("x", (samples, size, size), numpy.uint8)
            for first in range(0, samples, len(block)):
                x[first : first + len(block)] = block
        return path

    def images(self, count: int, files: list[bytes], ending: str) -> Path:
        """Adds to those that are there."""
        root = self.folder / ending
        for index in range(count):
            path = root / f"class{index % CLASSES}" / f"{index:07}.{ending}"
            if index < CLASSES:
                path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.write_bytes(files[index % len(files)])
        return root


def encoded(pixels: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    pixels.save(file, kind, quality=90)
    return file.getvalue()


def digits() -> list[bytes]:
    values = numpy.random.default_rng(0).integers(0, 256, (16, 28, 28), numpy.uint8)
    return [encoded(Image.fromarray(image), "PNG") for image in values]


def photos(width: int, height: int) -> list[bytes]:
    """Noise at every scale, which compresses about as well as a photograph does."""
    random = numpy.random.default_rng(0)

    def octave(scale: int) -> Image.Image:
        values = random.integers(0, 256, (height // scale, width // scale, 3), numpy.uint8)
        return Image.fromarray(values).resize((width, height), Image.Resampling.BICUBIC)

    def photo() -> Image.Image:
        image = octave(64)
        for scale in (16, 4, 1):
            image = Image.blend(image, octave(scale), 0.2)
        return image

    return [encoded(photo(), "JPEG") for _ in range(16)]


def memory(bench: Bench) -> None:
    launcher = ["mpirun", "-np", "2", "--oversubscribe", sys.executable, "-c", PEAK]

    def report(title: str, data: Path, size: int) -> None:
        log = bench.train(data, [size, size, 1], ["--batch-size", "256"], launcher)
        peak = sum(map(int, re.findall(r"peak (\d+)", log))) / 1024
        print(f"{title}: {peak:.1f} MiB on two ranks together", flush=True)

    for samples in (100_000, 1_000_000):
        report(f"{samples * 64 * 64 / 1e9:.1f} GB of HDF5", bench.hdf5(samples, 64), 64)
    (bench.folder / "arrays.h5").unlink()
    for count in (60_000, 600_000):
        report(f"{count:,} files", bench.images(count, digits(), "png"), 28)


def small(bench: Bench) -> None:
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for title, data in (
        ("HDF5", bench.hdf5(200_000, 28)),
        ("PNG files", bench.images(60_000, digits(), "png")),
    ):
        runs = [bench.rates(data, [28, 28, 1], 256, one_core) for _ in range(bench.repeats)]
        first, second = (statistics.median(epoch) for epoch in zip(*runs, strict=True))
        print(f"{title}, one core: {first:,.0f} samples/s, then {second:,.0f}", flush=True)


def pytorch_rate(data: Path, batch: int) -> float:
    """Of bytes, as trainer delivers them, with workers that are already running."""
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.PILToTensor()])
    images = datasets.ImageFolder(str(data), prepare)
    workers = len(os.sched_getaffinity(0))
    batches = iter(DataLoader(images, batch, shuffle=True, num_workers=workers))
    next(batches)
    start = time.perf_counter()
    count = sum(len(labels) for _, labels in batches)
    return count / (time.perf_counter() - start)


def jpeg(bench: Bench) -> None:
    for width, height, count in ((500, 375, 3000), (1600, 1200, 600)):
        data = bench.images(count, photos(width, height), "jpg")
        runs = [
            [pytorch_rate(data, 32), *bench.rates(data, [224, 224, 3], 32, [])]
            for _ in range(bench.repeats)
        ]
        peer, first, cached = (statistics.median(column) for column in zip(*runs, strict=True))
        print(
            f"{width}x{height}: PyTorch {peer:,.0f} samples/s; trainer {first:,.0f} "
            f"({first / peer:.1f}x), from the cache {cached:,.0f} ({cached / peer:.1f}x)",
            flush=True,
        )
        shutil.rmtree(data)


def main() -> None:
    checks = {"memory": memory, "small": small, "jpeg": jpeg}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("--trainer", type=Path, default=Path(__file__).parents[2] / "build/trainer")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checks[arguments.check](Bench(arguments.trainer, Path(folder), arguments.repeats))


if __name__ == "__main__":
    main()
