#!/usr/bin/env python3
"""Times jobs at one size and at ten times that size, on inputs that it makes up.

    python3 -m venv .venv && .venv/bin/pip install h5py numpy
    .venv/bin/python tests/benchmarks/growth.py            # every row
    .venv/bin/python tests/benchmarks/growth.py shards     # or some of them

A row passes if the larger job takes at most twelve times as long, or is refused within a second.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy

MOST_GROWTH = 12
REFUSED = 2


@dataclass
class Row:
    """`prepare` fills an empty folder for a size, and returns the arguments to run there."""

    things: str
    size: int
    prepare: Callable[[Path, int], list[str]]
    has_limit: bool = False
    export: str = ""  # The file that model.yaml becomes first.


def training(folder: Path, layers: str, data: str) -> list[str]:
    (folder / "model.yaml").write_text(layers)
    return [
        *("--model", "model.yaml", "--data", data, "--loss", "mse", "--device", "cpu"),
        *("--threads", "1", "--cache-dir", "cache", "--out", "run", "--overwrite"),
    ]


def dense(inputs: int) -> str:
    return f"- Input: {{shape: [{inputs}]}}\n- Dense: {{units: 1}}\n"


def shards(folder: Path, count: int) -> list[str]:
    import h5py

    (folder / "shards").mkdir()
    with h5py.File(folder / "shard.h5", "w") as file:
        x = numpy.random.default_rng(0).random((8, 1024), numpy.float32)
        file.create_dataset("x", data=x, compression="gzip")
        file.create_dataset("y", data=x[:, :1], compression="gzip")
    for index in range(count):
        shutil.copy(folder / "shard.h5", folder / "shards" / f"part-{index}.h5")
    return training(folder, dense(1024), "shards")


def groups(folder: Path, depth: int) -> list[str]:
    import h5py

    with h5py.File(folder / "deep.h5", "w") as file:
        group = file["/"]
        for _ in range(depth):
            group = group.create_group("g")
        group["x"] = numpy.zeros((8, 4), numpy.float32)
        group["y"] = numpy.zeros((8, 1), numpy.float32)
    return training(folder, dense(4), "deep.h5")


def planning(folder: Path, layers: list[str], model: str = "model.yaml") -> list[str]:
    (folder / "model.yaml").write_text("".join(f"- {layer}\n" for layer in layers))
    return ["plan", "--model", model, "--device", "cpu", "--threads", "1"]


def dense_chain(folder: Path, count: int) -> list[str]:
    layers = ["Dense: {units: 8, activation: relu}"] * count
    return planning(folder, ["Input: {shape: [8]}", *layers])


def residual_chain(folder: Path, count: int, model: str = "model.yaml") -> list[str]:
    layers = ["Input: {shape: [8, 8, 4], name: sum0}"]
    for block in range(count // 4):
        layers += ["Conv2D: {filters: 4, kernel_size: 3, padding: same}", "BatchNormalization"]
        layers.append(f"ReLU: {{name: relu{block}}}")
        layers.append(f"Add: {{inputs: [sum{block}, relu{block}], name: sum{block + 1}}}")
    return planning(folder, layers, model)


def exported_chain(things: str, file: str) -> Row:
    return Row(things, 300, lambda folder, count: residual_chain(folder, count, file), export=file)


def unrolled_steps(folder: Path, count: int) -> list[str]:
    return planning(folder, [f"Input: {{shape: [{count}, 4]}}", "LSTM: {units: 8, unroll: true}"])


def columns(folder: Path, count: int) -> list[str]:
    values = numpy.random.default_rng(0).random((20, count + 1))
    header = ",".join([*(f"c{index}" for index in range(count)), "y"])
    numpy.savetxt(folder / "wide.csv", values, "%.4f", ",", header=header, comments="")
    return [*training(folder, dense(count), "wide.csv"), "--standardize"]


ROWS = {
    "dense": Row("Dense layers in a plan", 300, dense_chain),
    "many-dense": Row("Dense layers in a plan", 3000, dense_chain, has_limit=True),
    "residual": Row("named layers with skips in a plan", 300, residual_chain),
    "keras": exported_chain("layers of a Keras file in a plan", "model.keras"),
    "onnx": exported_chain("layers of an ONNX file in a plan", "model.onnx"),
    "unrolled": Row("unrolled steps in a plan", 100, unrolled_steps),
    "shards": Row("gzipped HDF5 shards", 1000, shards),
    "columns": Row("CSV columns", 5000, columns),
    "groups": Row("HDF5 groups within each other", 500, groups, has_limit=True),
}


def measure(trainer: Path, row: Row, size: int, repeats: int) -> tuple[float, bool]:
    """The median seconds from an empty cache, and whether the job was refused."""
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [str(trainer), *row.prepare(folder, size)]
        if row.export:
            export = [str(trainer), "export", "--model", "model.yaml", "--out", row.export]
            subprocess.run(export, cwd=folder, capture_output=True, check=True)
        for _ in range(repeats):
            shutil.rmtree(folder / "cache", ignore_errors=True)
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            seconds.append(time.perf_counter() - start)
            if done.returncode not in (0, REFUSED if row.has_limit else 0):
                sys.exit(done.stderr)
    return statistics.median(seconds), done.returncode == REFUSED


def report(trainer: Path, row: Row, repeats: int) -> bool:
    small, _ = measure(trainer, row, row.size, repeats)
    large, refused = measure(trainer, row, 10 * row.size, repeats)
    passed = large <= 1 if refused else large <= MOST_GROWTH * small
    print(
        f"{row.size:,} and {10 * row.size:,} {row.things}: {small:.2f} and {large:.2f} s, "
        f"{'refused' if refused else f'{large / small:.1f}x'}{'' if passed else ', TOO SLOW'}",
        flush=True,
    )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="row", help=", ".join(ROWS))
    parser.add_argument("--trainer", type=Path, default=Path(__file__).parents[2] / "build/trainer")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    trainer = arguments.trainer.resolve()
    results = [report(trainer, ROWS[name], arguments.repeats) for name in arguments.rows or ROWS]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
