"""The reference networks, random data for them, and `trainer` as one side of a comparison."""

import json
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CLASSES = "sparse_categorical_crossentropy"
#: The loss and the batch size.
NETWORKS = {
    "fashion": (CLASSES, 128),
    "unet": ("binary_crossentropy", 8),
    "vgg": (CLASSES, 32),
    "siamese": ("binary_crossentropy", 128),
    "conv3d": (CLASSES, 8),
    "cnn224": (CLASSES, 16),
    "lstm": ("mse", 512),
}
#: Keras makes these. They show whether the gains carry over to other networks.
CONTROLS = {"ResNet50": (CLASSES, 8), "MobileNetV2": (CLASSES, 16)}

Command = Sequence[str | Path | int]


def nearest(*names: str) -> Path:
    """A file above this script, which lies in a checkout or in a bundle."""
    places = (folder / name for folder in Path(__file__).resolve().parents for name in names)
    return next((place for place in places if place.exists()), Path(names[0]))


TRAINER = Path(os.environ.get("TRAINER", nearest("build/trainer", "bin/trainer")))


def output_of(command: Command, variables: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=os.environ | (variables or {}), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


def mpirun(*flags: str) -> list[str]:
    program = shutil.which("mpirun", path=TRAINER.parent) or "mpirun"
    return [program, *(["--allow-run-as-root"] if os.geteuid() == 0 else []), *flags]


def read_safetensors(path: Path) -> dict[str, Any]:
    import numpy  # Only where it is needed, as gpu_check.py runs without it.

    contents = path.read_bytes()
    start = 8 + struct.unpack("<Q", contents[:8])[0]
    arrays = {}
    for name, entry in json.loads(contents[8:start]).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            values = numpy.frombuffer(contents[start + first : start + end], numpy.float32)
            arrays[name] = values.reshape(entry["shape"]).copy()
    return arrays


@dataclass
class Problem:
    """A network with its first weights and one batch, as files that every side reads."""

    folder: Path
    loss: str
    batch: int

    @staticmethod
    def create(name: str, folder: Path, batch: int | None = None) -> "Problem":
        loss, usual_batch = (NETWORKS | CONTROLS)[name]
        problem = Problem(folder, loss, batch or usual_batch)
        folder.mkdir(exist_ok=True)
        if name in CONTROLS:
            script = f"import keras; print(keras.applications.{name}(weights=None).to_json())"
            problem.model.write_text(output_of([python_for("keras"), "-c", script]))
        else:
            shutil.copy(next(nearest("examples").glob(f"*/{name}.json")), problem.model)
        output_of([TRAINER, "export", "--model", problem.model, "--out", problem.weights])
        problem.write_data(problem.batch)
        return problem

    @property
    def model(self) -> Path:
        return self.folder / "model.json"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

    @property
    def data(self) -> Path:
        return self.folder / "data.npz"

    @property
    def flags(self) -> list[str]:
        return ["--model", str(self.model), "--loss", self.loss]

    def write_data(self, samples: int) -> None:
        import numpy

        layers = json.loads(output_of([TRAINER, "plan", "--json", *self.flags]))["layers"]
        random = numpy.random.default_rng(0)
        arrays: dict[str, Any] = {
            layer["name"]: random.random((samples, *layer["outputs"][0]), numpy.float32)
            for layer in layers
            if layer["type"] == "Input"
        }
        shape = [] if self.loss == CLASSES else layers[-1]["outputs"][0]
        arrays["y"] = random.integers(2, size=(samples, *shape)).astype(numpy.float32)
        numpy.savez(self.data, **arrays)

    def train(self, launcher: Command, flags: Command, steps: int) -> Any:
        """The summary of so many Adam steps, which read the batch from its file each time."""
        out = self.folder / "run"
        job: Command = ["--data", self.data, "--repeat", steps, "--out", out, "--overwrite"]
        batch = [] if "--batch-size" in flags else ["--batch-size", str(self.batch)]
        output_of([*launcher, TRAINER, *self.flags, *job, *batch, *flags])
        return json.loads((out / "summary.json").read_text())

    def first_loss(self, flags: Command) -> float:
        """Of the first weights, without dropout."""
        start = self.folder / "start.keras"
        output_of([TRAINER, "export", "--model", self.model, "--out", start])
        job = [*self.flags[2:], "--model", str(start), "--data", str(self.data), "--json"]
        return float(json.loads(output_of([TRAINER, "evaluate", *job, *flags]))["loss"])


def python_for(peer: str) -> str:
    """Each peer may have an environment of its own: TORCH_PYTHON and KERAS_PYTHON."""
    return os.environ.get(f"{peer.upper()}_PYTHON", sys.executable)
