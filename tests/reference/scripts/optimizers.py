#!/usr/bin/env python3
"""Trains one small model in real Keras with each entry of optimizers.yaml.

    .venv/bin/python tests/reference/scripts/optimizers.py

optimizers.h5 gets the data, the starting weights, and each entry's trained weights.
"""

from pathlib import Path

import h5py
import keras
import numpy
import yaml
from generate import build, instance, spelling, store_weights

PATH = Path(__file__).parents[1] / "keras_files/optimizers.yaml"


def main() -> None:
    random = numpy.random.default_rng(0)
    x = random.normal(size=(21, 5)).astype("f4")
    y = random.normal(size=(21, 2)).astype("f4")
    with h5py.File(PATH.with_suffix(".h5"), "w", libver=("v110", "v110")) as file:
        file.attrs["trainer_checkpoint_version"] = 1
        file["x"], file["y"] = x, y
        for name, entry in yaml.safe_load(PATH.read_text())["optimizers"].items():
            keras.utils.set_random_seed(0)
            model = build(yaml.safe_load(PATH.read_text())["model"])
            model.set_weights(
                [numpy.random.default_rng(1).normal(size=w.shape) for w in model.weights]
            )
            if "weights" not in file:
                store_weights(file, "weights", model)
            arguments = spelling(entry)[1]
            if isinstance(rate := arguments.get("learning_rate"), dict):
                arguments["learning_rate"] = instance(keras.optimizers.schedules, rate)
            model.compile(instance(keras.optimizers, entry), "mse", run_eagerly=True)
            model.fit(x, y, batch_size=8, epochs=4, shuffle=False, verbose=0)
            layers = sorted(model.layers, key=lambda layer: str(layer.name))
            weights = [w for layer in layers for w in reversed(layer.get_weights())]
            file[f"trained/{name}"] = numpy.concatenate([w.ravel() for w in weights])


if __name__ == "__main__":
    main()
