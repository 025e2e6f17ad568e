#!/usr/bin/env python3
"""Measures the memory plan: how true it is, what a limit costs, and shares on unlike ranks.

    python3 -m venv .venv && .venv/bin/pip install numpy
    .venv/bin/python tests/benchmarks/memory.py [plans|limit|shares|cards]...

`cards` needs build/trainer_simulated. The others run on the CPU, and want two idle cores.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy
from networks import NETWORKS, TRAINER, Problem

SIMULATED = Path(os.environ.get("TRAINER_SIMULATED", TRAINER.with_name("trainer_simulated")))
MIB = 1 << 20


def plan(program: Path, flags: list[str], variables: dict[str, str]) -> Any:
    done = subprocess.run(
        [program, "plan", "--json", *flags],
        env=os.environ | variables,
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout)


class Job:
    """One of the networks, with random data for so many samples."""

    def __init__(self, name: str, samples: int, folder: Path) -> None:
        self.folder = folder
        problem = Problem.create(name, folder, samples)
        self.flags = problem.flags
        self.data = ["--data", str(problem.data)]

    def run(self, command: list[Any], flags: list[str], variables: dict[str, str]) -> Any:
        """The run's summary, with the largest resident memory of one of its processes."""
        out = ["--out", str(self.folder / "run"), "--overwrite"]
        with (self.folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*command, *self.flags, *self.data, *out, *flags],
                env=os.environ | variables,
                stderr=log,
            )
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit((self.folder / "log").read_text())
        summary = json.loads((self.folder / "run/summary.json").read_text())
        return summary | {"resident_bytes": usage.ru_maxrss * 1024}

    def predictions(self) -> Any:
        out = self.folder / "predictions.npy"
        model = ["--model", str(self.folder / "run/last.h5")]
        command = [str(TRAINER), "predict", *model, *self.data, "--out", str(out)]
        subprocess.run(command, check=True, capture_output=True)
        return numpy.load(out)

    def decisions(self) -> str:
        lines = (self.folder / "log").read_text().splitlines()
        return " ".join(line for line in lines if line.startswith(("Memory plan", "Shares")))


def mpirun(program: Path, *binding: str) -> list[Any]:
    return ["mpirun", "-np", "2", *(binding or ("--bind-to", "none")), program]


def distance(a: Any, b: Any) -> float:
    return float(numpy.linalg.norm(a - b) / numpy.linalg.norm(b))


def compare_plans(folder: Path, program: Path, variables: dict[str, str]) -> None:
    print("network   plan MiB  peak MiB  process MiB  arena / live tensors")
    for name, (_, batch) in NETWORKS.items():
        job = Job(name, 2 * batch, folder)
        flags = ["--batch-size", str(batch)]
        planned = plan(program, job.flags + flags, variables)["ranks"][0]
        summary = job.run([program], flags, variables)
        arena = planned["arena_bytes"] / planned["live_bytes"]
        print(
            f"{name:9} {planned['planned_bytes'] / MIB:8.1f}"
            f"  {summary['ranks'][0]['peak_bytes'] / MIB:8.1f}"
            f"  {summary['resident_bytes'] / MIB:11.1f}  {arena:.3f}"
        )


def plans(folder: Path) -> None:
    compare_plans(folder, TRAINER, {"CUDA_VISIBLE_DEVICES": ""})


def cards(folder: Path) -> None:
    compare_plans(folder, SIMULATED, {"SIMULATED_GPUS": "86", "SIMULATED_ARITHMETIC": "off"})


def limit(folder: Path) -> None:
    job = Job("unet", 32, folder)
    flags = ["--device", "cpu", "--batch-size", "32", "--optimizer", "sgd", "--epochs", "2"]
    speeds: dict[str, list[float]] = {"64GiB": [], "256MiB": []}
    outputs = {}
    for size in [*speeds, *speeds]:
        summary = job.run([TRAINER], [*flags, "--memory-limit", size], {})
        speeds[size].append(summary["samples_per_second"])
        print(f"{size}: {speeds[size][-1]:.2f} samples/s;", end=" ")
        print(f"{summary['ranks'][0]['peak_bytes'] / MIB:.0f} MiB. {job.decisions()}")
        if size not in outputs:
            outputs[size] = job.predictions()
    ratio = statistics.mean(speeds["64GiB"]) / statistics.mean(speeds["256MiB"])
    error = distance(outputs["256MiB"], outputs["64GiB"])
    print(f"Under the limit it takes {ratio:.2f} of the time; predictions differ by {error:.1e}")

    summary = job.run(mpirun(TRAINER), [*flags, "--memory-limit", "160MiB,400MiB"], {})
    peaks = [round(rank["peak_bytes"] / MIB) for rank in summary["ranks"]]
    error = distance(job.predictions(), outputs["64GiB"])
    print(f"Two ranks: {peaks} MiB; predictions differ by {error:.1e}. {job.decisions()}")


def shares(folder: Path) -> None:
    """A busy loop on the second rank's core takes half of it."""
    job = Job("cnn224", 72, folder)
    cores = sorted(os.sched_getaffinity(0))[:2]
    flags = ["--device", "cpu", "--threads", "1", "--batch-size", "18"]
    with subprocess.Popen(
        ["taskset", "-c", str(cores[1]), "sh", "-c", "while :; do :; done"]
    ) as hog:
        try:
            time.sleep(0.2)
            alone = [
                job.run(["taskset", "-c", str(core), TRAINER], [*flags, "--max-steps", "2"], {})[
                    "samples_per_second"
                ]
                for core in cores
            ]
            print(f"Alone: {alone[0]:.1f} and {alone[1]:.1f} samples/s")
            for rule in ("equal", "auto"):
                command = mpirun(TRAINER, "--bind-to", "hwthread", "--use-hwthread-cpus")
                speed = job.run(command, [*flags, "--shares", rule], {})["samples_per_second"]
                print(f"{rule}: {speed:.1f} samples/s, {speed / sum(alone):.0%}. {job.decisions()}")
        finally:
            hog.kill()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (plans, limit, shares, cards)}
    for wanted in sys.argv[1:] or ["plans", "limit", "shares"]:
        with tempfile.TemporaryDirectory() as temporary:
            parts[wanted](Path(temporary))
