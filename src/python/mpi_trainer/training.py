"""Follows a run's events, and keeps the user's model and callbacks in step with it."""

import csv
import json
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpi_trainer.display import Display
from mpi_trainer.errors import INTERRUPTED, Interrupted
from mpi_trainer.framework import FrameworkModel, Hooks, Scores
from mpi_trainer.history import History
from mpi_trainer.process import Event, Process


@dataclass(frozen=True)
class Course:
    """What the script knows of the run, and trainer does not."""

    initial_epoch: int
    epochs: int  # The last one's number, from 1.
    validation_samples: int
    validation_freq: Any
    has_other_scripts: bool  # A launcher has started one for each rank.
    is_over: bool  # A callback has stopped the run that is being resumed.

    def validates(self, epoch: int) -> bool:
        every = self.validation_freq
        return (epoch + 1) % every == 0 if isinstance(every, int) else epoch + 1 in every


class Training:
    def __init__(
        self,
        process: Process,
        model: FrameworkModel,
        hooks: Hooks,
        course: Course,
        display: Display,
    ) -> None:
        self._process = process
        self._model = model
        self._hooks = hooks
        self._course = course
        self._display = display
        self._history = History()
        self._start: Event = {}
        self._scores: Scores = {}
        self._rates: list[float] = []
        self._signal = 0

    def run(self) -> History:
        handlers = {
            "start": self._on_start,
            "step": self._on_step,
            "epoch": self._on_epoch,
            "end": self._on_end,
        }
        with self._catching_signals():
            for event in self._process.events():
                if event["event"] == "progress":
                    self._display.show_progress(event, self._start["samples"])
                else:
                    handlers[event["event"]](event)
                    self._process.go_on()
            code = self._process.wait()
        if not self._start:
            self._take_rank_0s_result()
        if self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        if code == INTERRUPTED:
            raise Interrupted
        return self._history

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The run stops at its next step, and hands its weights over. A second Ctrl-C ends it."""

        def handle(number: int, _: object) -> None:
            if number == signal.SIGINT and (self._signal or not self._start):
                raise KeyboardInterrupt
            self._signal = number
            self._process.ask_to_stop(number, self._start.get("pid"))

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if is_main else ()
        earlier = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    @property
    def _steps_an_epoch(self) -> int:
        return int(-(-self._start["samples"] // self._start["batch_size"]))

    def _on_start(self, event: Event) -> None:
        self._start = event
        self._history.folder = Path(event["folder"])
        updates = self._model.write_optimizer()
        if updates and not event["step"]:
            self._model.write_weights()
            self._process.command("load", updates=updates)
        self._take_rate(event)
        with (self._history.folder / "history.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))[: event["epoch"]]
        past = []
        for epoch, row in enumerate(rows, self._course.initial_epoch):
            del row["epoch"], row["learning_rate"]
            past.append(self._complete(epoch, {name: float(text) for name, text in row.items()}))
            self._history.add(epoch, past[-1])
        if event["step"] and self._hooks.needs_weights:
            self._fetch(event)
        self._hooks.begin(past, event["step"], self._course.epochs, self._steps_an_epoch)
        if self._hooks.follows_steps:
            self._process.command("follow_steps")
        self._begin_epoch(event)

    def _on_step(self, event: Event) -> None:
        done = math.ceil(event["samples"] / self._start["batch_size"])
        self._hooks.end_step(done - 1, event["scores"])
        if done < self._steps_an_epoch:
            self._hooks.begin_step(done)
        self._steer(event)

    def _on_epoch(self, event: Event) -> None:
        epoch = self._course.initial_epoch + event["epoch"] - 1
        self._scores = self._complete(epoch, event["scores"])
        own = [f"{n} {v:.4g}" for n, v in self._scores.items() if n not in event["scores"]]
        if own and not self._display.is_quiet:
            self._display.say("  " + ", ".join(own))
        if self._hooks.needs_weights:
            self._fetch(event)
        self._take_rate(event)
        self._hooks.end_epoch(epoch, self._scores)
        self._history.add(epoch, self._scores)
        self._begin_epoch(event)

    def _begin_epoch(self, event: Event) -> None:
        epoch = self._course.initial_epoch + event["epoch"]
        is_over = event["last"] or self._hooks.wants_stop or self._course.is_over
        if not is_over:
            self._hooks.begin_epoch(epoch)
            self._hooks.begin_step(0)
        if self._hooks.needs_weights:
            self._push_changed_weights()
        self._steer(event)

    def _on_end(self, event: Event) -> None:
        self._fetch(event)
        self._model.finish(event["step"])
        if event["status"] != "interrupted":
            has_best = (self._history.folder / "best.h5").exists()
            if has_best and self._hooks.restores_best(event["status"] == "stopped_early"):
                self._process.command("load", best=True)
                self._process.command("save")
                self._model.read_weights()
            self._hooks.end(self._scores)
        if self._course.has_other_scripts:
            self._push_changed_weights()
            result = {**vars(self._history), "step": event["step"], "rates": self._rates}
            self._process.command(
                "save", optimizer=True, message=json.dumps(result, default=_plain)
            )

    def _take_rank_0s_result(self) -> None:
        message = self._model.folder / "message"
        if not message.exists():  # The run was interrupted before its start.
            return
        result = json.loads(message.read_text())
        self._history = History(result["history"], result["epoch"], Path(result["folder"]))
        self._model.write_optimizer()
        self._model.read_weights()
        self._model.read_optimizer(result["step"])
        self._model.set_learning_rates(result["rates"])

    def _complete(self, epoch: int, scores: Scores) -> Scores:
        scores = self._model.complete(
            scores, self._start["samples"], self._course.validation_samples
        )
        is_kept = self._course.validates(epoch)
        return {n: v for n, v in scores.items() if is_kept or not n.startswith("val_")}

    def _fetch(self, event: Event) -> None:
        self._process.command("save", optimizer=True)
        self._model.read_weights()
        self._model.read_optimizer(event["step"])

    def _push_changed_weights(self) -> None:
        if self._model.has_other_weights():
            self._model.write_weights()
            self._process.command("load")

    def _take_rate(self, event: Event) -> None:
        """A flag, or one of trainer's own callbacks, may have set another."""
        if self._hooks.takes_rate:
            self._model.set_learning_rates([event["learning_rate"]])
        self._rates = self._model.learning_rates(event["step"])

    def _steer(self, event: Event) -> None:
        rates = self._model.learning_rates(event["step"])
        if rates and (rates != self._rates or self._hooks.follows_steps):
            self._process.command("learning_rate", rates=rates)
            self._rates = rates
        if self._hooks.wants_stop or self._course.is_over:
            self._process.command("stop")


def _plain(value: Any) -> Any:
    """Callbacks add tensors to the scores."""
    return float(value) if hasattr(value, "__float__") else str(value)
