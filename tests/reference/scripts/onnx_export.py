#!/usr/bin/env python3
"""Holds what `trainer export` writes to ONNX's checker, and ONNX Runtime to `trainer predict`.

    pip install --requirement tests/requirements.txt
    python tests/reference/scripts/onnx_export.py build/trainer            # all checks
    python tests/reference/scripts/onnx_export.py build/trainer networks   # or some, by name

Models without weights first train for a few steps, so that no bias or statistic is trivial. Each
file then runs with two batch sizes, and with several sizes where its input leaves them free.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy
import onnxruntime
import yaml
from onnx.checker import check_model

REFERENCE = Path(__file__).resolve().parents[1]
CHECKS = "networks", "fixtures", "imported", "layers", "detector", "preprocessing"
CASES = yaml.safe_load((REFERENCE / "onnx_files/export.yaml").read_text())
RANDOM = numpy.random.default_rng(0)
Arrays = list[Any]


def error(ours: Arrays, theirs: Arrays) -> float:
    pairs = list(zip(ours, theirs, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return float("inf")
    return float(numpy.max([numpy.linalg.norm(a - b) / numpy.linalg.norm(b) for a, b in pairs]))


def samples(shapes: list[list[int]], count: int = 3) -> Arrays:
    return [RANDOM.normal(size=(count, *shape)).astype("f4") for shape in shapes]


def outputs_of(session: Any, x: Arrays) -> Arrays:
    pairs = zip(session.get_inputs(), x, strict=True)
    return list(session.run(None, {port.name: each.astype("f4") for port, each in pairs}))


def write_coco(path: Path, images: Any) -> None:
    """Each image gets a triangle."""
    _, height, width, _ = images.shape
    listed, objects = [], []
    for i, image in enumerate(images):
        path.with_name(f"{i}.ppm").write_bytes(
            b"P6 %d %d 255\n" % (width, height) + image.tobytes()
        )
        listed.append({"id": i, "file_name": f"{i}.ppm", "height": height, "width": width})
        shape = {"bbox": [5, 5, 30, 20], "segmentation": [[5, 5, 35, 5, 20, 25]]}
        objects.append({"id": i, "image_id": i, "category_id": 1 + i % 2} | shape)
    classes = [{"id": 1, "name": "one"}, {"id": 2, "name": "two"}]
    path.write_text(json.dumps({"images": listed, "annotations": objects, "categories": classes}))


class Checker:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder, self.failed = program, folder, False

    def run(self, *arguments: object) -> None:
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)

    def data(self, **groups: Arrays) -> list[object]:
        """Writes x and y, and returns the flags that name them."""
        flags: list[object] = ["--data", self.folder / "data.h5"]
        with h5py.File(self.folder / "data.h5", "w") as file:
            for stem, arrays in groups.items():
                names = [f"{stem}{position}" for position in range(len(arrays))]
                file.update(zip(names, arrays, strict=True))
                flags += ["--inputs" if stem == "x" else "--targets", ",".join(names)]
        return flags

    def predict(self, model: Path, x: Arrays, outputs: list[str]) -> Arrays:
        out = self.folder / "outputs.h5"
        self.run("predict", "--model", model, *self.data(x=x), "--out", out, "--overwrite")
        with h5py.File(out) as file:
            found = file["predictions"]
            return [found[name][()] for name in outputs] if len(outputs) > 1 else [found[()]]

    def exported(self, model: Path, *flags: object) -> Any:
        out = self.folder / "model.onnx"
        self.run("export", "--model", model, "--out", out, *flags)
        check_model(out, full_check=True)
        return onnxruntime.InferenceSession(out)

    def trained(self, model: Path, x: Arrays, *flags: object) -> Path:
        y = [RANDOM.random(each.shape) for each in outputs_of(self.exported(model), x)]
        job: list[object] = ["--loss", "mse", "--output-kind", "values", "--epochs", 3]
        job += ["--out", self.folder / "run", "--overwrite"]
        self.run("train", "--model", model, *self.data(x=x, y=y), *job, *flags)
        return self.folder / "run/last.h5"

    def report(self, name: str, value: float) -> None:
        self.failed |= not value <= 1e-4
        print(f"{name:50} {value:.1e} {'' if value <= 1e-4 else 'FAILED'}", flush=True)

    def compare(self, name: str, model: Path, x: Arrays, *flags: object) -> None:
        session = self.exported(model, *flags)
        expected = self.predict(model, x, [port.name for port in session.get_outputs()])
        errors = [
            error(outputs_of(session, [a[:count] for a in x]), [b[:count] for b in expected])
            for count in (1, len(x[0]))
        ]
        self.report(name, float(numpy.max(errors)))

    def check_networks(self) -> None:
        for model in sorted(REFERENCE.parents[1].glob("examples/*/*.json")):
            x = samples([port.shape[1:] for port in self.exported(model).get_inputs()])
            # Larger steps would saturate a softmax, which then hides any error.
            self.compare(model.name, self.trained(model, x, "--learning-rate", 1e-5), x)

    def check_fixtures(self) -> None:
        for version, extension in (2, ".h5"), (3, ".keras"):
            folder = self.folder / str(version)
            zipfile.ZipFile(REFERENCE / f"keras_files/keras{version}.zip").extractall(folder)
            for data in sorted(folder.glob("*.data")):
                if data.stem == "custom" or data.stem.startswith("warm"):
                    continue
                with h5py.File(data) as file:
                    x = [file[name][()] for name in file if name.startswith("x")]
                self.compare(f"Keras {version}'s {data.stem}", data.with_suffix(extension), x)

    def check_imported(self) -> None:
        for data in sorted(REFERENCE.glob("onnx_files/*.h5")):
            with h5py.File(data) as file:
                self.compare(f"imported {data.stem}", data.with_suffix(".onnx"), [file["x"][()]])

    def check_layers(self) -> None:
        for name, case in CASES.items():
            if name == "detector":
                continue
            model = self.folder / "model.yaml"
            model.write_text(json.dumps(case["layers"]))
            inputs = [samples([shape]) for shape in case["shapes"]]
            for x in inputs:
                x[0][1:, 1::3] = 0  # Steps for a Masking layer to skip.
            weights = self.trained(model, inputs[0])
            for x in inputs:
                self.compare(f"{name} {x[0].shape[1:]}", weights, x)

    def check_detector(self) -> None:
        """`predict` gives COCO results, of which the boxes, scores and classes are compared."""
        model, coco = self.folder / "model.yaml", self.folder / "instances.json"
        model.write_text(json.dumps(CASES["detector"]["layers"]))
        images = RANDOM.integers(256, size=(3, *CASES["detector"]["shapes"][0]), dtype="u1")
        write_coco(coco, images)
        run, results = self.folder / "detector", self.folder / "results.json"
        job = ["--data", coco, "--rescale", "1/64", "--epochs", 3, "--out", run]
        self.run("train", "--model", model, *job)
        self.run("predict", "--model", run / "last.h5", "--data", coco, "--out", results)
        found = json.loads(results.read_text())
        expected = numpy.array([[*it["bbox"], it["score"], it["category_id"]] for it in found])
        rows = outputs_of(self.exported(run / "last.h5", "--with-preprocessing"), [images])[0]
        rows = rows[rows[..., 5] > 0]
        rows[:, 2:4] -= rows[:, :2]
        self.report(f"detector, {len(rows)} objects", error(list(rows.T), list(expected.T)))

    def check_preprocessing(self) -> None:
        x = [100 * samples([[3, 8, 12]])[0] + numpy.reshape([0, 50, 300], (3, 1, 1))]
        weights = self.trained(REFERENCE / "onnx_files/unet.onnx", x, "--standardize")
        self.compare("--standardize, channels first", weights, x, "--with-preprocessing")

        model = self.folder / "model.yaml"
        model.write_text("[{Input: {shape: [6, 3]}}, {GRU: {units: 4}}, {Dense: {units: 2}}]")
        x = [100 * samples([[6, 3]], 8)[0] + [0, 50, 300]]
        for flags in ["--rescale", "1/255"], ["--rescale", "1/2", "--standardize"]:
            weights = self.trained(model, x, *flags)
            self.compare(" ".join(flags), weights, x, "--with-preprocessing")


def main(program: str, *checks: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(program, Path(folder))
        for check in checks or CHECKS:
            getattr(checker, f"check_{check}")()
    return int(checker.failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
