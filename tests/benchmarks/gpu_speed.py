"""gpu-check's timings: ResNet-50, ViT-S and the reference networks, in trainer and in PyTorch."""

import csv
import json
import math
import shutil
import struct
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from gpu_report import Report, Result
from networks import CLASSES, NETWORKS, TRAINER, Command, nearest, python_for
from runner import FAILED, PASSED, SKIPPED, Runner, StepError

#: A batch that fills a large card, and the steps of a run. Those that matter most come first.
WORKLOADS = {
    "resnet50": (128, 60),
    "vit": (128, 60),
    "unet": (32, 100),
    "siamese": (512, 100),
    "vgg": (512, 100),
    "cnn224": (128, 100),
    "conv3d": (64, 100),
    "fashion": (2048, 300),
    "lstm": (2048, 100),
}
CPU_WORKLOAD = (2, 3)
RESNET = "[{Input: {name: x, shape: [224, 224, 3]}}, {ResNet50: {name: resnet}}]"
FLAGS = {"trainer": [], "--cuda-graph": ["--cuda-graph"], "and --tune": ["--cuda-graph", "--tune"]}
PEER: Command = [python_for("torch"), Path(__file__).with_name("gpu_peer.py")]
#: Kernels that were tuned while the checks shared the card must not be kept.
TORCH_VARIABLES = {"TORCHINDUCTOR_AUTOTUNE_LOCAL_CACHE": "0"}


def vit_layers(width: int = 384, heads: int = 6, depth: int = 12) -> list[Any]:
    """timm's vit_small_patch16_224, under its names."""

    def layer(kind: str, name: str, **arguments: Any) -> Any:
        return {kind: {"name": name, **arguments}}

    layers = [
        layer("Input", "x", shape=[224, 224, 3]),
        layer("Conv2D", "patch_embed.proj", filters=width, kernel_size=16, strides=16),
        layer("Reshape", "patches", target_shape=[196, width]),
        layer("Weight", "cls_token", shape=[1, width]),
        layer("Concatenate", "tokens", axis=1, inputs=["cls_token", "patches"]),
        layer("Weight", "pos_embed", shape=[197, width], value_initializer="RandomNormal"),
        layer("Add", "blocks.0", inputs=["tokens", "pos_embed"]),
    ]
    for block in range(depth):
        at = f"blocks.{block}"
        layers += [
            layer("LayerNormalization", f"{at}.norm1", epsilon=1e-6),
            layer("Dense", f"{at}.attn.qkv", units=3 * width),
            layer("Reshape", f"{at}.heads", target_shape=[197, 3, heads, width // heads]),
            *(
                layer("Expression", f"{at}.{i}", formula=f"x[:, :, {i}]", inputs=f"{at}.heads")
                for i in range(3)
            ),
            layer("ScaledDotProductAttention", f"{at}.attn", inputs=[f"{at}.{i}" for i in "012"]),
            layer("Reshape", f"{at}.joined", target_shape=[197, width]),
            layer("Dense", f"{at}.attn.proj", units=width),
            layer("Add", f"{at}.attended", inputs=[at, f"{at}.attn.proj"]),
            layer("LayerNormalization", f"{at}.norm2", epsilon=1e-6),
            layer("Dense", f"{at}.mlp.fc1", units=4 * width, activation="gelu"),
            layer("Dense", f"{at}.mlp.fc2", units=width),
            layer("Add", f"blocks.{block + 1}", inputs=[f"{at}.attended", f"{at}.mlp.fc2"]),
        ]
    return [
        *layers,
        layer("LayerNormalization", "norm", epsilon=1e-6),
        layer("Expression", "pooled", formula="x[:, 0]"),
        layer("Dense", "head", units=1000, activation="softmax"),
    ]


def write_npz(path: Path, arrays: dict[str, tuple[list[int], int]], random: Random) -> None:
    """Random bytes, as pictures are stored. Each array has a shape, and a bound for its values."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, (shape, bound) in arrays.items():
            header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {tuple(shape)}}}"
            start = b"\x93NUMPY\1\0" + struct.pack("<H", 118) + f"{header:117}\n".encode()
            values = random.randbytes(math.prod(shape))
            archive.writestr(
                f"{name}.npy", start + values.translate(bytes(i % bound for i in range(256)))
            )


@dataclass
class Workload:
    """A network with its first weights and one batch, as files that every side reads."""

    network: str
    folder: Path
    batch: int
    steps: int
    loss: str = CLASSES
    rescale: float = 1

    def write(self, runner: Runner) -> None:
        self.folder.mkdir()
        model = self.folder / "model.json"
        layout = []
        if self.network == "resnet50":
            model.write_text(RESNET)
            layout = ["--layout", "timm"]
        elif self.network == "vit":
            model.write_text(json.dumps(vit_layers()))
            self.rescale = 1 / 255
        else:
            shutil.copy(next(nearest("examples").glob(f"*/{self.network}.json")), model)
            self.loss = NETWORKS[self.network][0]
            self.rescale = 1 if "Rescaling" in model.read_text() else 1 / 255
        weights = self.folder / "weights.safetensors"
        runner.run([TRAINER, "export", "--model", model, "--out", weights, *layout], until=1)
        plan: Command = [TRAINER, "plan", "--json", "--model", model, "--device", "cpu"]
        layers = json.loads(runner.run([*plan, "--batch-size", 2], until=1).out)["layers"]
        arrays = {
            layer["name"]: ([self.batch, *layer["outputs"][0]], 256)
            for layer in layers
            if layer["type"] == "Input"
        }
        output = layers[-1]["outputs"][0]
        arrays["y"] = (
            ([self.batch], output[-1]) if self.loss == CLASSES else ([self.batch, *output], 2)
        )
        write_npz(self.folder / "data.npz", arrays, Random(0))


#: A workload in a precision.
Case = tuple[Workload, str]


class Speeds:
    def __init__(
        self,
        runner: Runner,
        report: Report,
        device: str,
        precisions: list[str],
        networks: list[str],
        folder: Path,
    ) -> None:
        self.runner, self.report, self.device = runner, report, device
        self.workloads = [
            Workload(name, folder / name, *(WORKLOADS[name] if device == "cuda" else CPU_WORKLOAD))
            for name in dict.fromkeys(networks)
        ]
        self.precisions = precisions
        self.why_no_torch = "PyTorch with timm cannot be started."

    def prepare(self) -> None:
        with self.report.check("set-up", "PyTorch") as result:
            try:
                answer = self.runner.run([*PEER, "--version"], 0.5, 0.15)
            except StepError as error:
                cause = str(error).splitlines()[-1]
                raise StepError(f"{self.why_no_torch}\n{cause}", SKIPPED) from error
            self.why_no_torch, result.status, result.detail = "", PASSED, answer.out
        ready = []
        for workload in self.workloads:
            with self.report.check("set-up", f"the files for {workload.network}") as result:
                workload.write(self.runner)
                ready.append(workload)
                result.status = PASSED
        self.workloads = ready

    def cases(self) -> list[Case]:
        return [
            (workload, precision) for precision in self.precisions for workload in self.workloads
        ]

    def run_peer(self, case: Case, until: float, **changes: Any) -> str:
        if self.why_no_torch:
            raise StepError(self.why_no_torch, SKIPPED)
        request = vars(case[0]) | {"precision": case[1], "device": self.device} | changes
        command = [*PEER, json.dumps(request, default=str)]
        return self.runner.run(command, until, 0.3, variables=TORCH_VARIABLES).out

    def compile_ahead(self, case: Case, until: float) -> None:
        with suppress(StepError):  # The timed run will meet the same, and report it.
            self.run_peer(case, until, sides=["compiled"], steps=1)

    @staticmethod
    def name_of(case: Case, side: str) -> str:
        return f"{case[0].network} in {case[1]}, {side}"

    @staticmethod
    def record(result: Result, case: Case, side: str, figures: dict[str, Any]) -> None:
        workload, precision = case
        identity = {"network": workload.network, "precision": precision, "batch": workload.batch}
        result.figures = identity | {"side": side} | figures
        result.status = PASSED if math.isfinite(figures["mean_loss"]) else FAILED
        result.detail = (
            f"{1e3 * figures['step_seconds']:.2f} ms; mean loss {figures['mean_loss']:.6g}"
        )

    def time_trainer(self, case: Case, side: str, plain: Result | None = None) -> Result:
        """A replayed graph must give the very loss of the `plain` run."""
        workload, precision = case
        out = workload.folder / "run"
        command: Command = [
            *(TRAINER, "--model", workload.folder / "model.json", "--loss", workload.loss),
            *("--data", workload.folder / "data.npz", "--rescale", str(workload.rescale)),
            *("--batch-size", workload.batch, "--repeat", workload.steps, "--no-shuffle"),
            *("--device", self.device, "--precision", precision, "--out", out, "--profile"),
        ]
        with self.report.check("speed", self.name_of(case, side)) as result:
            said = self.runner.run([*command, *FLAGS[side]], until=1, longest=0.2).err
            summary = json.loads((out / "summary.json").read_text())
            loss = float(
                next(csv.DictReader((out / "history.csv").read_text().splitlines()))["loss"]
            )
            figures = {"step_seconds": summary["median_step_seconds"], "mean_loss": loss}
            self.record(result, case, side, figures | {"summary": summary})
            result.detail += f"; bound by {summary['bottleneck']}"
            result.detail += "".join(
                f"\n{line}" for line in said.splitlines() if line.startswith("Note:")
            )
            if plain and plain.figures and plain.figures["mean_loss"] != loss:
                result.status = FAILED
                result.detail += "\nThe loss differs from that without --cuda-graph."
            if side == "trainer":
                self.report.save("profile.txt", f"== {self.name_of(case, side)}\n{said}\n")
        shutil.rmtree(out, ignore_errors=True)
        return result

    def time_torch(self, case: Case) -> None:
        """Both sides share a process, and the first one's figure outlives the second's failure."""
        sides = ["eager", "compiled"]
        failure = StepError("PyTorch gave no figure.")
        try:
            answers = self.run_peer(case, until=1, sides=sides)
        except StepError as error:
            answers, failure = error.out, error
        for side in sides:
            with self.report.check("speed", self.name_of(case, f"PyTorch {side}")) as result:
                lines = [
                    line for line in answers.splitlines() if line.startswith(f'{{"side": "{side}"')
                ]
                if not lines:
                    raise failure
                self.record(result, case, side, json.loads(lines[0]))

    def measure(self) -> None:
        for case in self.cases():
            self.time_trainer(case, "--cuda-graph", self.time_trainer(case, "trainer"))
            self.time_torch(case)
        for case in self.cases() if self.device == "cuda" else []:
            self.time_trainer(case, "and --tune")
