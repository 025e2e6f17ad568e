#!/usr/bin/env python3
"""Holds full-size stock models to PyTorch: onnx_stock.py build/trainer [NAME]...

It needs torch, onnxscript, timm, torchvision and transformers. A name is one of timm's, `tv.` and
one of torchvision's, or one of the two on the Hugging Face hub. The default is thirty families.
They have random weights, and the two exporters take turns. After one step of SGD, the weights go
back through a strict `load_state_dict`. The hub's models take ten steps of Adam, whose losses are
compared too.
"""

import csv
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

FAMILIES = """
resnetv2_50 resnest14d densenet121 efficientnetv2_rw_t mobilenetv4_conv_small ghostnet_100
regnetz_b16 repvgg_a0 nfnet_l0 deit_tiny_distilled_patch16_224 cait_xxs24_224 xcit_nano_12_p16_224
levit_128s mobilevit_xxs poolformer_s12 pvt_v2_b0 maxvit_nano_rw_256 coatnet_nano_rw_224
convnextv2_atto mixer_s32_224 edgenext_xx_small swinv2_tiny_window8_256 focalnet_tiny_srf
eva02_tiny_patch14_224 tv.shufflenet_v2_x0_5 tv.squeezenet1_1 tv.googlenet tv.vit_b_32 tv.swin_t
tv.mnasnet0_5
""".split()  # noqa: SIM905
SAMPLES = 4


def build(name: str) -> tuple[Any, Tensor]:
    import timm
    import torchvision
    import transformers

    if name == "distilbert/distilgpt2":
        module = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
        return module, torch.randint(1000, (SAMPLES, 64))
    size = (3, 224, 224)
    if "/" in name:
        module = transformers.AutoModelForImageClassification.from_pretrained(name)
        return module, torch.randn(SAMPLES, *size)
    if name.startswith("tv."):
        module = torchvision.models.get_model(name[3:], num_classes=10)
    else:
        module = timm.create_model(name, num_classes=10)
        size = module.pretrained_cfg["input_size"]
    for parameter in module.parameters():  # Zeros, as in a layer scale, would hide whole branches.
        parameter.data += 0.02 * torch.randn_like(parameter)
    # With batch norm's first statistics, a deep network's outputs are mostly rounding.
    torch.optim.swa_utils.update_bn([torch.randn(SAMPLES, *size)], module)
    return module, torch.randn(SAMPLES, *size)


def logits_of(module: Any, x: Tensor) -> Any:
    result = module(x)
    return getattr(result, "logits", result)


def error(ours: Tensor, theirs: Tensor) -> float:
    return float((ours - theirs).norm() / theirs.norm())


def check(program: str, name: str, is_dynamo: bool, folder: Path) -> str:
    def run(*arguments: object) -> None:
        command = [program, *map(str, arguments)]
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)

    def parameters() -> Tensor:
        return torch.cat([each.detach().flatten() for each in module.parameters()]).double()

    def load(file: str = "after.safetensors", strict: bool = True) -> Any:
        state = module.state_dict()  # MNASNet wants the version that this carries.
        state.clear()
        state.update(load_file(folder / file))
        return module.load_state_dict(state, strict=strict)

    torch.manual_seed(0)
    module, x = build(name)
    is_pretrained = "/" in name
    with torch.no_grad():
        expected = logits_of(module.eval(), x)
    y = torch.randint(10, expected.shape[:-1])
    numpy.savez(folder / "data.npz", x=x, y=y)
    state = {key: value.clone().contiguous() for key, value in module.state_dict().items()}
    save_file(state, folder / "before.safetensors")
    options: dict[str, Any] = {"optimize": False, "do_constant_folding": False, "verbose": False}
    torch.onnx.export(module, (x[:2],), folder / "model.onnx", dynamo=is_dynamo, **options)

    job = ["--model", "model.onnx", "--data", "data.npz"]
    run("predict", *job, "--out", "ours.npy")
    line = f"outputs {error(torch.from_numpy(numpy.load(folder / 'ours.npy')), expected):.0e}"

    steps, rate = (10, 2e-5) if is_pretrained else (1, 0.1)
    job += ["--optimizer", "{Adam: {epsilon: 1e-12}}" if is_pretrained else "sgd"]
    job += ["--learning-rate", str(rate), "--loss", "sparse_categorical_crossentropy"]
    run(*job, "--epochs", steps, "--out", "run")
    for layer in module.modules():  # Dropout stays off, as it is in the file.
        layer.training = isinstance(layer, nn.modules.batchnorm._BatchNorm)
    optimizer: Any = torch.optim.SGD(module.parameters(), rate)
    if is_pretrained:
        optimizer = torch.optim.Adam(module.parameters(), rate, eps=1e-12)
    before, losses = parameters(), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = functional.cross_entropy(logits_of(module, x).flatten(0, -2), y.flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    rows = csv.DictReader((folder / "run/history.csv").read_text().splitlines())
    worst = max(abs(float(row["loss"]) / loss - 1) for row, loss in zip(rows, losses, strict=True))
    line += f", losses {worst:.0e}"

    theirs, back = parameters(), ["--model", "run/last.h5", "--out", "after.safetensors"]
    run("export", *back, "--layout", "torch")
    if load(strict=False) != ([], []):
        line += ", with --state-dict"
        run("export", *back, "--layout", "torch", "--state-dict", "before.safetensors")
    load(strict=True)
    change = error(parameters() - before, theirs - before)
    line += f", change {change:.0e}"
    if change <= 5e-3 or is_pretrained:
        return line

    # Rounding flips some ReLUs. Both sides are then held to float64.
    ours = parameters()
    load("before.safetensors")
    module.double().zero_grad()
    functional.cross_entropy(logits_of(module, x.double()), y).backward()
    optimizer.step()
    errors = [error(side - before, parameters() - before) for side in (ours, theirs)]
    return "{}; against float64 {:.0e}, and PyTorch's {:.0e}".format(line, *errors)


def main(program: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    for name in names or FAMILIES:
        is_dynamo = name not in FAMILIES[::2]
        with tempfile.TemporaryDirectory() as folder:
            try:
                line = check(str(Path(program).resolve()), name, is_dynamo, Path(folder))
            except subprocess.CalledProcessError as refusal:
                line = refusal.stderr[refusal.stderr.find("trainer:") :]
        print(f"{name} ({'dynamo' if is_dynamo else 'TorchScript'}): {line}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
