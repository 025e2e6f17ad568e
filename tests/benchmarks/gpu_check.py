"""Checks trainer on a GPU, and times it beside PyTorch. launch/gpu-check.sh starts this.

It needs only Python's own library. PyTorch runs in other processes, so nothing that hangs or
crashes can cost the report.
"""

import argparse
import json
import math
import os
import signal
import struct
import sys
import tempfile
from array import array
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from gpu_report import Report
from gpu_speed import WORKLOADS, Speeds, write_npz
from networks import TRAINER, Command, mpirun, nearest, python_for
from runner import FAILED, PASSED, SKIPPED, Runner, StepError

#: All ranks are on this machine, and the GPU tests read the examples.
VARIABLES = {
    "NCCL_SOCKET_IFNAME": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "TRAINER_PROGRAM": str(TRAINER),
    "TRAINER_SOURCES": str(nearest("examples").parent),
    "PYTHONDONTWRITEBYTECODE": "1",
}
#: Batch norm takes the second communicator, and the gradients fill more than one bucket.
TWO_RANK_JOB = """
model:
  - Input: {shape: [8, 8, 3]}
  - Conv2D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - BatchNormalization
  - Activation: {activation: tanh}
  - Flatten
  - Dense: {units: 512, activation: tanh}
  - Dense: {units: 4, activation: softmax}
data: data.npz
rescale: 1/255
loss: sparse_categorical_crossentropy
optimizer: {SGD: {learning_rate: 0.02}}
precision: fp32
memory-limit: 1GiB
batch-size: 16
epochs: 2
"""


@dataclass
class Card:
    name: str
    has_bf16: bool = True
    free_gib: float = 0
    takes_several_processes: bool = True


def find_card(runner: Runner) -> Card | None:
    """It asks the driver, so that a trainer that cannot use the card fails its checks."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    if first in ("", "-1"):
        return None
    query = "--query-gpu=name,driver_version,compute_cap,memory.free,compute_mode"
    try:
        line = runner.run(["nvidia-smi", query, "--format=csv,noheader,nounits", "-i", first], 0.1)
        name, driver, capability, free, mode = line.out.strip().split(", ")
        free_gib = int(free) / 1024 if free.isdigit() else 0
        return Card(f"{name}, driver {driver}", float(capability) >= 8, free_gib, mode == "Default")
    except (StepError, ValueError):
        return Card("a GPU without a name") if Path("/dev/nvidiactl").exists() else None


class Checks:
    """Whether the results are right. Each must end within its share of the time."""

    def __init__(self, runner: Runner, report: Report, device: str, folder: Path) -> None:
        self.runner, self.report, self.device, self.folder = runner, report, device, folder

    def doctor(self) -> None:
        with self.report.check("doctor", "trainer doctor") as result:
            command: Command = [TRAINER, "doctor", "--json", "--device", self.device]
            answer = self.runner.run(command, until=0.45, codes=(0, 1)).out
            self.report.save("doctor.json", answer)
            findings = json.loads(answer)["findings"]
            result.status = FAILED if any(f["status"] == "failed" for f in findings) else PASSED
            result.detail = "\n".join(f"{f['status']}: {f['detail']}" for f in findings)

    def list_tests(self) -> list[str]:
        program = TRAINER.with_name("gpu_tests")
        names: list[str] = []
        with self.report.check("set-up", "the list of GPU tests") as result:
            if not program.exists():
                raise StepError(f"there is no {program}. launch/test.sh builds it.", SKIPPED)
            suite = ""
            for line in self.runner.run([program, "--gtest_list_tests"], 0.2).out.splitlines():
                if line.startswith("  "):
                    names.append(suite + line.split()[0])
                elif line:
                    suite = line.split()[0]
            result.status, result.detail = PASSED if names else FAILED, f"{len(names)} tests"
        # The doctor compares the operations too, so whole runs tell more.
        return sorted(names, key=lambda name: "Operations" in name)

    def test(self, name: str) -> None:
        """A process each, as a kernel's fault spoils all that its process does afterwards."""
        with self.report.check("GPU tests", name) as result:
            command: Command = [TRAINER.with_name("gpu_tests"), f"--gtest_filter={name}"]
            lines = self.runner.run(command, until=0.55, longest=0.25).out.splitlines()
            reasons = [lines[i + 1] for i, line in enumerate(lines) if line.endswith(": Skipped")]
            result.status, result.detail = SKIPPED if reasons else PASSED, " ".join(reasons)

    def weights_after(self, name: str, ranks: int, flags: Command) -> "array[float]":
        out = self.folder / name
        job: Command = [TRAINER, self.folder / "job.yaml", "--device", self.device, "--out", out]
        command = [*job, *flags]
        if ranks == 2:
            nccl = ["--gpus", "0,", "--collectives", "nccl"] if self.device == "cuda" else []
            # NCCL lets ranks share a card only if it takes them for two hosts.
            hosts = (["-np", "1", "env", f"NCCL_HOSTID=gpu-check-{rank}"] for rank in range(2))
            first, second = ([*host, *command, *nccl] for host in hosts)
            command = [*mpirun("-q", "--oversubscribe", "--bind-to", "none"), *first, ":", *second]
        variables = {"NCCL_NET": "Socket", "NCCL_DEBUG": "WARN"}
        self.runner.run(command, until=0.65, longest=0.15, variables=variables)
        return self.weights_of(out / "last.h5")

    def weights_of(self, model: Path) -> "array[float]":
        file = model.with_suffix(".safetensors")
        self.runner.run([TRAINER, "export", "--model", model, "--out", file], until=0.7)
        contents = file.read_bytes()
        return array("f", contents[8 + struct.unpack("<Q", contents[:8])[0] :])

    def two_ranks(self) -> None:
        step = "two ranks"
        link = "on one card over NCCL" if self.device == "cuda" else "over MPI"
        with self.report.check(step, f"{link}, against one rank") as result:
            (self.folder / "job.yaml").write_text(TWO_RANK_JOB)
            write_npz(
                self.folder / "data.npz", {"x": ([64, 8, 8, 3], 256), "y": ([64], 4)}, Random(0)
            )
            start = self.weights_of(self.folder / "job.yaml")
            alone = self.weights_after("one", 1, [])
            together = self.weights_after("two", 2, [])
            error = math.dist(alone, together) / math.dist(alone, start)
            result.status = PASSED if error <= 1e-3 else FAILED
            result.detail = f"the change of the weights differs by {error:.1e}; 1e-3 may"
        with self.report.check(step, "with --cuda-graph, bit for bit") as captured:
            if result.status != PASSED:
                raise StepError("the run without it has not passed.", SKIPPED)
            same = self.weights_after("captured", 2, ["--cuda-graph"]) == together
            captured.status = PASSED if same else FAILED


def describe_card(runner: Runner, report: Report, why_not: str) -> None:
    with report.check("cuDNN", "its description of the card") as result:
        if why_not:
            raise StepError(why_not, SKIPPED)
        script = Path(__file__).with_name("cudnn_device.py")
        answer = runner.run([python_for("torch"), script], until=1)
        report.save("cudnn-device.json", answer.out)
        result.status, result.detail = PASSED, f"cudnn-device.json, {answer.err.splitlines()[-1]}"


def check_all(runner: Runner, report: Report, networks: list[str], folder: Path) -> None:
    card = find_card(runner)
    report.begin(card.name if card else None)
    device = "cuda" if card else "cpu"
    checks = Checks(runner, report, device, folder)
    precisions = ["bf16", "tf32"] if card and card.has_bf16 else ["fp32"]
    speeds = Speeds(runner, report, device, precisions, networks, folder)

    # No check is timed, so they share the card. PyTorch meanwhile fills its compiler's cache.
    cores = len(os.sched_getaffinity(0))
    checkers = max(cores // 4, 1) if card and card.takes_several_processes else 1
    compilers = min(cores // 4, int(card.free_gib // 20)) if card and checkers > 1 else 0
    with ThreadPoolExecutor(checkers) as pool, ThreadPoolExecutor(max(compilers, 1)) as background:
        pool.submit(checks.doctor)
        for name in checks.list_tests():
            pool.submit(checks.test, name)
        pool.submit(checks.two_ranks)
        speeds.prepare()
        for case in speeds.cases() if compilers else []:
            background.submit(speeds.compile_ahead, case, until=0.35)

    # It comes last in worth, but takes seconds, and the timings take all that they are given.
    describe_card(runner, report, speeds.why_no_torch if card else "there is no GPU.")
    speeds.measure()


def main() -> None:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__.split(". ")[0] + ".")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for the report")
    parser.add_argument("minutes", type=float, nargs="?", default=8, metavar="MINUTES")
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < math.inf:
        parser.error("MINUTES must be a number above zero.")
    for name in set(arguments.networks) - set(WORKLOADS):
        parser.error(f"there is no network '{name}'. Choose among {', '.join(WORKLOADS)}.")
    try:
        report = Report(arguments.out)
    except OSError as error:
        parser.error(f"{error}. Name a new folder that you can write to.")

    os.environ.update(VARIABLES)
    runner = Runner(60 * arguments.minutes, report.log)
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: runner.stop())
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        check_all(runner, report, arguments.networks or list(WORKLOADS), Path(folder))
    print(f"\n{report.finish()}\nThe report is {arguments.out / 'report.txt'}")
    sys.exit(0 if report.has_passed() else 1)


if __name__ == "__main__":
    main()
