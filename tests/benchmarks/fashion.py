#!/usr/bin/env python3
"""Times the Fashion-MNIST example in trainer and in Keras, in alternating runs on the same cores.

    python3 -m venv .venv && .venv/bin/pip install tensorflow-cpu keras
    .venv/bin/python tests/benchmarks/fashion.py

Each figure is one whole epoch of Adam steps at batch 128. trainer streams its samples from disk;
Keras has them in memory, and compiles its step before the clock starts.
"""

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

BATCH = 128


def nearest(*names: str) -> Path:
    """A file above this script, which lies in a checkout or in a bundle."""
    places = (folder / name for folder in Path(__file__).resolve().parents for name in names)
    return next((place for place in places if place.is_file()), Path(names[0]))


def keras_epoch(data: Path, compile_with_xla: bool) -> float:
    import keras
    import numpy
    from keras import layers
    from numpy.typing import NDArray

    def read(name: str, header: int) -> NDArray[numpy.uint8]:
        return numpy.frombuffer(gzip.decompress((data / name).read_bytes())[header:], numpy.uint8)

    x = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1).astype(numpy.float32)
    y = read("train-labels-idx1-ubyte.gz", 8)
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        "adam",
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        jit_compile=compile_with_xla,
    )
    model.fit(x[:2000], y[:2000], batch_size=BATCH, verbose=0)
    start = time.perf_counter()
    model.fit(x, y, batch_size=BATCH, verbose=0)
    return len(x) / (time.perf_counter() - start)


def time_keras(data: Path, variant: str) -> float:
    """In a process of its own, so that its thread pools are gone when trainer's turn comes."""
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "TF_ENABLE_ONEDNN_OPTS": "0" if variant == "plain" else "1",
        # Keeps glibc from returning each step's tensors to the system.
        "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    }
    command = [sys.executable, __file__, "--data", str(data), "--keras", variant]
    return float(output_of(command, environment).split()[-1])


def time_trainer(program: Path, data: Path, ranks: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        mpirun = shutil.which("mpirun", path=program.parent) or "mpirun"
        launcher = [mpirun, "-np", str(ranks), "--oversubscribe", "--bind-to", "none"]
        launcher += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        job = nearest("examples/fashion-mnist/job.yaml")
        flags = ["--data", data, "--validation", data, "--epochs", 1, "--device", "cpu"]
        output_of([*launcher, *map(str, [program, job, *flags, "--out", out])], dict(os.environ))
        return float(json.loads(Path(out, "summary.json").read_text())["samples_per_second"])


def output_of(command: list[str], environment: dict[str, str]) -> str:
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trainer", type=Path, default=nearest("build/trainer", "bin/trainer"))
    data = os.environ.get("TRAINER_FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
    parser.add_argument("--data", type=Path, default=Path(data))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keras", choices=["onednn", "plain", "xla"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.keras:
        print(keras_epoch(arguments.data, arguments.keras == "xla"))
        return

    sides: dict[str, Callable[[], float]] = {}
    for variant in ("onednn", "plain", "xla"):
        sides[f"Keras, {variant}"] = partial(time_keras, arguments.data, variant)
    for ranks in (1, 2, 4):
        sides[f"trainer, -np {ranks}"] = partial(
            time_trainer, arguments.trainer, arguments.data, ranks
        )
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(arguments.rounds):
        for name, measure in sides.items():
            rates[name].append(measure())

    peer = max(statistics.median(rates[name]) for name in sides if name.startswith("Keras"))
    print(f"{'samples a second':<18}{'median':>8}{'range':>18}   over the best Keras")
    for name, values in rates.items():
        median = statistics.median(values)
        spread = f"{min(values):,.0f} to {max(values):,.0f}"
        print(f"{name:<18}{median:>8,.0f}{spread:>18}   {median / peer:.2f}")


if __name__ == "__main__":
    main()
