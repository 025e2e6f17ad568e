#!/usr/bin/env python3
"""Checks with real Keras, 2.15 or 3, what the tests cannot check without it.

    python tests/reference/scripts/round_trip.py build/trainer fixtures  # Keras loads what we write
    python tests/reference/scripts/round_trip.py build/trainer formulas  # Expression as operations
    python tests/reference/scripts/round_trip.py build/trainer applications  # each family
    python tests/reference/scripts/round_trip.py build/trainer ResNet50 MobileNetV2 unet.json ...

For an application or a JSON file it compares the outputs, their change in six steps of SGD with
momentum on three ranks, and what Keras predicts with the file that the run gives back. Where the
changes differ, it holds both sides' first update against float64.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy
import tensorflow

VERSION = keras.__version__[0]
ENDING = ".keras" if VERSION == "3" else ".h5"
GIVEN_BACK = "best.keras" if VERSION == "3" else "best.keras.h5"
RATE, CHANGE_LIMIT = 1e-3, 5e-3
flatten = tensorflow.nest.flatten

APPLICATIONS = """
convnext.ConvNeXtTiny densenet.DenseNet121 efficientnet.EfficientNetB0 vgg16.VGG16 vgg19.VGG19
efficientnet_v2.EfficientNetV2B0 inception_resnet_v2.InceptionResNetV2 inception_v3.InceptionV3
mobilenet.MobileNet mobilenet_v2.MobileNetV2 mobilenet_v3.MobileNetV3Small nasnet.NASNetMobile
resnet.ResNet50 resnet_v2.ResNet50V2 xception.Xception
"""
FORMULAS = """
x / 255 + sqrt(2) * [1, 2, 3] * (1 / 3); [1, 2, 3] - x; 2 ** x; x // 0.7 + x % 0.7; -x
abs(x) + ceil(x) + floor(x) + round(x) + trunc(2 * x) + sign(x) + sin(x) + cos(x) + tanh(x)
log(exp(x) + 1) + log1p(square(x)) + reciprocal(abs(x) + 1) + rsqrt(abs(x) + 1) + softplus(x)
relu(x) + sigmoid(x) + stop_gradient(x) + ones_like(x) + zeros_like(x) + divide_no_nan(x, relu(x))
(x > 0) + (x <= 1) * (x != 0) + logical_or(x < -1, x >= 1) + logical_and(x > 0, logical_not(x > 1))
where(x > 0, x, 0.5) + where(x < 0, 1, x) + clip(x, -0.5, 0.5) + maximum(x, 0) + minimum(0, x)
sum(x, axis=1) + mean(x, axis=1) + max(x, axis=1) + min(x, axis=1) + var(x, axis=1) + std(x, axis=1)
logsumexp(x, axis=[1, 2], keepdims=True) + norm(x, axis=-1, keepdims=True) + argmax(x, -1, True)
softmax(x) + log_softmax(x, axis=1) + l2_normalize(x, axis=-1) + normalize(x) + flip(x, 1)
batch_flatten(transpose(x, [0, 2, 1])) + reshape(x, [-1, 12]); squeeze(expand_dims(x, 1), 1)
x @ transpose(x, [0, 2, 1]); matmul(x, x, transpose_b=True); cumsum(x, 1)
repeat(x, 2, 1) + isnan(x)[:, :1]
concatenate([x[:, -1], x[:, 0, ::-1]]); stack([x, x[..., None][..., 0] * 2], axis=2)
"""


def error(ours: list[Any], theirs: list[Any]) -> float:
    pairs = zip(ours, theirs, strict=True)
    return max(float(numpy.linalg.norm(a - b) / numpy.linalg.norm(b)) for a, b in pairs)


def outputs_of(model: Any, x: list[Any]) -> list[Any]:
    given = tensorflow.nest.pack_sequence_as(model.input, x) if len(x) > 1 else x[0]
    return [numpy.array(y) for y in flatten(model(given, training=False))]


def weights_of(model: Any) -> Any:
    return numpy.concatenate([numpy.ravel(each) for each in model.trainable_weights])


def exact_gradient(model: Any, x: list[Any], y: Any) -> Any:
    """Of the mean squared error, in float64."""
    wide = keras.models.model_from_json(model.to_json().replace("float32", "float64"))
    wide.set_weights(model.get_weights())
    given = [each.astype("f8") for each in x]
    with tensorflow.GradientTape() as tape:
        outputs = wide(given if len(x) > 1 else given[0], training=True)
        loss = tensorflow.reduce_mean((outputs - y.astype("f8")) ** 2)
    gradients = tape.gradient(loss, wide.trainable_weights)
    return numpy.concatenate([numpy.ravel(each) for each in gradients])


class Checker:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder, self.failed = program, folder, False

    def run(self, *arguments: object, ranks: int = 1) -> None:
        launcher = ["mpirun", "--oversubscribe", "-np", str(ranks)] if ranks > 1 else []
        command = [*launcher, self.program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)

    def predict(self, model: Path, x: list[Any]) -> list[Any]:
        data, out = self.folder / "inputs.h5", self.folder / "outputs.h5"
        names = write_arrays(data, x=x)
        self.run("predict", "--model", model, "--data", data, *names, "--out", out, "--overwrite")
        with h5py.File(out) as file:
            written = file["predictions"]
            arrays = written.values() if isinstance(written, h5py.Group) else [written]
            return [array[()] for array in arrays]

    def report(self, name: str, value: float, limit: float = 1e-4) -> None:
        self.failed |= not value <= limit
        print(f"{name:50} {value:.1e} {'' if value <= limit else 'FAILED'}", flush=True)

    def check_export(
        self, name: str, source: Path, x: list[Any], ending: str, limit: float = 1e-4
    ) -> None:
        written = self.folder / f"exported{ending}"
        self.run("export", "--model", source, "--out", written, "--keras", VERSION)
        # Keras 2 does not find this layer of its own in an .h5 file.
        objects = {"SpectralNormalization": keras.layers.SpectralNormalization}
        theirs = outputs_of(keras.models.load_model(written, objects, compile=False), x)
        ours = self.predict(written if source.suffix == ".yaml" else source, x)
        self.report(f"{name} as {ending}", error(ours, theirs), limit)

    def check_fixtures(self) -> None:
        for version in range(2, int(VERSION) + 1):
            folder = self.folder / str(version)
            archive = Path(__file__).parents[1] / f"keras_files/keras{version}.zip"
            zipfile.ZipFile(archive).extractall(folder)
            for data in sorted(folder.glob("*.data")):
                if data.stem == "custom" or data.stem.startswith("warm"):
                    continue
                if data.stem.startswith("mask") and keras.__version__ == "3.16.0":
                    print(f"{data.stem} is left out: this Keras loses masks in recurrent layers.")
                    continue
                if data.stem.startswith("mask") and version != int(VERSION):
                    continue  # The versions pass masks on differently, so the export is refused.
                with h5py.File(data) as file:
                    x = [file[name][()] for name in file if name.startswith("x")]
                source = data.with_suffix(".h5" if version == 2 else ".keras")
                also_legacy = version == 3 and data.stem not in ("arithmetic", "attention")
                for ending in (".keras", ".h5") if also_legacy else (ENDING,):
                    self.check_export(f"Keras {version}'s {data.stem}", source, x, ending)

    def check_formulas(self) -> None:
        """The same formula also runs as it is, so both directions of the translation count."""
        x = [numpy.random.default_rng(0).normal(size=(5, 4, 3)).astype("f4")]
        source, exported = self.folder / "formula.yaml", self.folder / f"exported{ENDING}"
        for formula in FORMULAS.strip().replace("\n", "; ").split("; "):
            layers = [{"Input": {"shape": [4, 3]}}, {"Expression": {"formula": formula}}]
            source.write_text(json.dumps([*layers, {"Dense": {"units": 2}}]))
            self.check_export(formula[:40], source, x, ENDING)
            out, data = self.folder / "direct.npy", self.folder / "inputs.h5"
            job = ["--model", source, "--weights", exported, "--data", data, "--inputs", "x0"]
            self.run("predict", *job, "--out", out, "--overwrite")
            self.report("  as a formula", error([numpy.load(out)], self.predict(exported, x)))

    def check_applications(self) -> None:
        """One of each family, behind its own preprocess_input."""
        random = numpy.random.default_rng(0)
        x = [random.integers(256, size=(3, 140, 140, 3)).astype("f4")]
        for family, name in (entry.split(".") for entry in APPLICATIONS.split()):
            if family == "convnext" and VERSION == "2":
                continue  # Keras 2 cannot load its own ConvNeXt without custom objects.
            module, pixels = getattr(keras.applications, family), keras.Input((140, 140, 3))
            build = getattr(keras.applications, name)
            base = build(weights=None, include_top=False, input_shape=(140, 140, 3))
            model = keras.Model(pixels, base(module.preprocess_input(pixels)))
            for layer in base.layers:  # With their first statistics, the outputs would vanish.
                layer.momentum = 0.0
            model(x[0], training=True)
            source = self.folder / f"model{ENDING}"
            model.save(source)
            self.report(name, error(self.predict(source, x), outputs_of(model, x)), 1e-3)
            self.check_export(name, source, x, ENDING, 1e-3)

    def check_network(self, name: str) -> None:
        model = build(name)
        random = numpy.random.default_rng(0)
        x = [random.normal(size=(12, *each.shape[1:])).astype("f4") for each in model.inputs]
        before = outputs_of(model, x)
        y = [random.random(before[0].shape).astype("f4")]
        model.compile(keras.optimizers.SGD(RATE, momentum=0.9), "mse")
        source, data, run = (
            self.folder / f"model{ENDING}",
            self.folder / "data.h5",
            self.folder / "run",
        )
        model.save(source)
        self.report(f"{name}: outputs", error(self.predict(source, x), before))

        job = ["--model", source, "--data", data, *write_arrays(data, x=x, y=y), "--no-shuffle"]
        job += ["--batch-size", 6, "--epochs", 3, "--out", run, "--overwrite"]

        def fitted(order: Any, epochs: int) -> Any:
            copy, given = keras.models.load_model(source), [each[order] for each in x]
            copy.fit(given if len(x) > 1 else given[0], y[0][order], 6, epochs, 0, shuffle=False)
            return copy

        # Rounding grows from step to step. Keras shows how far, with each batch reversed.
        self.run(*job, ranks=3)
        change = self.predict(run / "last.h5", x)[0] - before[0]
        plain, mirrored = (
            outputs_of(fitted(order, 3), x)[0] - before[0]
            for order in (numpy.arange(12), numpy.r_[5:-1:-1, 11:5:-1])
        )
        print(f"{name}: change, Keras against itself: {error([mirrored], [plain]):.1e}")
        self.report(f"{name}: change", error([change], [plain]), CHANGE_LIMIT)
        back = outputs_of(keras.models.load_model(run / GIVEN_BACK), x)
        self.report(f"{name}: given back", error(self.predict(run / "best.h5", x), back))
        if error([change], [plain]) <= CHANGE_LIMIT:
            return

        self.run(*job, "--max-steps", 1, ranks=3)
        exact = -RATE * exact_gradient(model, [each[:6] for each in x], y[0][:6])
        ours, theirs = (
            error([weights_of(trained) - weights_of(model)], [exact])
            for trained in (keras.models.load_model(run / GIVEN_BACK), fitted(numpy.arange(6), 1))
        )
        print(f"{name}: first update against float64: {ours:.1e}, and Keras's {theirs:.1e}")


def write_arrays(path: Path, **groups: list[Any]) -> list[str]:
    """Returns the flags that name them."""
    flags = []
    with h5py.File(path, "w") as file:
        for stem, arrays in groups.items():
            names = [f"{stem}{position}" for position in range(len(arrays))]
            file.update(zip(names, arrays, strict=True))
            flags += ["--inputs" if stem == "x" else "--targets", ",".join(names)]
    return flags


def build(name: str) -> Any:
    """Without dropout, whose draws cannot be the same."""
    keras.utils.set_random_seed(0)
    if not name.endswith(".json"):
        arguments = {"input_shape": (64, 64, 3), "classes": 10, "classifier_activation": None}
        return getattr(keras.applications, name)(weights=None, **arguments)

    def without_dropout(config: dict[str, Any]) -> dict[str, Any]:
        return config | {key: 0.0 for key in ("rate", "dropout") if key in config}

    config = json.loads(Path(name).read_text(), object_hook=without_dropout)
    return keras.models.model_from_json(json.dumps(config))


def main(program: str, *checks: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(program, Path(folder))
        for check in checks:
            if check == "fixtures":
                checker.check_fixtures()
            elif check == "applications":
                checker.check_applications()
            elif check == "formulas":
                checker.check_formulas()
            else:
                checker.check_network(check)
        return int(checker.failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
