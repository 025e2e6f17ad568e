"""A 3D network that tells balls from boxes, with a Sequence that reads one file for each scan."""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import mpi_trainer


class Scans(keras.utils.Sequence):
    def __init__(self, files: list[Path], batch_size: int) -> None:
        super().__init__()
        self.files = files
        self.batch_size = batch_size

    def __len__(self) -> int:
        return -(-len(self.files) // self.batch_size)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        files = self.files[index * self.batch_size : (index + 1) * self.batch_size]
        scans = np.stack([np.clip(np.load(file), -1000, 400) / 1000 for file in files])
        return scans[..., None], np.array([file.name.startswith("ball") for file in files], int)


folder = tempfile.TemporaryDirectory()
random = np.random.default_rng(0)
files = [Path(folder.name, f"{['box', 'ball'][i % 2]}-{i}.npy") for i in range(120)]
for i, file in enumerate(files):
    offsets = np.mgrid[:24, :24, :24] - random.uniform(10, 14, (3, 1, 1, 1))
    inside = np.linalg.norm(offsets, [np.inf, 2][i % 2], axis=0) < 7
    np.save(file, (1000 * inside + random.normal(-700, 100, inside.shape)).astype(np.int16))

model = keras.Sequential([keras.Input((24, 24, 24, 1))])
for filters in (8, 16):
    model.add(layers.Conv3D(filters, 3, activation="relu"))
    model.add(layers.MaxPooling3D())
model.add(layers.Flatten())
model.add(layers.Dense(1, activation="sigmoid"))
model.compile("adam", "binary_crossentropy", metrics=["accuracy"])

mpi_trainer.fit(
    model, Scans(files[:100], 6), ranks=2, epochs=5, validation_data=Scans(files[100:], 6)
)
