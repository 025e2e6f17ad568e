"""What the package needs of a framework's model."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpi_trainer.data.batch import Array, Batch

Job = dict[str, Any]  # The keys of a job file.
Scores = dict[str, float]


@dataclass
class Reference:
    """The framework's own results for a small batch, without dropout or noise."""

    outputs: Array  # In inference mode: all of a sample's, flattened and joined.
    loss: float = 0
    # By their names in the files that trainer exchanges, from the first layer to the last.
    weights: dict[str, Array] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)
    tolerance: float = 1e-3  # It is wider where the framework computes with fewer bits.


class Hooks:
    """The user's code that follows a run. Epochs and steps count from 0."""

    needs_weights = False  # At each epoch's end.
    follows_steps = False
    wants_stop = False
    takes_rate = False  # The optimizer is to show the learning rate that trainer has.

    def settings(self, score_names: Collection[str]) -> Job:
        """For the callbacks that trainer takes over."""
        return {}

    def begin(self, past: list[Scores], done: int, epochs: int, steps: int) -> None:
        """A resumed run has epochs with the scores `past`, and `done` steps, behind it."""

    def begin_epoch(self, epoch: int) -> None: ...

    def begin_step(self, step: int) -> None: ...

    def end_step(self, step: int, scores: Scores) -> None: ...

    def end_epoch(self, epoch: int, scores: Scores) -> None:
        """It may add scores."""

    def restores_best(self, has_stopped_early: bool) -> bool:
        return False

    def end(self, scores: Scores) -> None: ...


class FrameworkModel(ABC):
    """A user's model with its loss and its optimizer. Its files go into `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    # Before the run, in this order.

    @abstractmethod
    def prepare(self, first: Any, validation: Any = None) -> None:
        """Takes the first batches, as the user's data gives them."""

    @abstractmethod
    def example(self, input_shape: Any) -> Any:
        """Random inputs in place of a first batch, where the script has no data."""

    @abstractmethod
    def arrange(self, batch: Any, is_training: bool) -> Batch: ...

    @abstractmethod
    def reference(self, batch: Batch) -> Reference: ...

    @abstractmethod
    def job(self) -> Job: ...

    # For the self-check.

    @abstractmethod
    def gradient_job(self) -> Job:
        """As `job`, with nothing that changes the weights but the optimizer."""

    @abstractmethod
    def output_job(self) -> Job:
        """Of a model whose one output is that of `Reference`."""

    @abstractmethod
    def layer_outputs(self, batch: Batch) -> tuple[Job, list[tuple[str, Array]]]:
        """Some values of each layer's output, and a model that gives them all side by side."""

    # During the run. The files are those that trainer's commands `load` and `save` use.

    @abstractmethod
    def write_weights(self) -> None: ...

    @abstractmethod
    def read_weights(self) -> None: ...

    @abstractmethod
    def has_other_weights(self) -> bool:
        """Than those that it has read last."""

    @abstractmethod
    def write_optimizer(self) -> int:
        """Returns the updates that the optimizer has behind it."""

    @abstractmethod
    def read_optimizer(self, steps: int) -> None:
        """`steps` are this run's."""

    @abstractmethod
    def learning_rates(self, step: int) -> list[float]:
        """One for all weights, or one for each group. None where trainer follows a schedule."""

    @abstractmethod
    def set_learning_rates(self, rates: list[float]) -> None: ...

    def finish(self, steps: int) -> None:  # noqa: B027
        """After the last `read_optimizer`."""

    def complete(self, scores: Scores, samples: int, validation_samples: int) -> Scores:
        """Works out the scores that trainer has only measured the parts of."""
        return scores
