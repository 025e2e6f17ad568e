"""Small models for onnx_import.py: PyTorch's modules, and graphs as older tools wrote them."""

from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """What ResNet and MobileNet are made of."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 5, 2, 2, bias=False)
        self.bn1 = nn.BatchNorm2d(4)
        self.layer1 = nn.Sequential(
            nn.Conv2d(4, 8, 3, padding=1, groups=4, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU6(),
            nn.Conv2d(8, 4, 1, groups=2),
        )
        self.gate = nn.Conv2d(4, 4, 1)
        self.fc = nn.Linear(16, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        x = x + self.layer1(x)
        x = x * functional.hardsigmoid(self.gate(x.mean((2, 3), keepdim=True)))
        x = functional.adaptive_avg_pool2d(x, 2)
        return self.fc(x.view(x.size(0), -1))


def double_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """It goes up once by interpolation, and once by a transposed convolution."""

    def __init__(self, width: int = 2) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            double_convolution(a, b)
            for a, b in ((3, width), (width, 2 * width), (2 * width, 2 * width))
        )
        self.middle = double_convolution(4 * width, 2 * width)
        self.up = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.last = double_convolution(2 * width, width)
        self.head = nn.Conv2d(width, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down[0](x)
        coarse = self.down[1](functional.max_pool2d(fine, 2))
        y = functional.interpolate(
            self.down[2](functional.max_pool2d(coarse, 2)), scale_factor=2, mode="bilinear"
        )
        y = self.up(self.middle(torch.cat([coarse, y], 1)))
        return self.head(self.last(torch.cat([fine, y], 1)))


class Reader(nn.Module):
    """Two layers of LSTM in both directions, on word numbers."""

    def __init__(self, words: int = 20, units: int = 3) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, units + 1)
        self.lstm = nn.LSTM(units + 1, units, 2, batch_first=True, bidirectional=True)
        self.fc = nn.Linear(2 * units, 3)

    def forward(self, x: Tensor) -> Tensor:
        steps, (last, _) = self.lstm(self.embedding(x))
        return self.fc(steps[:, -1] + torch.cat([last[-2], last[-1]], 1))


class Sequences(nn.Module):
    """A GRU's state starts an RNN, and one layer is used twice."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(2, 4, 3, padding=2, dilation=2)
        self.gru = nn.GRU(4, 4, batch_first=True)
        self.rnn = nn.RNN(4, 4, batch_first=True)
        self.norm = nn.LayerNorm(4)
        self.mix = nn.Linear(4, 4)
        self.fc = nn.Linear(4, 3)

    def forward(self, x: Tensor) -> Tensor:
        x, state = self.gru(functional.gelu(self.conv(x)).transpose(1, 2))
        x = self.norm(self.rnn(x, state)[0])
        x = torch.softmax(x @ x.transpose(1, 2) / 2, -1) @ x
        x = self.mix(torch.tanh(self.mix(x.reshape(-1, 4)))).view(x.size(0), -1, 4)
        return self.fc(x.amax(1))


class Oddities(nn.Module):
    """What has no single layer in Keras."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1))
        self.conv = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect")
        self.norm = nn.GroupNorm(2, 8)
        self.slope = nn.PReLU(8)
        self.gamma = nn.Parameter(torch.rand(8, 1, 1))
        self.up = nn.ConvTranspose2d(2, 2, 3, 2, 1, 1)
        self.instance = nn.InstanceNorm2d(2, affine=True)

    def forward(self, x: Tensor) -> Tensor:
        x = self.slope(self.norm(self.conv((x - self.centre) / 2))) * self.gamma
        x = functional.max_pool2d(x, 3, 2, ceil_mode=True) + functional.avg_pool2d(
            x, 3, 2, 1, False, False
        )
        x = x.view(-1, 2, 4, 4, 4).transpose(1, 2).reshape(-1, 8, 4, 4)
        left, right = x.chunk(2, 1)
        x = functional.pixel_shuffle(
            torch.cat([functional.silu(right), functional.leaky_relu(left)], 1), 2
        )
        x = functional.interpolate(x, size=(5, 6), mode="bilinear", align_corners=True)
        x = functional.interpolate(functional.avg_pool2d(x, 3, 1, 1), scale_factor=2)
        return self.instance(self.up(functional.pad(x, (1, -2, 0, 1), value=0.5)[:, :, 1::2]))


def graph_of(
    opset: int,
    shape: list[Any],
    steps: list[Any],
    weights: dict[str, Any],
    lists_weights: bool = False,
) -> onnx.ModelProto:
    """Each step is (operator, inputs, output, attributes)."""
    nodes = [
        helper.make_node(op, inputs.split(" "), [output], **attributes)
        for op, inputs, output, attributes in steps
    ]
    tensors = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
    if lists_weights:
        inputs += [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    return helper.make_model(
        helper.make_graph(nodes, "model", inputs, [output], tensors),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=3 if lists_weights else 8,
    )


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(0, 0.4, shape).astype("float32")


def opset_7() -> onnx.ModelProto:
    """As Caffe2 and CNTK wrote: a batch of 1, and attributes that later became inputs."""
    steps = [
        ("Pad", "x", "a", {"pads": [0, 0, 1, 0, 0, 0, 0, 1], "mode": "edge"}),
        ("Conv", "a conv_weight", "b", {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ("Add", "b conv_bias", "c", {}),
        ("BatchNormalization", "c bn_gamma beta mean variance", "d", {"spatial": 1}),
        ("Clip", "d", "e", {"min": -0.5, "max": 1.5}),
        ("Upsample", "e", "f", {"scales": [1.0, 1.0, 2.0, 2.0]}),
        ("Slice", "f", "g", {"axes": [2, 3], "starts": [1, 0], "ends": [-1, 8]}),
        ("MaxPool", "g", "h", {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1, 1, 1, 1]}),
        ("Dropout", "h", "i", {"ratio": 0.25}),
        ("Reshape", "i flat", "j", {}),
        ("Reshape", "fc_weight matrix", "w", {}),
        ("Gemm", "j w fc_bias", "k", {"transB": 1}),
        ("Unsqueeze", "k", "l", {"axes": [2, 3]}),
        ("Softmax", "l", "m", {}),
        ("Squeeze", "m", "y", {"axes": [2, 3]}),
    ]
    weights = {
        "conv_weight": normal(4, 1, 2, 2),
        "conv_bias": normal(4, 1, 1),
        "bn_gamma": normal(4) + 1,
        "beta": normal(4),
        "mean": -normal(4),
        "variance": normal(4) ** 2 + 1,
        "flat": np.array([1, 36]),
        "matrix": np.array([3, 36]),
        "fc_weight": normal(3, 4, 3, 3),
        "fc_bias": normal(3),
    }
    return graph_of(7, [1, 1, 8, 8], steps, weights, lists_weights=True)


def unsupported() -> onnx.ModelProto:
    steps = [
        ("LRN", "x", "a", {"size": 3}),
        ("Relu", "a", "b", {}),
        ("Hardmax", "b", "c", {}),
        ("Hardmax", "c", "y", {}),
    ]
    return graph_of(13, ["batch", 3, 4, 4], steps, {})
