"""Models of Keras 3, and of tf.keras 2.10 to 2.15."""

import importlib
from pathlib import Path
from typing import Any

from mpi_trainer.framework import FrameworkModel, Hooks
from mpi_trainer.from_keras.callbacks import KerasHooks
from mpi_trainer.from_keras.model import KerasModel


def adapt_keras(
    package: str, model: Any, folder: Path, callbacks: list[Any], class_weight: Any
) -> tuple[FrameworkModel, Hooks]:
    keras = importlib.import_module(package)
    return KerasModel(keras, model, folder, class_weight), KerasHooks(keras, model, callbacks)
