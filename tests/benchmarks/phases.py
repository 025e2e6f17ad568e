#!/usr/bin/env python3
"""Measures the DCGAN example beside the same recipe in PyTorch, and a sharded optimizer.

    .venv/bin/python tests/benchmarks/phases.py [speed|samples|sharding]...

It needs torch and h5py, and Debian's package dataset-fashion-mnist. `samples` trains both for the
example's two epochs, and has the Fashion-MNIST example classify 1,000 samples of each.
"""

import gzip
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from networks import TRAINER, Command, mpirun, nearest, output_of
from peers import ALLOCATOR
from scaling import in_turns, ratio
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
DCGAN = nearest("examples/dcgan/job.yaml")
BATCH, NOISE = 64, 100


def train(launcher: Command, job: Command, out: Path) -> Any:
    output_of([*launcher, TRAINER, *job, "--device", "cpu", "--out", out, "--overwrite"])
    return json.loads((out / "summary.json").read_text())


class Dcgan:
    """The example's networks and phases. Its data is in memory."""

    def __init__(self, layout: torch.memory_format) -> None:
        pixels = gzip.decompress((DATA / "train-images-idx3-ubyte.gz").read_bytes())[16:]
        images = np.frombuffer(pixels, np.uint8).reshape(-1, 1, 28, 28)
        self.images = torch.from_numpy(images / np.float32(127.5) - 1)
        self.generator = nn.Sequential(
            nn.Linear(NOISE, 6272, bias=False),
            nn.Unflatten(1, (128, 7, 7)),
            nn.BatchNorm2d(128),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(128, 64, 4, 2, 1, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(64, 1, 4, 2, 1),
            nn.Tanh(),
        ).to(memory_format=layout)
        self.critic = nn.Sequential(
            nn.Conv2d(1, 64, 4, 2, 1),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(64, 128, 4, 2, 1, bias=False),
            nn.BatchNorm2d(128),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Flatten(),
            nn.Linear(6272, 1),
        ).to(memory_format=layout)
        self.optimizers = {
            network: torch.optim.Adam(network.parameters(), 2e-4, (0.5, 0.999), 1e-7, fused=True)
            for network in (self.critic, self.generator)
        }

    def fake(self, count: int = BATCH) -> Any:
        return self.generator(torch.randn(count, NOISE))

    def loss(self, images: Any, truth: float) -> Any:
        logits = self.critic(images)
        return nn.functional.binary_cross_entropy_with_logits(
            logits, torch.full_like(logits, truth)
        )

    def update(self, network: nn.Sequential, loss: Any) -> None:
        self.optimizers[network].zero_grad()
        loss.backward(inputs=list(network.parameters()))
        self.optimizers[network].step()

    def step_seconds(self, steps: int) -> float:
        seconds = []
        for _ in range(steps):
            start = time.perf_counter()
            real = self.images[torch.randint(len(self.images), (BATCH,))]
            with torch.no_grad():
                fake = self.fake()
            self.update(self.critic, self.loss(real, 1) + self.loss(fake, 0))
            self.update(self.generator, self.loss(self.fake(), 1))
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)


def faster_peer() -> Dcgan:
    peers = [Dcgan(layout) for layout in (torch.contiguous_format, torch.channels_last)]
    return min(peers, key=lambda peer: peer.step_seconds(8))


def speed(folder: Path) -> None:
    def own() -> float:
        return float(train([], [DCGAN, "--max-steps", 30], folder)["median_step_seconds"])

    seconds = in_turns({"own": own, "peer": partial(faster_peer().step_seconds, 20)})
    print(
        f"A step takes {statistics.median(seconds['own']):.3f} s, and"
        f" {statistics.median(seconds['peer']):.3f} s in PyTorch:"
        f" {ratio(seconds['peer'], seconds['own'])} times as fast"
    )


def samples(folder: Path) -> None:
    train([], [nearest("examples/fashion-mnist/job.yaml")], folder / "classifier")
    steps = train([], [DCGAN], folder / "gan")["steps"]
    drawn = folder / "trainer.npy"
    model: Command = ["--model", folder / "gan/last.h5", "--network", "generator"]
    output_of([TRAINER, "predict", *model, "--samples", 1000, "--out", drawn])
    peer = faster_peer()
    peer.step_seconds(steps)
    peer.generator.eval()
    theirs = peer.fake(1000).detach().permute(0, 2, 3, 1).numpy()
    for name, images in (("trainer", np.load(drawn)), ("PyTorch", theirs)):
        np.save(folder / "x.npy", (images + 1) * 127.5)
        job: Command = ["--model", folder / "classifier/last.h5", "--data", folder / "x.npy"]
        output_of([TRAINER, "predict", *job, "--out", folder / "classes.npy"])
        counts = np.bincount(np.load(folder / "classes.npy").argmax(1), minlength=10)
        print(f"{name}'s samples by class:", *counts)


def sharding(folder: Path) -> None:
    """Eight dense layers of 3,536 units have 100 million parameters."""
    import h5py

    width, batch, steps = 3536, 128, 4
    layers = [{"Input": {"shape": [width]}}] + 8 * [
        {"Dense": {"units": width, "activation": "tanh"}}
    ]
    (folder / "model.yaml").write_text(json.dumps(layers))
    x, y = np.random.default_rng(0).normal(size=(2, batch * steps, width)).astype(np.float32)
    np.savez(folder / "data.npz", x=x, y=np.tanh(y))
    job: Command = ["--model", folder / "model.yaml", "--data", folder / "data.npz"]
    ranks = mpirun("-np", "4", "--oversubscribe", "--bind-to", "none")
    peaks = {}

    def seconds(mode: str) -> float:
        flags: Command = ["--loss", "mse", "--batch-size", batch, "--shard-optimizer", mode]
        summary = train(ranks, [*job, *flags], folder / mode)
        peaks[mode] = max(rank["peak_bytes"] for rank in summary["ranks"])
        return float(summary["median_step_seconds"])

    def weights(mode: str) -> Any:
        with h5py.File(folder / mode / "last.h5") as file:
            return np.concatenate([layer["kernel"][()] for layer in file["weights"].values()])

    sides: dict[str, Callable[[], float]] = {mode: partial(seconds, mode) for mode in ("off", "on")}
    times = in_turns(sides)
    error = np.linalg.norm(weights("on") - weights("off")) / np.linalg.norm(weights("off"))
    print(
        f"Sharded, a rank takes {peaks['on'] / 2**20:.0f} of {peaks['off'] / 2**20:.0f} MiB, a step"
        f" takes {ratio(times['on'], times['off'])} times as long, weights differ by {error:.0e}"
    )


if __name__ == "__main__":
    if not ALLOCATOR.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)
    parts = {part.__name__: part for part in (speed, samples, sharding)}
    for wanted in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[wanted](Path(temporary))
        sys.stdout.flush()
