#!/usr/bin/env python3
"""Runs each job in this folder in real Keras, and stores what came out beside it.

    python3 -m venv .venv && .venv/bin/pip install tensorflow-cpu keras pyyaml
    .venv/bin/python tests/reference/scripts/generate.py

A job's layers and arguments go to Keras as they are written, so this also checks that the names
are Keras's. Each .h5 file is the job's data, its starting weights, and the results to expect.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy
import yaml
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
SAMPLES = 21


def images(random: numpy.random.Generator) -> Arrays:
    return {
        "x": random.normal(size=(SAMPLES, 9, 8, 2)).astype("<f2"),
        "y": random.integers(3, size=SAMPLES).astype("<i8"),
    }


def sequences(random: numpy.random.Generator) -> Arrays:
    return {
        "series": random.normal(size=(SAMPLES, 14, 2)).astype(">f8"),
        "extra": random.integers(-3, 4, size=(SAMPLES, 3)).astype(">i2"),
        "y": random.normal(size=(SAMPLES, 2)).astype("<f4"),
    }


def volumes(random: numpy.random.Generator) -> Arrays:
    return {
        "x": random.integers(256, size=(SAMPLES, 5, 6, 5, 1)).astype("u1"),
        "y": random.integers(2, size=(SAMPLES, 1)).astype(bool),
    }


def masks(random: numpy.random.Generator) -> Arrays:
    y = random.integers(3, size=(SAMPLES, 5, 4)).astype("u1")
    # As many in each sample, so that Keras's mean of batch means is also the plain mean.
    for mask in y:
        mask.flat[random.choice(mask.size, 6, replace=False)] = 255
    return {"x": random.normal(size=(SAMPLES, 5, 4, 2)).astype("<f4"), "y": y}


def table(random: numpy.random.Generator) -> Arrays:
    return {
        "x": random.integers(5, size=(SAMPLES, 6)).astype("<u4"),
        "y": numpy.eye(4, dtype="i1")[random.integers(4, size=SAMPLES)],
    }


def spelling(value: Any) -> tuple[str, dict[str, Any]]:
    return (value, {}) if isinstance(value, str) else next(iter(value.items()))


def instance(module: Any, value: Any) -> Any:
    name, arguments = spelling(value)
    return getattr(module, name)(**arguments)


def build(layers: list[Any]) -> Any:
    keras.backend.clear_session()
    inputs, outputs, last = [], {}, None
    for layer in layers:
        kind, arguments = spelling(layer)
        if kind == "Input":
            last = keras.Input(**arguments)
            inputs.append(last)
            outputs[last.name] = last
            continue
        sources = [outputs[name] for name in arguments.pop("inputs", [])] or [last]
        for key in arguments:
            if key.endswith("_regularizer"):
                arguments[key] = instance(keras.regularizers, arguments[key])
        made = getattr(keras.layers, kind)(**arguments)
        last = outputs[made.name] = made(sources if len(sources) > 1 else sources[0])
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], last)


def store_weights(file: Any, folder: str, model: Any) -> None:
    for layer in model.layers:
        for weight in layer.weights:
            file[f"{folder}/{layer.name}/{weight.name}"] = weight.numpy()


def generate(make_data: Callable[[numpy.random.Generator], Arrays]) -> None:
    path = Path(__file__).parents[1] / "keras_files" / f"{make_data.__name__}.yaml"
    job = yaml.safe_load(path.read_text())
    random = numpy.random.default_rng(0)
    data = make_data(random)
    keras.utils.set_random_seed(0)
    model = build(job["model"])
    for weight in model.weights:
        if weight.name != "kernel":
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape))
    model.compile(
        instance(keras.optimizers, job["optimizer"]),
        instance(keras.losses, job["loss"]),
        metrics=job.get("metrics"),
    )
    *x, y = (array.astype(numpy.float32) for array in data.values())
    inputs = x if len(x) > 1 else x[0]

    with h5py.File(path.with_suffix(".h5"), "w", libver=("v110", "v110")) as file:
        file.attrs["trainer_checkpoint_version"] = 1
        for name, array in data.items():
            file.create_dataset(name, data=array, compression="gzip" if name == "y" else None)
        store_weights(file, "weights", model)
        history = model.fit(
            inputs,
            y,
            batch_size=job["batch-size"],
            epochs=job["epochs"],
            shuffle=False,
            validation_data=(inputs, y),
            class_weight=job.get("class-weight"),
            callbacks=[instance(keras.callbacks, entry) for entry in job.get("callbacks", [])],
            verbose=0,
        ).history
        store_weights(file, "trained", model)
        file["predictions"] = model.predict(inputs, verbose=0)
        for name, values in history.items():
            file[f"history/{name}"] = values


if __name__ == "__main__":
    for maker in (images, sequences, volumes, masks, table):
        generate(maker)
