"""ONNX import against ONNX Runtime and PyTorch.

    onnx_import.py record FOLDER          writes the fixtures of onnx_import_test.cpp
    onnx_import.py check TRAINER [NAME]   the same comparisons, at full size

`record` also takes up the files that onnx_keras.py has left in the folder. Beside each model lies
NAME.h5, with `x`, ONNX Runtime's `outputs`, and for a model from PyTorch the targets `y` and its
outputs once `trained`.
"""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnx
import onnx_models as models
import onnxruntime
import torch
import torchvision
from torch import Tensor, nn

STEPS = 3


def export(
    model: nn.Module,
    x: Tensor,
    path: Path,
    exporter: str,
    folds: bool = False,
    opset: int | None = None,
    free: tuple[Any, ...] = (),
) -> None:
    """With a batch of 1, unless axis 0 is among the `free` ones."""
    sample = (x[:2] if 0 in free else x[:1],)
    options: dict[str, Any]
    if exporter == "dynamo":
        options = {"optimize": folds, "external_data": folds, "verbose": False}
        if free:
            options["dynamic_shapes"] = (dict.fromkeys(free, torch.export.Dim.DYNAMIC),)
    else:
        options = {"do_constant_folding": folds}
        options["dynamic_axes"] = {"x": {axis: f"size{axis}" for axis in free}}
    options.update(dynamo=exporter == "dynamo", opset_version=opset, input_names=["x"])
    torch.onnx.export(model.eval(), sample, path, **options)


def strip(path: Path) -> None:
    """Stack traces would make a fixture large, and tell where it was recorded."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        kept = [entry for entry in node.metadata_props if entry.key == "namespace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    for field in ("value_info", "metadata_props"):
        model.graph.ClearField(field)
    path.write_bytes(model.SerializeToString())


def run_in_onnx_runtime(path: Path, x: Any) -> Any:
    session = onnxruntime.InferenceSession(path)
    return np.concatenate([session.run(None, {"x": row[None]})[0] for row in x])


def train(model: nn.Module, x: Tensor, y: Tensor, rate: float) -> Any:
    """Plain SGD on the whole of x. Returns the outputs afterwards."""
    optimizer = torch.optim.SGD(model.parameters(), rate)
    loss = nn.MSELoss() if y.is_floating_point() else nn.CrossEntropyLoss()
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss(model.train()(x), y).backward()
        optimizer.step()
    return model.eval()(x).detach().numpy()


def prepare(
    make: Callable[[], nn.Module], shape: tuple[Any, ...], words: int = 0, has_classes: bool = True
) -> tuple[nn.Module, Tensor, Tensor]:
    """A model whose batch norms have seen data, with inputs and targets."""
    torch.manual_seed(0)
    model = make()
    x = torch.randint(words, shape) if words else torch.randn(shape)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0  # The draws would differ.
            if type(module).__name__.endswith(("Norm", "Norm2d")):
                module.weight.uniform_(0.5, 1.5)
                module.bias.uniform_(-0.3, 0.3)
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
        output = model.train()(x)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1
    y = torch.randint(3, output[:, 0].shape) if has_classes else torch.randn_like(output)
    return model, x, y


def save(path: Path, **arrays: object) -> None:
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        for name, values in arrays.items():
            file[name] = np.asarray(values, "float32")


def record(folder: Path) -> None:
    residual = prepare(models.Residual, (5, 3, 16, 16))
    unet = prepare(models.UNet, (5, 3, 8, 12))
    reader = prepare(models.Reader, (5, 7), words=20)
    sequences = prepare(models.Sequences, (5, 2, 6))
    oddities = prepare(models.Oddities, (5, 3, 8, 8), has_classes=False)
    cases: dict[str, Any] = {
        "residual": (residual, {"exporter": "torchscript", "opset": 11}),
        "residual_folded": (residual, {"exporter": "dynamo", "folds": True, "opset": 21}),
        "unet": (unet, {"exporter": "dynamo", "free": (0, 2, 3)}),
        "lstm": (reader, {"exporter": "torchscript", "folds": True, "free": (0, 1)}),
        "lstm_dynamo": (reader, {"exporter": "dynamo", "folds": True}),
        "sequences": (sequences, {"exporter": "torchscript", "opset": 14, "free": (0,)}),
        "oddities": (oddities, {"exporter": "torchscript", "folds": True, "opset": 17}),
    }
    for name, ((model, x, y), options) in cases.items():
        path = folder / f"{name}.onnx"
        export(model, x, path, **options)
        strip(path)
        outputs = run_in_onnx_runtime(path, x.numpy())
        save(path, x=x, y=y, outputs=outputs, trained=train(copy.deepcopy(model), x, y, 0.1))
    onnx.save(models.opset_7(), folder / "opset_7.onnx")
    onnx.save(models.unsupported(), folder / "unsupported.onnx")
    for path in [folder / "opset_7.onnx", *folder.glob("keras_*.onnx")]:
        sizes = onnx.load(path).graph.input[0].type.tensor_type.shape.dim[1:]
        x = models.normal(5, *(size.dim_value for size in sizes))
        save(path, x=x, y=np.arange(5) % 3, outputs=run_in_onnx_runtime(path, x))


def distance(a: Any, b: Any) -> float:
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def check_file(trainer: str, path: Path, x: Tensor, y: Tensor, rate: float) -> tuple[Any, ...]:
    """Returns the distance from ONNX Runtime, the outputs once trained, and the losses."""

    def run(*arguments: object) -> None:
        data = ["--data", str(path.with_suffix(".h5"))]
        command = [trainer, *map(str, arguments), *data, "--overwrite"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)

    def predict(model: Path) -> Any:
        run("predict", "--model", model, "--out", path.with_suffix(".npy"))
        return np.load(path.with_suffix(".npy"))

    save(path, x=x, y=y)
    error = distance(predict(path), run_in_onnx_runtime(path, x.numpy()))
    out = path.parent / "run"
    job = ["--loss", "sparse_categorical_crossentropy", "--optimizer", "sgd", "--epochs", STEPS]
    run("--model", path, *job, "--learning-rate", rate, "--batch-size", len(x), "--out", out)
    losses = np.genfromtxt(out / "history.csv", delimiter=",", names=True)["loss"]
    return error, predict(out / "last.h5"), losses


def check(trainer: str, names: list[str]) -> bool:
    cases = {
        "resnet18": (torchvision.models.resnet18, (4, 3, 224, 224), 0, 1e-4),
        "mobilenet_v2": (torchvision.models.mobilenet_v2, (4, 3, 224, 224), 0, 1e-6),
        "unet": (lambda: models.UNet(16), (4, 3, 128, 128), 0, 1e-2),
        "lstm": (lambda: models.Reader(5000, 128), (16, 80), 5000, 1e-1),
    }
    passes = True
    for name in names or cases:
        make, shape, words, rate = cases[name]
        model, x, y = prepare(make, shape, words)
        expected = train(copy.deepcopy(model), x, y, rate)
        moved = distance(model.eval()(x).detach().numpy(), expected)
        exact = train(copy.deepcopy(model).double(), x if words else x.double(), y, rate)
        print(
            f"{name}: {STEPS} steps at {rate} move PyTorch's outputs by {moved:.1e}; "
            f"its own fp64 ends {distance(expected, exact):.1e} away"
        )
        for exporter in ("torchscript", "dynamo"):
            for folds in (True, False):
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder) / "model.onnx"
                    export(model, x, path, exporter, folds)
                    error, trained, losses = check_file(trainer, path, x, y, rate)
                drift = 0 if folds else distance(trained, expected)
                print(
                    f"  {exporter}, {'folded' if folds else 'unfolded'}: {error:.1e} from ONNX "
                    f"Runtime; loss {losses[0]:.4f} to {losses[-1]:.4f}"
                    + ("" if folds else f"; then {drift:.1e} from PyTorch"),
                    flush=True,
                )
                passes &= error < 1e-4 and drift < 1e-4 and losses[-1] < losses[0]
    return passes


if __name__ == "__main__":
    if sys.argv[1] == "record":
        record(Path(sys.argv[2]))
    else:
        sys.exit(0 if check(sys.argv[2], sys.argv[3:]) else 1)
