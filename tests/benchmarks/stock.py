#!/usr/bin/env python3
"""Times whole Adam steps of stock models in trainer and in eager PyTorch, in turns.

    python3 -m venv .venv
    .venv/bin/pip install torch==2.10.0 onnx timm monai segmentation-models-pytorch
    .venv/bin/python tests/benchmarks/stock.py [MODEL]...

trainer reads each model from an ONNX file with batch norm unfolded, and must give PyTorch's first
loss. PyTorch has fused Adam, autocast for bf16, and the better of its two layouts.
"""

import argparse
import copy
import ctypes
import json
import math
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
from networks import CLASSES, TRAINER, Command, output_of
from torch.nn import functional

MASKS = "binary_crossentropy"
#: Gives the median of so many steps, in seconds.
Side = Callable[[int], float]


def timm_model(name: str) -> Any:
    import timm

    return timm.create_model(name, num_classes=10)


def smp_unet() -> Any:
    import segmentation_models_pytorch

    return segmentation_models_pytorch.Unet("resnet18", encoder_weights=None)


def segresnet() -> Any:
    import monai

    return monai.networks.nets.SegResNet(init_filters=16)


@dataclass
class Recipe:
    build: Callable[[], Any]
    batch_shape: tuple[int, ...] = (16, 3, 128, 128)
    loss: str = CLASSES
    #: Of a language model, which takes token ids and gives a class for each.
    vocabulary: int = 0


#: Any other name is one of timm's classifiers.
SEGMENTERS = {
    "unet": Recipe(smp_unet, (8, 3, 128, 128), MASKS),
    "segresnet": Recipe(segresnet, (2, 1, 32, 48, 32), MASKS),
}
USUAL_MODELS = ["resnet50", "convnext_atto", "efficientnet_b0", "regnety_008", *SEGMENTERS]


class StockModel:
    """A module and one batch. Its folder holds the same for trainer, with job.yaml."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe = recipe
        self.folder = folder
        self.job = folder / "job.yaml"
        self.batch = self.recipe.batch_shape[0]
        torch.manual_seed(0)
        self.module = self.recipe.build().eval()
        shape = recipe.batch_shape
        self.x = torch.randint(recipe.vocabulary, shape) if recipe.vocabulary else torch.rand(shape)
        with torch.no_grad():
            logits = self.module(self.x)
        if self.recipe.loss == CLASSES:
            self.y = torch.randint(logits.shape[-1], logits.shape[:-1])
        else:
            self.y = torch.randint(2, logits.shape).float()
        self.first_loss = float(self.loss_of(logits))
        if not self.job.exists():
            self.export()

    def loss_of(self, logits: Any) -> Any:
        if self.recipe.loss == CLASSES:
            return functional.cross_entropy(logits.flatten(0, -2), self.y.flatten())
        return functional.binary_cross_entropy_with_logits(logits, self.y)

    def export(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.module,
                (self.x[:1],),
                self.folder / "model.onnx",
                input_names=["x"],
                dynamo=self.recipe.vocabulary > 0,  # The older exporter fails on GPT-2.
                optimize=False,
                verbose=False,
                do_constant_folding=False,
            )
        numpy.savez(self.folder / "data.npz", x=self.x.numpy(), y=self.y.float().numpy())
        self.job.write_text(
            f"model: model.onnx\ndata: data.npz\nloss: {self.recipe.loss}\n"
            f"batch-size: {self.batch}\ndevice: cpu\n"
        )

    def check_first_loss(self) -> None:
        files: Command = ["--model", self.folder / "model.onnx", "--data", self.folder / "data.npz"]
        flags = ["--loss", self.recipe.loss, "--device", "cpu", "--json"]
        loss = json.loads(output_of([TRAINER, "evaluate", *files, *flags]))["loss"]
        if not math.isclose(loss, self.first_loss, rel_tol=1e-4):
            sys.exit(f"{self.job}: PyTorch gives the loss {self.first_loss}, and trainer {loss}.")

    def trainer_side(self, precision: str, steps: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "run"
            flags = ["--precision", precision, "--repeat", str(steps + 1), "--out", str(out)]
            output_of([TRAINER, self.job, *flags])
            return float(json.loads((out / "summary.json").read_text())["median_step_seconds"])

    def torch_side(self, precision: str, layout: Any) -> Side:
        module = copy.deepcopy(self.module).to(memory_format=layout).train()
        x = self.x.to(memory_format=layout)
        optimizer = torch.optim.Adam(module.parameters(), eps=1e-7, fused=True)

        def step_seconds() -> float:
            start = time.perf_counter()
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss = self.loss_of(module(x))
            loss.backward()
            optimizer.step()
            return time.perf_counter() - start

        step_seconds()
        return lambda steps: statistics.median(step_seconds() for _ in range(steps))

    def best_torch_side(self, precision: str) -> Side:
        if self.recipe.vocabulary:
            return self.torch_side(precision, torch.contiguous_format)
        last = torch.channels_last if self.x.dim() == 4 else torch.channels_last_3d
        sides = [self.torch_side(precision, layout) for layout in (torch.contiguous_format, last)]
        return min(sides, key=lambda side: min(side(1), side(1)))


def keep_freed_memory() -> None:
    """Otherwise glibc returns each step's tensors to the system, which slows PyTorch down."""
    trim_threshold, mmap_threshold = -1, -3
    for option in (trim_threshold, mmap_threshold):
        ctypes.CDLL(None).mallopt(option, 1 << 30)


def compare(
    model: StockModel, precision: str, arguments: argparse.Namespace
) -> dict[str, list[float]]:
    """Each side's samples a second, in each round."""
    sides: dict[str, Side] = {}
    if "trainer" in arguments.sides:
        sides["trainer"] = partial(model.trainer_side, precision)
    if "PyTorch" in arguments.sides:
        sides["PyTorch"] = model.best_torch_side(precision)
    rates: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(arguments.rounds):
        for name, side in sides.items():
            rates[name].append(model.batch / side(arguments.steps))
    return rates


def spread_of(values: list[float], digits: int) -> str:
    figures = (statistics.median(values), min(values), max(values))
    return "{} ({} to {})".format(*(f"{figure:.{digits}f}" for figure in figures))


def parse_arguments(manual: str, usual_models: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=manual.splitlines()[0])
    usual = ", ".join(usual_models)
    parser.add_argument("models", nargs="*", help=f"{usual} (default), or any of timm's")
    for flag, choices in ("--precisions", ["fp32", "bf16"]), ("--sides", ["trainer", "PyTorch"]):
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--rounds", type=int, default=3, help="0 only exports the models")
    parser.add_argument("--steps", type=int, default=3, help="for each side in each round")
    parser.add_argument("--keep", type=Path, help="a folder for the exports, which are reused")
    parser.add_argument("--json", type=Path, help="also write every rate to this file")
    return parser.parse_args()


def main(manual: str, usual_models: list[str], recipes: dict[str, Recipe]) -> None:
    arguments = parse_arguments(manual, usual_models)
    keep_freed_memory()
    results: dict[str, dict[str, Any]] = {precision: {} for precision in arguments.precisions}
    ratios: dict[str, list[float]] = {precision: [] for precision in arguments.precisions}
    for name in arguments.models or usual_models:
        recipe = recipes.get(name) or Recipe(partial(timm_model, name))
        with tempfile.TemporaryDirectory() as scratch:
            model = StockModel(recipe, (arguments.keep or Path(scratch)) / name)
            if arguments.rounds == 0:
                continue
            if "trainer" in arguments.sides:
                model.check_first_loss()
            for precision in arguments.precisions:
                rates = results[precision][name] = compare(model, precision, arguments)
                cells = [f"{side} {spread_of(rates[side], 1)} samples/s" for side in rates]
                if len(rates) == 2:
                    rounds = [ours / theirs for ours, theirs in zip(*rates.values(), strict=True)]
                    ratios[precision].append(statistics.median(rounds))
                    cells.append(f"ratio {spread_of(rounds, 2)}")
                print(f"{name}, {precision}: {', '.join(cells)}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    for precision, values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{precision}: geometric mean {mean:.2f}x, least {min(values):.2f}x")


if __name__ == "__main__":
    main(__doc__, USUAL_MODELS, SEGMENTERS)
