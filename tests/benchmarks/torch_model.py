"""The reference networks in PyTorch's own modules, from Keras's JSON and with given weights.

The last softmax or sigmoid is left to the loss, as PyTorch's users do it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


class Lstm(nn.Module):
    def __init__(self, config: Any, weights: Any) -> None:
        super().__init__()
        self.cell = nn.LSTM(len(weights["kernel"]), config["units"], batch_first=True)
        self.cell.weight_ih_l0.data.copy_(weights["kernel"].T)
        self.cell.weight_hh_l0.data.copy_(weights["recurrent_kernel"].T)
        self.cell.bias_ih_l0.data.copy_(weights["bias"])
        self.cell.bias_hh_l0.data.zero_()
        self.returns_sequences = config["return_sequences"]

    def forward(self, x: Any) -> Any:
        y = self.cell(x)[0]
        return y if self.returns_sequences else y[:, -1]


def convolution(kind: str, config: Any, weights: Any) -> nn.Module:
    kernel = weights["kernel"]
    size = config["kernel_size"]
    if kind == "DepthwiseConv2D":
        kernel = kernel.transpose(-1, -2)
    kernel = kernel.permute(-1, -2, *range(len(size)))
    padding = [side // 2 if config["padding"] == "same" else 0 for side in size]
    # With a stride of two on an even size, Keras pads only at the end.
    pads_end = config["padding"] == "same" and config["strides"][0] == 2
    shared = (size, config["strides"], 0 if pads_end else padding)
    module: Any
    if kind == "Conv2DTranspose":
        module = nn.ConvTranspose2d(len(kernel), kernel.shape[1], *shared)
    else:
        groups = len(kernel) if kind == "DepthwiseConv2D" else 1
        layer = nn.Conv2d if len(size) == 2 else nn.Conv3d
        module = layer(kernel.shape[1] * groups, len(kernel), *shared, groups=groups)
    module.weight.data.copy_(kernel)
    module.bias = nn.Parameter(weights["bias"]) if "bias" in weights else None
    layout = torch.channels_last if len(size) == 2 else torch.channels_last_3d
    module.weight.data = module.weight.data.contiguous(memory_format=layout)
    assert isinstance(module, nn.Module)
    return nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), module) if pads_end else module


def dense(weights: Any) -> nn.Module:
    module = nn.Linear(*weights["kernel"].shape)
    module.weight.data.copy_(weights["kernel"].T)
    module.bias.data.copy_(weights["bias"])
    return module


def batch_norm(config: Any, weights: Any, rank: int) -> nn.Module:
    layer = {2: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}[rank]
    module: nn.Module = layer(len(weights["gamma"]), config["epsilon"], 1 - config["momentum"])
    return module


def pool(config: Any) -> nn.Module:
    layer = nn.MaxPool2d if len(config["pool_size"]) == 2 else nn.MaxPool3d
    return layer(config["pool_size"], config["strides"], ceil_mode=config["padding"] == "same")


def module_for(layer: Any, weights: Any) -> nn.Module:
    kind, config = layer["class_name"], layer["config"]
    if "Conv" in kind:
        return convolution(kind, config, weights)
    if kind.startswith("MaxPooling"):
        return pool(config)
    makers: dict[str, Callable[[], nn.Module]] = {
        "Activation": nn.Identity,
        "Add": lambda: Apply(torch.add),
        "BatchNormalization": lambda: batch_norm(
            config, weights, len(layer["build_config"]["input_shape"])
        ),
        "Concatenate": lambda: Apply(lambda *parts: torch.cat(parts, 1)),
        "Dense": lambda: dense(weights),
        "Dropout": lambda: nn.Dropout(config["rate"]),
        "Flatten": lambda: Apply(lambda x: x.movedim(1, -1).flatten(1)),
        "GlobalAveragePooling2D": lambda: Apply(lambda x: x.mean((2, 3))),
        "LSTM": lambda: Lstm(config, weights),
        "Multiply": lambda: Apply(torch.mul),
        "ReLU": lambda: nn.ReLU6(inplace=True),
        "Rescaling": lambda: Apply(lambda x: x * config["scale"]),
        "ZeroPadding2D": lambda: Apply(
            lambda x: functional.pad(x, [*config["padding"][1], *config["padding"][0]])
        ),
    }
    return makers[kind]()


def sources_in(value: Any) -> list[tuple[str, int]]:
    """The layers, and which of their calls, whose results a call's arguments name."""
    if isinstance(value, dict):
        if "keras_history" in value:
            return [(value["keras_history"][0], value["keras_history"][1])]
        value = list(value.values())
    return [one for item in value for one in sources_in(item)] if isinstance(value, list) else []


class Network(nn.Module):
    def __init__(self, model: Any, weights: dict[str, Any], prefix: str = "") -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        #: For each call: its module, the calls that it reads, and those that nothing reads later.
        self.calls: list[tuple[int, list[int], list[int]]] = []
        places: dict[tuple[str, int], int] = {}
        for layer in model["config"]["layers"]:
            name = layer["config"]["name"]
            if layer["class_name"] == "InputLayer":
                places[name, 0] = len(places)
                continue
            self.layers.append(self.build(layer, weights, f"{prefix}{name}/"))
            # A nested model's first call is the one that built it.
            first = int(layer["class_name"] == "Functional")
            for call, node in enumerate(layer.get("inbound_nodes", [None])):
                sources = [places[one] for one in sources_in(node)] or [len(places) - 1]
                self.calls.append((len(self.layers) - 1, sources, []))
                places[name, first + call] = len(places)
        last_readers = {source: call for call in self.calls for source in call[1]}
        for source, reader in last_readers.items():
            reader[2].append(source)

    @staticmethod
    def build(layer: Any, weights: dict[str, Any], prefix: str) -> nn.Module:
        if "layers" in layer["config"]:
            return Network(layer, weights, prefix)
        own = {
            name.removeprefix(prefix): torch.from_numpy(values)
            for name, values in weights.items()
            if name.startswith(prefix)
        }
        module = module_for(layer, own)
        if layer["config"].get("activation") != "relu":
            return module
        return nn.Sequential(module, nn.ReLU(inplace=True))

    def forward(self, *inputs: Any) -> Any:
        results: list[Any] = list(inputs)
        for module, sources, finished in self.calls:
            results.append(self.layers[module](*[results[source] for source in sources]))
            for source in finished:
                results[source] = None
        return results[-1]
