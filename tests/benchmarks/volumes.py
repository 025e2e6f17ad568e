#!/usr/bin/env python3
"""Trains on 32x32x32 crops of 512x512x300 volumes with masks, which it makes up.

    python3 -m venv .venv && .venv/bin/pip install nibabel numpy tifffile
    .venv/bin/python tests/benchmarks/volumes.py             # needs 3 GB of disk
    .venv/bin/python tests/benchmarks/volumes.py int16.nii.gz

For each kind of file it compares the process's peak with the plan's host memory, on four loader
threads, with an empty cache and with a filled one. Then it counts crops a second on one core.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path

MIB = 1 << 20
KINDS = ["int16.nii.gz", "int16.nii", "float32.nii.gz", "float32.nii", "uint16.tif", "int16.npy"]
LEAST_RATE = 500
JOB = """
model:
  - Input: {shape: [32, 32, 32, 1]}
  - Conv3D: {filters: 1, kernel_size: 1, activation: sigmoid}
loss: binary_crossentropy
augment:
  - RandomCrop: {depth: 32, height: 32, width: 32}
data: data
cache-dir: cache
batch-size: 8
device: cpu
threads: 1
"""


def write_volumes(folder: Path, kind: str, count: int) -> None:
    import nibabel
    import numpy
    import tifffile

    number, ending = kind.split(".", 1)
    tile = numpy.random.default_rng(0).integers(0, 1000, (64, 64, 300)).astype(number)
    image = numpy.tile(tile, (8, 8, 1))
    for name, array, values in (("images", "x", image), ("masks", "y", (image > 990).astype("u1"))):
        if ending == "npy":
            folder.mkdir(exist_ok=True)
            numpy.save(folder / f"{array}.npy", numpy.stack([values] * count))
            continue
        first = folder / name / f"0.{ending}"
        first.parent.mkdir(parents=True)
        if ending == "tif":
            tifffile.imwrite(first, values.transpose(2, 0, 1), metadata={"axes": "ZYX"})
        else:
            nibabel.Nifti1Image(values, numpy.eye(4)).to_filename(first)
        for index in range(1, count):
            shutil.copy(first, first.with_name(f"{index}.{ending}"))


@dataclass
class Bench:
    trainer: Path
    folder: Path

    def run(self, command: list[str]) -> tuple[str, float]:
        """What it has printed, and its peak resident memory in MiB."""
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        text = (self.folder / "log").read_text()
        if status != 0:
            sys.exit(text)
        return text, usage.ru_maxrss / 1024

    def training(self, flags: list[str]) -> list[str]:
        return [str(self.trainer), "job.yaml", "--out", "run", "--overwrite", *flags]

    def compare(self, title: str, flags: list[str]) -> bool:
        flags = ["--loader-threads", "4", "--repeat", "16", *flags]
        command = [str(self.trainer), "plan", "job.yaml", "--json", *flags]
        plan = subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout
        rank = json.loads(plan)["ranks"][0]
        planned = (rank["host_bytes"] + rank["planned_bytes"] - rank["cache_bytes"]) / MIB
        start = time.perf_counter()
        _, peak = self.run(self.training(flags))
        passed: bool = abs(peak - planned) <= planned / 5 + 120
        print(
            f"  {title}: plan {planned:,.0f} MiB, process {peak:,.0f} MiB, "
            f"in {time.perf_counter() - start:.1f} s{'' if passed else ', TOO FAR APART'}",
            flush=True,
        )
        return passed

    def rate(self) -> bool:
        one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        log, _ = self.run(one_core + self.training(["--repeat", "500"]))
        rate = int(re.findall(r"([\d,]+) samples/s", log)[-1].replace(",", ""))
        print(f"  {rate:,} crops/s on one core{'' if rate >= LEAST_RATE else ', TOO SLOW'}")
        return rate >= LEAST_RATE

    def measure(self, kind: str, count: int, validates: bool) -> bool:
        print(kind, flush=True)
        (self.folder / "job.yaml").write_text(JOB)
        # A child's peak includes its parent's, so this process must stay small.
        writer = Process(target=write_volumes, args=(self.folder / "data", kind, count))
        writer.start()
        writer.join()
        results = []
        for flags in ([], ["--standardize"]):
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
            results += [
                self.compare(" ".join([state, *flags]), flags) for state in ("cold", "warm")
            ]
        if validates:
            results.append(self.compare("with validation", ["--validation-split", "0.5"]))
        return all([*results, self.rate()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="kind", help=", ".join(KINDS))
    parser.add_argument("--trainer", type=Path, default=Path(__file__).parents[2] / "build/trainer")
    parser.add_argument("--volumes", type=int, default=4)
    parser.add_argument("--validate", action="store_true", help="also join and score whole volumes")
    arguments = parser.parse_args()
    results = []
    for kind in arguments.kinds or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(arguments.trainer.resolve(), Path(folder))
            results.append(bench.measure(kind, arguments.volumes, arguments.validate))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
