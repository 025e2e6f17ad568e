"""Trains a Keras or PyTorch model on several GPUs, in place of `model.fit`: see docs/python.md."""

import os

from mpi_trainer.api import fit, plan
from mpi_trainer.errors import Interrupted, TrainerError
from mpi_trainer.history import History

__all__ = ["History", "Interrupted", "TrainerError", "fit", "plan"]

# TensorFlow and JAX would take nearly all of a GPU's memory as soon as a model is built.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
