"""`fit` and `plan`."""

import itertools
import json
import os
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mpi_trainer import self_check
from mpi_trainer.data.server import Feed, address_only, serve
from mpi_trainer.data.sources import Reading, Source, open_source, split_off, zipped
from mpi_trainer.display import Display
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import FrameworkModel, Hooks
from mpi_trainer.history import History
from mpi_trainer.process import Process
from mpi_trainer.program import Launcher, as_flags, command_for_ranks, find_program
from mpi_trainer.training import Course, Training

# Every rank's script makes the same calls, and so does a script that is requeued.
_calls = itertools.count()


def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool | str = True,
    class_weight: dict[int, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: Any = 1,
    *,
    ranks: int | None = None,
    workers: int | None = None,
    **flags: Any,
) -> History:
    """Trains a compiled Keras model as `model.fit` does, and leaves the trained weights in it.

    A PyTorch module also needs `loss` and `optimizer`, and takes `scheduler` and `max_grad_norm`.
    `ranks` defaults to one for each GPU, or to the ranks of `mpirun` or `srun`. `workers` processes
    run a loader. Any other keyword is a flag of `trainer`, such as `precision="bf16"`.
    """
    call = next(_calls)
    launcher = Launcher.detect()
    command = _command(launcher, ranks, flags)
    _settle_flags(flags, call)
    display = Display(verbose)
    reading = Reading(batch_size, bool(shuffle), steps_per_epoch, workers, flags["seed"])
    held_out = Reading(
        validation_batch_size or batch_size, False, validation_steps, workers, 0, False
    )
    if epochs <= initial_epoch:
        return History()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mpi-trainer-")))
        adapted, hooks = _adapt(model, folder, callbacks or [], class_weight, flags)
        data = zipped(x, y, sample_weight)
        if validation_split and validation_data is None and x is not None:
            data, validation_data = split_off(data, validation_split)
        sources = {
            key: open_source(given, how, display.say)
            for key, given, how in (
                ("data", data, reading),
                ("validation", validation_data, held_out),
            )
            if given is not None
        }
        if "data" not in sources:
            _use_files(flags, batch_size, validation_split, bool(shuffle))
        first = (
            sources["data"].first
            if "data" in sources
            else adapted.example(flags.pop("input_shape", None))
        )
        adapted.prepare(first, sources["validation"].first if "validation" in sources else None)
        names = self_check.check(adapted, adapted.arrange(first, True))
        if {"validation", "validation_split"} & {*sources, *flags} and validation_freq == 1:
            names += [f"val_{name}" for name in names]

        name = f"mpi-trainer-{os.getuid()}-{launcher.job if launcher else uuid.uuid4()}-{call}"
        feeds = [
            _feed(stack, source, adapted, f"{name}-{key}", key, launcher, flags)
            for key, source in sources.items()
        ]
        job = folder / "job.json"
        job.write_text(json.dumps({**adapted.job(), **hooks.settings(names)}))
        flags.update(epochs=epochs - initial_epoch, controller=folder, quiet=display.is_quiet)
        course = Course(
            initial_epoch,
            epochs,
            sources["validation"].samples if "validation" in sources else 0,
            validation_freq,
            has_other_scripts=launcher is not None,
            is_over=_was_stopped(flags),
        )
        words = [*command, str(job), *as_flags(flags)]
        process = stack.enter_context(Process(words, display.say, joins_job=launcher is not None))
        try:
            history = Training(process, adapted, hooks, course, display).run()
        except TrainerError:
            for feed in feeds:
                feed.raise_failure()
            if launcher and launcher.rank > 0:
                time.sleep(2)  # The launcher would end rank 0 before it has said why.
            raise
    display.show_report(history)
    return history


def plan(model: Any, x: Any = None, y: Any = None, **flags: Any) -> dict[str, Any]:
    """Prints the layers, the memory that a step takes and the largest batch, and returns them as
    `trainer plan --json` does. It takes the keywords of `fit`. Without data, a model that does not
    know the shape of its samples needs `input_shape`."""
    display = Display(1)
    with tempfile.TemporaryDirectory(prefix="mpi-trainer-") as folder:
        adapted, _ = _adapt(model, Path(folder), [], None, flags)
        if x is None:
            first = adapted.example(flags.pop("input_shape", None))
        else:
            source = open_source(zipped(x, y, None), Reading(flags.get("batch_size")), display.say)
            first, flags["batch_size"] = source.first, source.batch_size
        adapted.prepare(first)
        job = Path(folder) / "job.json"
        job.write_text(json.dumps(adapted.job()))
        words = [find_program(), "plan", str(job), *as_flags(flags)]
        print(_output_of(words, display.say), end="")
        planned: dict[str, Any] = json.loads(_output_of([*words, "--json"], lambda _: None))
        return planned


def _output_of(words: list[str], say: Any) -> str:
    with Process(words, say) as process:
        text = process.output.read()
        process.wait()
        return text


def _adapt(
    model: Any, folder: Path, callbacks: Any, class_weight: Any, flags: dict[str, Any]
) -> tuple[FrameworkModel, Hooks]:
    """Imports only the framework that the model is from, and takes its keywords out of `flags`."""
    packages = {ancestor.__module__.partition(".")[0] for ancestor in type(model).__mro__}
    if keras := packages & {"keras", "tf_keras"}:
        from mpi_trainer.from_keras import adapt_keras

        return adapt_keras(keras.pop(), model, folder, list(callbacks), class_weight)
    if "torch" in packages:
        from mpi_trainer.from_torch import adapt_torch

        return adapt_torch(model, folder, list(callbacks), class_weight, flags)
    raise TrainerError(
        f"the model is a {type(model).__name__}.", "Pass a keras.Model or a torch.nn.Module."
    )


def _command(launcher: Launcher | None, ranks: int | None, flags: dict[str, Any]) -> list[str]:
    if not launcher:
        return command_for_ranks(ranks, flags)
    if ranks not in (None, launcher.size):
        raise TrainerError(
            f"ranks is {ranks}, but the launcher has started {launcher.size} copies of the script.",
            "Leave out ranks, or run the script without a launcher.",
        )
    return [find_program()]


def _settle_flags(flags: dict[str, Any], call: int) -> None:
    for keyword in ("use_multiprocessing", "max_queue_size"):  # Keras 2's, for its own workers.
        flags.pop(keyword, None)
    flags.setdefault("seed", call)  # A second fit must not repeat the draws of the first.
    if "TRAINER_RUN" in os.environ:  # From launch/train.sbatch.
        flags.setdefault("out", Path(os.environ["TRAINER_RUN"]) / f"fit-{call + 1}")
        flags.setdefault("resume", True)
        flags.pop("overwrite", None)


def _use_files(flags: dict[str, Any], batch_size: int | None, split: float, shuffle: bool) -> None:
    if "data" not in flags:
        raise TrainerError("fit has no data.", "Pass arrays or a loader as x, or a path as data.")
    flags.update(batch_size=batch_size, no_shuffle=not shuffle)
    if split:
        flags["validation_split"] = split


def _feed(
    stack: ExitStack,
    source: Source,
    model: FrameworkModel,
    name: str,
    key: str,
    launcher: Launcher | None,
    flags: dict[str, Any],
) -> Feed:
    """One script serves all ranks of its host, so that each sample is loaded once."""
    address = model.folder / f"{key}.json"
    if launcher and launcher.local_rank > 0:
        feed = address_only(name, address)
    else:
        data = source.arranged(lambda batch: model.arrange(batch, key == "data"))
        feed = stack.enter_context(serve(data, name, address))
    flags[key] = address
    flags.setdefault("cache_size", 0)
    if key == "data":
        flags.update(batch_size=source.batch_size, no_shuffle=not source.leaves_shuffling)
    return feed


def _was_stopped(flags: dict[str, Any]) -> bool:
    summary = Path(flags.get("out") or "") / "summary.json"
    if not flags.get("resume") or not summary.exists():
        return False
    return bool(json.loads(summary.read_text())["status"] == "stopped_early")
