"""Keras's callbacks. trainer takes over EarlyStopping and ReduceLROnPlateau, so that their state is
in its checkpoints. All others run here."""

from collections.abc import Collection
from typing import Any

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import Hooks, Job, Scores
from mpi_trainer.from_keras.library import is_keras_3, is_keras_own
from mpi_trainer.from_keras.optimizer import Optimizer

_ARGUMENTS = {
    "EarlyStopping": ("patience", "min_delta", "restore_best_weights", "start_from_epoch"),
    "ReduceLROnPlateau": ("patience", "min_delta", "factor", "cooldown", "min_lr"),
}
_BATCH_HOOKS = ("on_train_batch_begin", "on_train_batch_end", "on_batch_begin", "on_batch_end")


class KerasHooks(Hooks):
    takes_rate = True

    def __init__(self, keras: Any, model: Any, callbacks: list[Any]) -> None:
        self._keras = keras
        self._model = model
        self._taken_over: dict[str, Any] = {}
        self._callbacks = [*callbacks, keras.callbacks.History()]
        self._batch_callbacks = [
            callback
            for callback in callbacks
            if not all(is_keras_own(getattr(callback, hook)) for hook in _BATCH_HOOKS)
        ]
        self._epoch, self._rate = 0, 0.0
        for callback in callbacks:
            if (
                getattr(callback, "save_freq", "epoch") != "epoch"
                or type(callback).__name__ == "BackupAndRestore"
            ):
                raise TrainerError(
                    f"this {type(callback).__name__} is for resuming, which trainer does itself.",
                    'Leave it out, and pass out="run", resume=True and checkpoint_every=1000.',
                )

    @property
    def wants_stop(self) -> bool:  # type: ignore[override]
        return bool(self._model.stop_training)

    def settings(self, score_names: Collection[str]) -> Job:
        taken = []
        for callback in list(self._callbacks):
            callback.set_model(self._model)
            name = type(callback).__name__
            if (
                name not in _ARGUMENTS
                or name in self._taken_over
                or not is_keras_own(type(callback))
            ):
                continue
            if (
                callback.monitor not in score_names
                or getattr(callback, "baseline", None) is not None
            ):
                continue
            if getattr(callback, "monitor_op", None) is None:
                callback._set_monitor_op()
            mode = "max" if to_numpy(callback.monitor_op(1e9, 0.0)) else "min"
            arguments = {
                key: getattr(callback, key) for key in _ARGUMENTS[name] if hasattr(callback, key)
            }
            taken.append({name: {"monitor": callback.monitor, "mode": mode, **arguments}})
            self._taken_over[name] = callback
            self._callbacks.remove(callback)
        self.needs_weights = len(self._callbacks) > 1
        has_own_schedule = Optimizer(self._keras, self._model.optimizer).has_own_schedule
        self.follows_steps = bool(self._batch_callbacks) or has_own_schedule
        return {"callbacks": taken} if taken else {}

    def _call(self, callbacks: list[Any], hook: str, *arguments: Any) -> None:
        for callback in callbacks:
            getattr(callback, hook)(*arguments)

    def begin(self, past: list[Scores], done: int, epochs: int, steps: int) -> None:
        self._model.stop_training = False
        self._call(self._callbacks, "set_params", {"epochs": epochs, "steps": steps, "verbose": 0})
        for callback in self._callbacks if past else []:
            if type(callback).__name__ == "CSVLogger":
                callback.append = True
            # The file that it wrote before the run was stopped may still be the best.
            if getattr(callback, "save_best_only", False) and callback.monitor in past[0]:
                if getattr(callback, "monitor_op", None) is None:
                    callback._set_monitor_op()
                values = [scores[callback.monitor] for scores in past]
                callback.best = (max if to_numpy(callback.monitor_op(1.0, 0.0)) else min)(values)
        self._call(self._callbacks, "on_train_begin", {})

    def begin_epoch(self, epoch: int) -> None:
        self._call(self._callbacks, "on_epoch_begin", epoch, {})
        if "ReduceLROnPlateau" in self._taken_over:
            self._rate = float(to_numpy(self._model.optimizer.learning_rate))

    def begin_step(self, step: int) -> None:
        self._call(self._batch_callbacks, "on_train_batch_begin", step, {})

    def end_step(self, step: int, scores: Scores) -> None:
        self._call(self._batch_callbacks, "on_train_batch_end", step, scores)

    def end_epoch(self, epoch: int, scores: Scores) -> None:
        self._epoch = epoch
        if "ReduceLROnPlateau" in self._taken_over:
            scores["learning_rate" if is_keras_3(self._keras) else "lr"] = self._rate
        self._call(self._callbacks, "on_epoch_end", epoch, scores)

    def restores_best(self, has_stopped_early: bool) -> bool:
        stopping = self._taken_over.get("EarlyStopping")
        has_run_out = has_stopped_early and not self.wants_stop
        if stopping and has_run_out:
            stopping.stopped_epoch = self._epoch
        # Keras 2 restores only once the patience has run out.
        return bool(stopping and stopping.restore_best_weights) and (
            has_run_out or is_keras_3(self._keras)
        )

    def end(self, scores: Scores) -> None:
        self._call(self._callbacks, "on_train_end", scores)
