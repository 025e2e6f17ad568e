"""Jobs with several networks, against the same loops written in PyTorch.

The draws are given: they come with the data, as further inputs.
"""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from program import PROGRAM, trainer
from torch import nn
from torch.nn import functional

SIMULATED = PROGRAM.with_name("trainer_simulated")
STEPS, BATCH, RATE = 5, 8, 0.05


def read_state(file):
    contents = Path(file).read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    return {
        name: np.frombuffer(contents[start:][slice(*entry["data_offsets"])], np.float32)
        for name, entry in json.loads(contents[8:start]).items()
        if entry.get("dtype") == "F32"
    }


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 4, 4, 2, 1), nn.Tanh(), nn.Flatten())
        self.mean, self.spread = nn.Linear(64, 3), nn.Linear(64, 3)

    def forward(self, x):
        features = self.body(x)
        return self.mean(features), self.spread(features)


def drawing(latent, last):
    return nn.Sequential(
        nn.Linear(latent, 32, bias=False), nn.Unflatten(1, (8, 2, 2)), nn.BatchNorm2d(8), nn.ReLU(),
        nn.ConvTranspose2d(8, 4, 4, 2, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU(),
        nn.ConvTranspose2d(4, 1, 4, 2, 1), last,
    )  # fmt: skip


def judging(classes):
    return nn.Sequential(
        nn.Conv2d(1, 4, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(4, 8, 4, 2, 1, bias=False),
        nn.BatchNorm2d(8), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(32, classes),
    )  # fmt: skip


def judged(logits, label):
    return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))


def dcgan():
    """Both networks stay in train(), so each moves its statistics in the other's phase too."""
    networks = {"generator": (drawing(6, nn.Tanh()), (6,)), "critic": (judging(1), (1, 8, 8))}
    return (
        networks,
        {"x2": (6,), "x3": (6,)},
        [
            (
                ["critic"],
                "binary_crossentropy(1, critic(x)) + binary_crossentropy(0, critic(generator(x2)))",
                lambda n, b: (
                    judged(n["critic"](b["x"]), 1) + judged(n["critic"](n["generator"](b["x2"])), 0)
                ),
            ),
            (
                ["generator"],
                "binary_crossentropy(1, critic(generator(x3)))",
                lambda n, b: judged(n["critic"](n["generator"](b["x3"])), 1),
            ),
        ],
    )


def vae():
    def loss(n, b):
        mean, log_variance = n["encoder"](b["x"])
        drawn = n["decoder"](mean + torch.exp(log_variance / 2) * b["x2"])
        divergence = 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum(-1).mean()
        return 8 * functional.binary_cross_entropy(drawn, b["x"]) + divergence

    formula = """
        mean, log_variance = encoder(x)
        drawn = decoder(mean + exp(log_variance / 2) * x2)
        divergence = 0.5 * sum(mean ** 2 + exp(log_variance) - 1 - log_variance, axis=-1)
        return 8 * binary_crossentropy(x, drawn) + divergence
    """
    networks = {"encoder": (Encoder(), (1, 8, 8)), "decoder": (drawing(3, nn.Sigmoid()), (3,))}
    return networks, {"x2": (3,)}, [(["encoder", "decoder"], formula, loss)]


def distillation():
    """No phase trains the teacher, so it is in eval()."""

    def loss(n, b):
        logits, soft = n["student"](b["x"]), functional.softmax(n["teacher"](b["x"]) / 2, -1)
        divergence = functional.kl_div(
            functional.log_softmax(logits / 2, -1), soft, reduction="batchmean"
        )
        return functional.cross_entropy(logits, b["y"]) + 4 * divergence

    formula = """
        logits = student(x)
        divergence = kl_divergence(softmax(teacher(x) / 2), softmax(logits / 2))
        return sparse_categorical_crossentropy(y, logits) + 4 * divergence
    """
    networks = {"teacher": (judging(3), (1, 8, 8)), "student": (judging(3), (1, 8, 8))}
    return networks, {}, [(["student"], formula, loss)]


def train_in_pytorch(modules, data, phases):
    trained = {name for names, _, _ in phases for name in names}
    for name, module in modules.items():
        module.train(name in trained)
    losses = np.zeros(len(phases))
    for step in range(STEPS):
        batch = {name: array[step * BATCH :][:BATCH] for name, array in data.items()}
        for position, (names, _, loss_of) in enumerate(phases):
            optimizer = torch.optim.SGD(
                [p for name in names for p in modules[name].parameters()], RATE
            )
            optimizer.zero_grad()
            loss = loss_of(modules, batch)
            loss.backward()
            optimizer.step()
            losses[position] += loss.item() / STEPS
    return losses


@pytest.mark.parametrize("recipe", [dcgan, vae, distillation])
def test_five_steps_are_pytorchs(recipe):
    torch.manual_seed(0)
    networks, noise, phases = recipe()
    modules = {name: module for name, (module, _) in networks.items()}
    data = {"x": torch.rand(STEPS * BATCH, 1, 8, 8), "y": torch.randint(3, (STEPS * BATCH,))}
    data |= {name: torch.randn(STEPS * BATCH, *shape) for name, shape in noise.items()}
    np.savez("data.npz", **{name: array.numpy() for name, array in data.items()})
    for name, (module, shape) in networks.items():
        example = (torch.randn(2, *shape),)
        torch.onnx.export(
            copy.deepcopy(module), example, f"{name}.onnx", optimize=False, verbose=False
        )
    job = {
        "networks": {name: f"{name}.onnx" for name in networks},
        "phases": [{"train": names, "loss": formula} for names, formula, _ in phases],
        "optimizer": {"SGD": {"learning_rate": RATE}},
    }
    Path("job.yaml").write_text(json.dumps(job))
    losses = train_in_pytorch(modules, data, phases)

    runs = [(PROGRAM, 1, "cpu"), (PROGRAM, 3, "cpu")]
    for program, ranks, device in runs + ([(SIMULATED, 2, "cuda")] if SIMULATED.exists() else []):
        flags = ["--data", "data.npz", "--batch-size", str(BATCH), "--no-shuffle", "--overwrite"]
        hardware = ["--device", device, "--precision", "fp32"]
        trainer("job.yaml", "--out", "run", *flags, *hardware, program=program, ranks=ranks)
        history = np.genfromtxt("run/history.csv", delimiter=",", names=True)
        assert history["loss"] == pytest.approx(losses.sum(), rel=1e-4)
        for name, module in modules.items():
            chosen = ["--model", "run/last.h5", "--network", name, "--layout", "torch"]
            trainer("export", *chosen, "--out", "state.safetensors")
            state = read_state("state.safetensors")
            for key, expected in module.state_dict().items():
                if expected.is_floating_point():
                    np.testing.assert_allclose(
                        state[key], expected.numpy().ravel(), 0, 1e-4, err_msg=f"{name}.{key}"
                    )
