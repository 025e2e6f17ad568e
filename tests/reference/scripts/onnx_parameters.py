"""Records what onnx_parameters_test.cpp compares with: onnx_parameters.py OUT.zip

Each module is exported by both of PyTorch's exporters, with and without folding. NAME.npz has its
data, and NAME.npy its outputs after three steps of SGD in PyTorch.
"""

import copy
import io
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import FrozenBatchNorm2d


class Patches(nn.Module):
    """Parameters and buffers that look alike in the file."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.rand(1, 2, 1, 1))
        self.gain = nn.Parameter(torch.rand(1, 2, 1, 1) + 0.5)
        self.conv = nn.Conv2d(2, 4, 3, padding=1, bias=False)
        self.frozen = FrozenBatchNorm2d(4)
        for buffer in self.frozen.buffers():
            buffer.uniform_(0.5, 1.5)
        taps = torch.tensor([0.25, 0.5, 0.25])
        self.register_buffer("smooth", torch.outer(taps, taps).repeat(4, 1, 1, 1))
        self.pos_embed = nn.Parameter(torch.randn(1, 4, 4))
        angles = torch.outer(torch.arange(9.0), torch.tensor([1.0, 0.1]))
        self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], 1))
        self.places = nn.Embedding(9, 4)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, 4))
        self.norm = nn.LayerNorm(4, elementwise_affine=False)
        self.gamma = nn.Parameter(torch.full((4,), 0.5))
        self.twice = nn.Linear(4, 4)
        self.temperature = nn.Parameter(torch.tensor(1.5))

    def forward(self, x: Tensor) -> Tensor:
        x = self.frozen(self.conv((x - self.mean) * self.gain))
        x = functional.conv2d(x, self.smooth, stride=2, padding=1, groups=4).flatten(2)
        x = x.transpose(1, 2) + self.pos_embed + self.table[:4] + self.places(torch.arange(4))
        x = torch.cat([self.cls_token.expand(x.shape[0], -1, -1), x], 1)
        x = self.norm(self.twice(x)) * self.gamma
        return self.twice(x) / self.temperature * 0.7


class Computed(nn.Module):
    """Parameters that reach the data through arithmetic, and a learnt first state."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(2, affine=False, momentum=0.0)
        self.start = nn.Parameter(torch.zeros(1, 1, 3))
        self.gru = nn.GRU(4, 3, batch_first=True, bias=False)
        self.log_scale = nn.Parameter(torch.randn(3) / 4)
        self.gate = nn.Parameter(torch.randn(2))
        self.p = nn.Parameter(torch.tensor([2.5]))

    def forward(self, x: Tensor) -> Tensor:
        x = self.gru(self.norm(x), self.start.expand(-1, x.shape[0], -1).contiguous())[0]
        x = x * self.log_scale.exp() * (1 + self.gate.sigmoid()).view(1, 2, 1)
        return (x * x + 0.5).pow(self.p).mean(1).pow(1 / self.p)


class Misnamed(nn.Module):
    """Its names mislead."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.mask = nn.Parameter(torch.randn(2, 4))
        self.register_buffer("gamma", torch.randn(4))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(x).tanh() * self.mask * self.gamma


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(4, 3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(x).tanh() @ self.encoder.weight


def exported(module: nn.Module, x: Tensor, dynamo: bool, folds: bool) -> bytes:
    options: dict[str, Any] = {"optimize": folds, "external_data": False, "verbose": False}
    if not dynamo:
        options = {"do_constant_folding": folds, "dynamic_axes": {"x": {0: "batch"}}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        torch.onnx.export(
            module.eval(), (x[:1],), path, input_names=["x"], dynamo=dynamo, **options
        )
        model = onnx.load(path)
    for node in model.graph.node:  # Stack traces would tell where it was recorded.
        kept = [entry for entry in node.metadata_props if entry.key == "namespace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    return bytes(model.SerializeToString())


def trained(module: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        functional.mse_loss(module.train()(x), y).backward()
        optimizer.step()
    return module.eval()(x).detach()


def main(path: str) -> None:
    shapes: dict[Any, Any] = {Patches: (2, 4, 4), Computed: (2, 4), Misnamed: (2, 4), Tied: (2, 4)}
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, contents: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)

        for make, shape in shapes.items():
            torch.manual_seed(0)
            module, name, x = make(), make.__name__.lower(), torch.randn(5, *shape)
            y = torch.randn_like(module.eval()(x))
            data, outputs = io.BytesIO(), io.BytesIO()
            np.savez(data, x=x, y=y)
            np.save(outputs, trained(copy.deepcopy(module), x, y).contiguous())
            add(f"{name}.npz", data.getvalue())
            add(f"{name}.npy", outputs.getvalue())
            for exporter in ("script", "dynamo"):
                for folded in ("", "_folded"):
                    contents = exported(module, x, exporter == "dynamo", bool(folded))
                    add(f"{name}_{exporter}{folded}.onnx", contents)


if __name__ == "__main__":
    main(sys.argv[1])
