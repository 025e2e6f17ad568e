"""Before training: does trainer compute what the framework does, on a few of the user's samples?"""

import json
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mpi_trainer.data.batch import Array, Batch
from mpi_trainer.data.server import serve
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import FrameworkModel, Job, Reference, Scores
from mpi_trainer.process import Process
from mpi_trainer.program import as_flags, find_program

# One step of SGD shows the gradient. At this rate, rounding the weights hides none of it.
_RATE = 1024
# Rounding moves a few values across a ReLU's kink, and batch norm spreads that.
_GRADIENT_TOLERANCE = 0.05
_REMEDY = (
    "Look there for code that keeps state, draws random numbers outside the framework, or uses "
    "the batch size."
)


def check(model: FrameworkModel, batch: Batch) -> list[str]:
    """Refuses a mismatch. Returns the names of the scores that an epoch will have."""
    values = sum(array[0].size for array in batch.inputs)
    batch = batch.rows(slice(max(2, min(8, 2**18 // values))))
    names, mismatch = _check_on(model, batch)
    # The samples' gradients may nearly cancel, and then rounding can stand out. It does not repeat.
    if mismatch and (len(batch) < 3 or _check_on(model, batch.rows(slice(1, None)))[1]):
        raise mismatch
    return names


def _check_on(model: FrameworkModel, batch: Batch) -> tuple[list[str], TrainerError | None]:
    """Returns a mismatch of the gradients, and raises any other."""
    reference = model.reference(batch)
    with serve(batch, f"mpi-trainer-{uuid.uuid4()}", model.folder / "check.json") as feed:
        runs = _Runs(model, {"data": feed.address, "batch_size": len(batch)})
        error = _error(runs.predict(model.output_job()), reference.outputs)
        if not error <= reference.tolerance:
            layer = _first_differing_layer(runs, model, batch, reference.tolerance)
            raise _mismatch(f"the outputs differ by {error:.2%}, from {layer} on")
        if not batch.targets:
            return ["loss"], None
        scores, stepped = runs.step(model.gradient_job())
    loss = scores["loss"]
    if not abs(loss - reference.loss) <= reference.tolerance * (abs(reference.loss) + 0.01):
        raise _mismatch(f"the loss in training is {loss:.6g}, and not {reference.loss:.6g}")
    return list(scores), _compare_gradients(reference, stepped)


def _mismatch(what: str) -> TrainerError:
    return TrainerError(
        f"on the first samples, trainer does not match the framework: {what}.", _REMEDY
    )


def _norm(values: Array) -> float:
    return float(np.linalg.norm(values.astype(np.float64)))


def _error(found: Array, wanted: Array) -> float:
    return _norm(found.reshape(wanted.shape) - wanted) / (_norm(wanted) + 1e-6)


def _first_differing_layer(
    runs: "_Runs", model: FrameworkModel, batch: Batch, tolerance: float
) -> str:
    job, layers = model.layer_outputs(batch)
    ends = np.cumsum([values.shape[1] for _, values in layers])
    for (name, wanted), found in zip(layers, np.split(runs.predict(job), ends, 1), strict=False):
        if not _error(found, wanted) <= tolerance:
            return f"the layer '{name}'"
    return "the last layer"


def _compare_gradients(reference: Reference, stepped: dict[str, Array]) -> TrainerError | None:
    whole = float(np.linalg.norm([_norm(gradient) for gradient in reference.gradients.values()]))
    tolerance = max(_GRADIENT_TOLERANCE, 5 * reference.tolerance)
    # A wrong gradient spoils those of all earlier layers, so the last one is the place to look.
    for name, wanted in reversed(reference.gradients.items()):
        before = reference.weights[name]
        found = (before - stepped.get(name, before).reshape(before.shape)) / _RATE
        if not _norm(found - wanted) <= tolerance * (_norm(wanted) + 0.02 * whole) + 1e-7:
            error = _error(found, wanted)
            return _mismatch(f"the gradient of '{name.partition('#')[0]}' differs by {error:.0%}")
    return None


class _Runs:
    """On the CPU, in fp32 and on one rank, whatever the run itself will have."""

    def __init__(self, model: FrameworkModel, flags: dict[str, Any]) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=model.folder))
        self._flags = {**flags, "device": "cpu", "deterministic": True, "cache_size": 0}

    @contextmanager
    def _start(self, *arguments: str, **flags: Any) -> Iterator[Process]:
        words = [find_program(), *arguments, *as_flags({**self._flags, **flags})]
        with Process(words, say=lambda _: None) as process:
            yield process
            process.wait()

    def predict(self, job: Job) -> Array:
        out = self._folder / "outputs.npy"
        with self._start("predict", **job, out=out, output_kind="values"):
            pass
        outputs: Array = np.load(out)
        return outputs.reshape(len(outputs), -1)

    def step(self, job: Job) -> tuple[Scores, dict[str, Array]]:
        groups = [{"parameters": group["parameters"]} for group in job["parameter-groups"]]
        job = {**job, "optimizer": {"SGD": {"learning_rate": _RATE}}, "parameter-groups": groups}
        file = self._folder / "job.json"
        file.write_text(json.dumps(job))
        scores: Scores = {}
        with self._start(str(file), out=self._folder / "run", controller=self._folder) as process:
            for event in process.events():
                if event["event"] == "epoch":
                    scores = event["scores"]
                    process.command("save")
                if event["event"] != "progress":
                    process.go_on()
        return scores, safetensors.numpy.load_file(self._folder / "weights.safetensors")
