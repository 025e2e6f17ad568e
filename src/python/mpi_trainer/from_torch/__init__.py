"""PyTorch's modules, which reach trainer as ONNX."""

from pathlib import Path
from typing import Any

from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import FrameworkModel, Hooks, Scores
from mpi_trainer.from_torch.model import TorchModel
from mpi_trainer.from_torch.optimizer import Optimizer


class TorchHooks(Hooks):
    """A callback is a function of the epoch and its scores, and returns True to stop the run."""

    def __init__(self, callbacks: list[Any], scheduler: Any, interval: str) -> None:
        if not all(map(callable, callbacks)) or interval not in ("epoch", "step"):
            raise TrainerError(
                "a callback or the scheduler_interval is not one for PyTorch.",
                'A callback is a function of (epoch, scores), and the interval "epoch" or "step".',
            )
        self._callbacks = callbacks
        self._scheduler = scheduler
        self.needs_weights = bool(callbacks)
        self.follows_steps = interval == "step"

    def begin(self, past: list[Scores], done: int, epochs: int, steps: int) -> None:
        for scores in [{}] * done if self.follows_steps else past:
            self._advance(scores)

    def end_step(self, step: int, scores: Scores) -> None:
        self._advance(scores)

    def end_epoch(self, epoch: int, scores: Scores) -> None:
        if not self.follows_steps:
            self._advance(scores)
        for callback in self._callbacks:
            self.wants_stop |= callback(epoch, scores) is True

    def _advance(self, scores: Scores) -> None:
        if self._scheduler is None:
            return
        self._scheduler.optimizer._opt_called = True  # Or it warns that no step has come before.
        is_led = type(self._scheduler).__name__ == "ReduceLROnPlateau"
        self._scheduler.step(*[scores.get("val_loss", scores.get("loss"))] * is_led)


def adapt_torch(
    module: Any, folder: Path, callbacks: list[Any], class_weight: Any, flags: dict[str, Any]
) -> tuple[FrameworkModel, Hooks]:
    if class_weight:
        raise TrainerError("class_weight is for Keras.", "Give the loss its `weight` instead.")
    given, scheduler = flags.pop("optimizer", None), flags.pop("scheduler", None)
    optimizer = Optimizer(given, module, flags.pop("max_grad_norm", None)) if given else None
    is_for_steps = type(scheduler).__name__ in ("OneCycleLR", "CyclicLR")
    interval = flags.pop("scheduler_interval", "step" if is_for_steps else "epoch")
    model = TorchModel(module, flags.pop("loss", None), optimizer, folder)
    return model, TorchHooks(callbacks, scheduler, interval)
