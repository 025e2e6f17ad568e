"""Records in timm/ what timm's ResNets compute. They are narrow, to keep the files small.

With `--check TRAINER FOLDER`, it compares the full networks instead: ResNet-18 and 50 with the
weights that launch/download-weights.sh has put into FOLDER, and ResNet-34 with random ones.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import create_model
from timm.models.resnet import make_blocks
from torch import nn

WIDTH, CLASSES = 2, 5


def normalized(pixels: Any) -> Any:
    mean, deviation = torch.tensor(IMAGENET_DEFAULT_MEAN), torch.tensor(IMAGENET_DEFAULT_STD)
    return ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)


def shake_batch_norms(model: Any) -> None:
    """timm starts each block's last gamma at zero, which would hide the block."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1)
            layer.bias.data.uniform_(0, 0.3)
            layer.running_mean.uniform_(-0.2, 0.2)
            layer.running_var.uniform_(0.8, 1.5)


def narrow(name: str) -> Any:
    model = create_model(name, num_classes=CLASSES)
    stages = [model.layer1, model.layer2, model.layer3, model.layer4]
    block = type(model.layer1[0])
    widths = [WIDTH << stage for stage in range(4)]
    for key, stage in make_blocks([block] * 4, widths, [len(s) for s in stages], WIDTH)[0]:
        setattr(model, key, stage)
    model.conv1 = nn.Conv2d(3, WIDTH, 7, stride=2, padding=3, bias=False)
    model.bn1 = nn.BatchNorm2d(WIDTH)
    model.fc = nn.Linear(widths[-1] * block.expansion, CLASSES)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    shake_batch_norms(model)
    return model


def fine_tune(model: Any, x: Any, y: Any) -> None:
    """Two steps of the job in fine_tuning_test.cpp."""
    model.train()
    for name, layer in model.named_modules():
        if name == "conv1" or name.startswith(("layer2", "layer3.0.bn")):
            layer.eval().requires_grad_(False)
    body = [p for name, p in model.named_parameters() if not name.startswith("fc")]
    groups = [{"params": body, "lr": 0.025}, {"params": model.fc.parameters(), "lr": 0.1}]
    optimizer = torch.optim.SGD(groups)
    for _ in range(2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(normalized(x)), y).backward()
        optimizer.step()


def record(folder: Path) -> None:
    x, y = torch.randint(0, 256, (4, 38, 45, 3)).float(), torch.tensor([0, 3, 4, 1])
    expected = {"x": x.half(), "y": y}
    for name, dtype in ("resnet50", torch.half), ("resnet34", torch.bfloat16), ("resnet18", None):
        model = narrow(name).to(dtype)
        save_file(model.state_dict(), folder / f"{name}.safetensors")
        expected[name] = model.float().eval()(normalized(x)).detach().double()
    stages = model.forward_intermediates(normalized(x), intermediates_only=True)[-4:]
    for number, stage in enumerate(stages):
        expected[f"stage{number}"] = stage.detach().permute(0, 2, 3, 1).contiguous()
    save_file(expected, folder / "expected.safetensors")
    fine_tune(model, x, y)
    save_file(model.state_dict(), folder / "trained.safetensors")


def check(trainer: Path, published: Path, scratch: Path) -> None:
    x = torch.randint(0, 256, (2, 224, 224, 3)).float()
    np.save(scratch / "x.npy", x.numpy())
    for depth in 18, 34, 50:
        model = create_model(f"resnet{depth}").eval()
        weights = published / f"resnet{depth}.a1_in1k.safetensors"
        if depth == 34:
            shake_batch_norms(model)
            weights = scratch / "random.safetensors"
            save_file(model.state_dict(), weights)
        model.load_state_dict(load_file(weights))
        (scratch / "model.yaml").write_text(
            "- Input: {shape: [224, 224, 3]}\n"
            f"- ResNet{depth}: {{weights: '{weights}', classifier_activation: linear}}\n"
        )
        for command in (
            ["predict", "--data", "x.npy", "--out", "logits.npy"],
            ["export", "--layout", "timm", "--out", "back.safetensors"],
        ):
            subprocess.run([trainer, *command, "--model", "model.yaml"], cwd=scratch, check=True)
        expected = model(normalized(x)).detach().numpy()
        distance = np.linalg.norm(np.load(scratch / "logits.npy") - expected)
        print(f"ResNet-{depth}: {distance / np.linalg.norm(expected):.1e}")
        assert distance <= 1e-4 * np.linalg.norm(expected)
        back = create_model(f"resnet{depth}").eval()
        back.load_state_dict(load_file(scratch / "back.safetensors"))
        assert np.array_equal(back(normalized(x)).detach().numpy(), expected)


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1:2] == ["--check"]:
        with tempfile.TemporaryDirectory() as temporary:
            check(Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve(), Path(temporary))
    else:
        record(Path(__file__).parents[1] / "timm")
