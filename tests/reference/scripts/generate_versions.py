#!/usr/bin/env python3
"""Records what the installed Keras computes where its versions differ.

    python tests/reference/scripts/generate_versions.py [--tf] [--check build/trainer]

Run it with each version that keras_versions_test.cpp names; --tf takes TensorFlow's Keras 2. It
replaces that version's part of keras_versions.zip. VERSION/NAME.data holds x and y, the outputs
before and after three steps on all samples, and Keras's scores before them. With --check, trainer
takes those steps too, and this Keras must predict the same from the file that it gives back.
"""

import argparse
import importlib
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy

parser = argparse.ArgumentParser()
parser.add_argument("--tf", action="store_true")
parser.add_argument("--check", type=lambda path: Path(path).resolve())
parser.add_argument(
    "--archive", type=Path, default=Path(__file__).parents[1] / "keras_files/keras_versions.zip"
)
options = parser.parse_args()
keras = importlib.import_module("tensorflow.keras" if options.tf else "keras")
layers, optimizers, regularizers = keras.layers, keras.optimizers, keras.regularizers
VERSION = keras.__version__
IS_KERAS_3 = VERSION.startswith("3")
if VERSION == "2.2.4":
    # Otherwise a weight's update races with the gradients that read it.
    importlib.import_module("tensorflow").enable_resource_variables()
SAMPLES, STEPS = 6, 3
random = numpy.random.RandomState(0)


def compiled(x: Any, y: Any, loss: Any = "mse", optimizer: Any = None, **more: Any) -> Any:
    model = keras.Model(x, y)
    if IS_KERAS_3:
        more["run_eagerly"] = True
    model.compile(optimizer or optimizers.SGD(0.05), loss, **more)
    return model


def dense(optimizer: Any = None, loss: Any = "mse", **hidden: Any) -> Any:
    x = keras.Input((5,))
    y = layers.Dense(2)(layers.Dense(4, activation="tanh", **hidden)(x))
    return compiled(x, y, loss, optimizer)


def words() -> Any:
    x = keras.Input((5,), name="tokens")
    return x, layers.Embedding(6, 3, mask_zero=True)(x)


def up_sampling() -> Any:
    x = keras.Input((3, 4, 1))
    y = layers.UpSampling2D((2, 3), interpolation="bilinear")(layers.Conv2D(2, 1)(x))
    return compiled(x, y)


def multi_label() -> Any:
    x = keras.Input((5,))
    y = layers.Dense(4, activation="sigmoid")(x)
    metrics = ["accuracy"] + ([keras.metrics.AUC(name="area")] if IS_KERAS_3 else [])
    return compiled(x, y, "binary_crossentropy", metrics=metrics)


def batch_norm(trainable: bool = True) -> Any:
    x = keras.Input((5,))
    y = layers.BatchNormalization(momentum=0.5, trainable=trainable)(layers.Dense(3)(x))
    return compiled(x, layers.Dense(2)(y))


def masked_loss() -> Any:
    x, steps = words()
    return compiled(x, layers.Dense(2)(steps))


def masked_batch_norm() -> Any:
    x, steps = words()
    y = layers.GlobalAveragePooling1D()(layers.BatchNormalization(momentum=0.5)(steps))
    return compiled(x, y)


def masked_rescaling() -> Any:
    x, steps = words()
    return compiled(x, layers.GlobalAveragePooling1D()(layers.Rescaling(2.0)(steps)))


def masked_merges() -> Any:
    x, steps = words()
    other, plain = layers.Dense(3)(steps), layers.Embedding(6, 3)(x)
    merged = [layers.Multiply()([steps, other]), layers.Multiply()([plain, steps])]
    merged.append(layers.Maximum()([steps, plain]))
    ends = [layers.Flatten()(y) for y in merged]
    ends.append(layers.GlobalAveragePooling1D()(layers.Add()([steps, plain])))
    return compiled(x, layers.Concatenate()(ends))


def masked_stack() -> Any:
    x, steps = words()
    return compiled(x, layers.SimpleRNN(2)(layers.SimpleRNN(2, return_sequences=True)(steps)))


def random_crop() -> Any:
    x = keras.Input((9, 14, 1))
    y = layers.Conv2D(2, 2, activation="tanh")(layers.RandomCrop(4, 5)(x))
    return compiled(x, layers.GlobalAveragePooling2D()(y))


def tversky() -> Any:
    x = keras.Input((5,))
    y = layers.Dense(1, activation="sigmoid")(x)
    return compiled(x, y, keras.losses.Tversky(alpha=0.2, beta=0.8))


def preprocessed(mode: str, data_format: str = "channels_last") -> Any:
    x = keras.Input((4, 4, 3) if data_format == "channels_last" else (3, 4, 4), name="pixels")
    y = keras.applications.imagenet_utils.preprocess_input(x, data_format, mode)
    y = layers.Rescaling(0.01 if mode == "caffe" else 1.0)(y)
    return compiled(x, layers.Dense(2)(layers.Flatten()(y)))


def decayed_schedule() -> Any:
    return dense(optimizers.SGD(optimizers.schedules.ExponentialDecay(0.1, 2, 0.9), decay=0.5))


def no_reduction() -> Any:
    return dense(optimizers.SGD(0.01), keras.losses.MeanSquaredError(reduction="none"))


# Those that start with "warm" are saved after some steps, with their optimizer's state.
MODELS = {
    "up_sampling": (up_sampling, "2.2.4 2.3.1 2.2.4-tf"),
    "multi_label": (multi_label, "2.2.4 2.3.1 2.2.4-tf 2.10.0 3.15.1"),
    "batch_norm": (batch_norm, "2.3.1"),
    "frozen_batch_norm": (lambda: batch_norm(trainable=False), "2.2.4 2.2.4-tf 2.10.0"),
    "masked_loss": (masked_loss, "2.2.4 2.2.4-tf 2.10.0"),
    "masked_batch_norm": (masked_batch_norm, "2.10.0 3.3.3"),
    "masked_rescaling": (masked_rescaling, "2.10.0 3.3.3"),
    "masked_merges": (masked_merges, "2.10.0 3.3.3 3.7.0 3.16.0"),
    "masked_stack": (masked_stack, "3.15.1 3.16.0"),
    "random_crop": (random_crop, "2.10.0 3.3.3 3.7.0 3.16.0"),
    "tversky": (tversky, "3.15.1 3.16.0"),
    "activity": (
        lambda: dense(activity_regularizer=regularizers.l2(0.05)),
        "2.3.1 2.2.4-tf 3.7.0 3.15.1",
    ),
    "frozen_penalty": (
        lambda: dense(kernel_regularizer=regularizers.l2(0.5), trainable=False),
        "2.10.0 3.15.1",
    ),
    "decayed_schedule": (decayed_schedule, "2.10.0"),
    "no_reduction": (no_reduction, "2.10.0 3.15.1"),
    "warm_nadam": (lambda: dense(optimizers.Nadam(0.01)), "2.3.1 2.10.0 3.15.1"),
    "warm_adagrad": (lambda: dense(optimizers.Adagrad(0.05, epsilon=0.1)), "2.2.4 2.10.0"),
    "warm_average": (lambda: dense(optimizers.Adam(0.01, use_ema=True)), "3.15.1"),
    "caffe": (lambda: preprocessed("caffe"), "2.10.0 3.16.0"),
    "torch": (lambda: preprocessed("torch"), "2.10.0 3.16.0"),
    "tf": (lambda: preprocessed("tf"), "2.10.0 3.16.0"),
    "caffe_channels_first": (lambda: preprocessed("caffe", "channels_first"), "3.16.0"),
    "torch_channels_first": (lambda: preprocessed("torch", "channels_first"), "2.10.0 3.16.0"),
}


def make_data(name: str, model: Any) -> Any:
    shape = (SAMPLES, *model.input_shape[1:])
    x: Any = random.normal(size=shape)
    if "tokens" in model.inputs[0].name:
        x = random.randint(1, 6, shape) * (numpy.arange(5) <= random.randint(5, size=(SAMPLES, 1)))
    if "pixels" in model.inputs[0].name:
        x = random.randint(256, size=shape)
    y = random.normal(size=(SAMPLES, *model.output_shape[1:]))
    return x.astype("f4"), (y > 0 if name in ("multi_label", "tversky") else y).astype("f4")


def record(name: str, model: Any, folder: Path) -> Any:
    x, y = make_data(name, model)

    def fit() -> None:
        model.fit(x, y, batch_size=SAMPLES, epochs=STEPS, shuffle=False, verbose=0)

    if name.startswith("warm"):
        fit()
    file = folder / (name + (".keras" if IS_KERAS_3 else ".h5"))
    model.save(str(file))
    arrays = {"x": x, "y": y, "before": model.predict(x, verbose=0)}
    scores = model.evaluate(x, y, batch_size=SAMPLES, verbose=0)
    arrays["scores"] = numpy.array(scores, "f4").reshape(-1)
    fit()
    arrays["after"] = model.predict(x, verbose=0)
    with h5py.File(str(folder / (name + ".data")), "w") as data:
        data.update(arrays)
    return file, x


def check_way_back(file: Path, x: Any) -> None:
    with tempfile.TemporaryDirectory() as run:
        data = ["--data", str(file.with_suffix(".data")), "--inputs", "x"]
        kind = ["--output-kind", "values"] if file.stem == "random_crop" else []
        ours = run + "/outputs.npy"
        for command in (
            ["--model", str(file), "--targets", "y", "--epochs", str(STEPS), "--out", run, *kind],
            ["predict", "--model", run + "/best.h5", "--out", ours],
        ):
            subprocess.run([str(options.check), *command, *data], check=True, capture_output=True)
        back = keras.models.load_model(run + ("/best.keras" if IS_KERAS_3 else "/best.keras.h5"))
        numpy.testing.assert_allclose(back.predict(x, verbose=0), numpy.load(ours), atol=1e-5)


def main() -> None:
    entries = {}
    if options.archive.exists():
        with zipfile.ZipFile(options.archive) as old:
            entries = {n: old.read(n) for n in old.namelist() if not n.startswith(VERSION + "/")}
    with tempfile.TemporaryDirectory() as folder:
        recorded = [
            record(name, build(), Path(folder))
            for name, (build, versions) in MODELS.items()
            if VERSION in versions.split()
        ]
        entries.update({f"{VERSION}/{f.name}": f.read_bytes() for f in Path(folder).iterdir()})
        with zipfile.ZipFile(options.archive, "w", zipfile.ZIP_DEFLATED) as new:
            for name in sorted(entries):
                new.writestr(name, entries[name])
        for file, x in recorded if options.check else []:
            print(VERSION, file.name, flush=True)
            check_way_back(file, x)


if __name__ == "__main__":
    main()
