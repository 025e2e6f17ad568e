#!/usr/bin/env python3
"""Saves the models of keras_models.py with real Keras, and records what they compute.

    python tests/reference/scripts/generate_models.py [NAME...]  # with Keras 3.15, then with 2.15

Without names it also writes the other kinds of file. It all goes into keras2.zip or keras3.zip,
because these files shrink to a tenth. NAME.data holds the inputs x0, x1, ..., the targets y0, ...,
and the outputs before0, ... and after0, ..., between which lie six steps of model.fit.
"""

import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy
import tensorflow
from keras import layers
from keras_attention_models import MODELS as ATTENTION_MODELS
from keras_models import IS_KERAS_3, MODELS, sequential

SAMPLES, BATCH = 21, 7
flatten = tensorflow.nest.flatten


def make_input(tensor: Any, random: numpy.random.Generator) -> Any:
    shape = (SAMPLES, *tensor.shape[1:])
    if tensor.name == "tokens":
        return random.integers(1, 7, shape) * (random.random(shape) < 0.7).clip([1, 0, 0, 0, 0, 0])
    values = random.normal(size=shape).astype("f2").astype("f4")
    if tensor.name == "padded":
        values[:, 1:][random.random((SAMPLES, 5)) < 0.3] = 0
    return values


def make_target(output: Any, random: numpy.random.Generator) -> Any:
    if output.min() < 0 or output.max() > 1:
        return random.integers(-1, 2, output.shape).astype("f4")
    classes = output.shape[-1]
    return numpy.eye(classes + (classes == 1), classes, dtype="f4")[
        random.integers(2, size=SAMPLES)
    ]


def shake(model: Any, random: numpy.random.Generator) -> None:
    """Zeros and ones would hide a bias or a statistic in the wrong place."""
    for weight in model.weights:
        if len(weight.shape) > 0 and "kernel" not in weight.name:
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape).astype("f4"))
    for layer in model.layers:
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()


def record(model: Any, files: list[Path], data: Path, epochs: int = 2) -> None:
    random = numpy.random.default_rng(0)
    shake(model, random)
    x = [make_input(tensor, random) for tensor in model.inputs]

    def predict() -> list[Any]:
        return [numpy.array(y) for y in flatten(model.predict(x_given, verbose=0))]

    x_given = tensorflow.nest.pack_sequence_as(model.input, x) if len(x) > 1 else x[0]
    y = [make_target(output, random) for output in predict()]
    y_given = tensorflow.nest.pack_sequence_as(model.output, y) if len(y) > 1 else y[0]
    if "warm" in data.name:
        model.fit(x_given, y_given, BATCH, shuffle=False, verbose=0)
    before = predict()
    for file in files:
        model.save(file)
    history = model.fit(x_given, y_given, BATCH, epochs, shuffle=False, verbose=0).history
    with h5py.File(data, "w") as file:
        for stem, arrays in {"x": x, "y": y, "before": before, "after": predict()}.items():
            for position, array in enumerate(arrays):
                file[f"{stem}{position}"] = array
        file["loss"] = history["loss"]


def save_other_forms(folder: Path) -> None:
    """The models that have the most to get wrong, in every form that Keras saves."""
    for name in ("nested", "recurrent"):
        model = keras.models.load_model(folder / f"{name}.{'keras' if IS_KERAS_3 else 'h5'}")
        (folder / f"{name}.json").write_text(model.to_json())
        model.save(folder / f"{name}.{'h5' if IS_KERAS_3 else 'keras'}")
        model.save_weights(folder / f"{name}.{'weights' if IS_KERAS_3 else 'only'}.h5")


def dice(y_true: Any, y_pred: Any) -> Any:
    return (y_true - y_pred) ** 2


def save_custom_model(folder: Path) -> None:
    x = keras.Input((4,))
    y = layers.Lambda(lambda x: x / 2, name="halve")(x)
    y = layers.Dense(3, kernel_constraint="non_neg", name="hidden")(y)
    y = layers.Lambda(lambda x: x * x, name="square")(y)
    model = keras.Model(x, layers.Dense(2, name="head")(y))
    model.compile("sgd", dice, metrics=["mae", dice])
    record(model, [folder / "custom.h5", folder / "custom.keras"], folder / "custom.data")


def save_warm_models(folder: Path) -> None:
    """Saved after three steps, with the optimizer's state."""
    schedule = keras.optimizers.schedules.ExponentialDecay(0.01, 2, 0.7)
    optimizers = {
        "adam": keras.optimizers.Adam(schedule, global_clipnorm=1.0),
        "rmsprop": keras.optimizers.RMSprop(momentum=0.5, centered=True, epsilon=1e-4),
    }
    if not IS_KERAS_3:
        optimizers["old_adam"] = keras.optimizers.legacy.Adam(0.01, decay=0.1)
        optimizers["old_rmsprop"] = keras.optimizers.legacy.RMSprop(epsilon=1e-3)
    for name, optimizer in optimizers.items():
        model = sequential()
        model.compile(optimizer, "categorical_crossentropy")
        stem = folder / f"warm_{name}"
        suffixes = (".h5", ".keras") if name == "adam" else (".keras" if IS_KERAS_3 else ".h5",)
        record(model, [stem.with_suffix(suffix) for suffix in suffixes], stem.with_suffix(".data"))


def save_cudnn_model(folder: Path) -> None:
    """The CuDNN layers need a GPU to run, so Keras converts their weights to make the outputs."""

    def build(lstm: Any, gru: Any) -> Any:
        both = layers.Bidirectional(lstm(2, return_sequences=True))
        model = keras.Sequential([keras.Input((5, 3)), both, gru(3), layers.Dense(2)])
        model.compile(keras.optimizers.SGD(0.02, 0.9), "mse")
        return model

    old = tensorflow.compat.v1.keras.layers
    record(build(layers.LSTM, layers.GRU), [folder / "plain.h5"], folder / "cudnn.data")
    model = build(old.CuDNNLSTM, old.CuDNNGRU)
    model.load_weights(folder / "plain.h5")
    model.save(folder / "cudnn.h5")
    (folder / "plain.h5").unlink()


def contents(folder: Path) -> Iterator[tuple[str, bytes]]:
    for file in sorted(folder.iterdir()):
        yield file.name, file.read_bytes()


def main(names: list[str]) -> None:
    archive = Path(__file__).parents[1] / "keras_files" / f"keras{keras.__version__[0]}.zip"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if names and archive.exists():
            zipfile.ZipFile(archive).extractall(folder)
        for build in MODELS + ATTENTION_MODELS:
            if names and build.__name__ not in names:
                continue
            keras.backend.clear_session()
            keras.utils.set_random_seed(0)
            stem = folder / build.__name__
            model_file = stem.with_suffix(".keras" if IS_KERAS_3 else ".h5")
            record(build(), [model_file], stem.with_suffix(".data"))
        if not names or "others" in names:
            save_other_forms(folder)
            save_custom_model(folder)
            save_warm_models(folder)
            if not IS_KERAS_3:
                save_cudnn_model(folder)
        with zipfile.ZipFile(archive, "w") as file:
            for name, content in contents(folder):
                file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main(sys.argv[1:])
