"""Where `trainer` is, and how it is started."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpi_trainer.errors import TrainerError

BUNDLED = Path(__file__).parent / "bundle" / "bin"


@dataclass(frozen=True)
class Launcher:
    """The `mpirun` or `srun` that has started a copy of this script for each rank."""

    rank: int
    local_rank: int
    size: int
    job: str

    @staticmethod
    def detect() -> "Launcher | None":
        # Under mpirun, SLURM's variables describe mpirun's daemons and not the ranks.
        for names in (
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
            ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
        ):
            if all(name in os.environ for name in names):
                rank, local_rank, size = (int(os.environ[name]) for name in names)
                job = os.environ.get("PMIX_NAMESPACE") or str(os.getppid())
                return Launcher(rank, local_rank, size, job) if size > 1 else None
        return None


def find_program() -> str:
    bundled = BUNDLED / "trainer"
    found = os.environ.get("TRAINER_PROGRAM") or (str(bundled) if bundled.exists() else "trainer")
    if path := shutil.which(found):
        return path
    raise TrainerError(
        f"the program {found} is not here.",
        "Install the wheel of mpi-trainer, or set TRAINER_PROGRAM to a build's trainer.",
    )


def environment(joins_job: bool) -> dict[str, str]:
    """Unless it joins the launcher's job, the program must not take itself for one of its ranks."""
    variables = {"TORCH_PYTHON": sys.executable, **os.environ}
    if joins_job:
        # PMIx's usual store forgets a rank once it has left MPI, so a second fit could not join.
        return {"PMIX_MCA_gds": "hash", **variables}
    marks = ("PMIX_", "PMI_", "SLURM_STEP_") + ("OMPI_",) * ("OMPI_COMM_WORLD_SIZE" in variables)
    return {name: value for name, value in variables.items() if not name.startswith(marks)}


def command_for_ranks(ranks: int | None, flags: Mapping[str, Any]) -> list[str]:
    """On this host. The default is one rank for each GPU."""
    program = find_program()
    if ranks is None:
        wants_all = "gpus" not in flags and flags.get("device") != "cpu" and _has_gpus()
        return [program, *["--gpus=all"] * wants_all]
    if ranks == 1:
        return [program]
    mpirun = shutil.which("mpirun", path=Path(program).parent) or shutil.which("mpirun")
    if not mpirun:
        raise TrainerError("several ranks need mpirun.", "Install Open MPI (Debian: openmpi-bin).")
    placement = ["-np", str(ranks), "--host", f"localhost:{ranks}", "--oversubscribe"]
    as_root = ["--allow-run-as-root"] * (os.geteuid() == 0)
    return [mpirun, "--quiet", *placement, "--bind-to", "none", *as_root, program]


def _has_gpus() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return False
    return b"GPU " in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    """`memory_limit="8GiB"` becomes `--memory-limit=8GiB`."""
    words = []
    for key, value in settings.items():
        flag = "--" + key.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words.append(f"{flag}={_as_text(value)}")
    return words


def _as_text(value: Any) -> str:
    is_list = isinstance(value, list | tuple)
    if is_list and all(isinstance(item, int) or item is None for item in value):
        return ",".join(map(str, value))
    return json.dumps(value) if is_list or isinstance(value, dict) else str(value)


def run_bundled() -> None:
    """The commands that the wheel puts on the path: trainer and trainer-mpirun."""
    program = BUNDLED / Path(sys.argv[0]).name.removeprefix("trainer-")
    os.execve(program, [str(program), *sys.argv[1:]], environment(joins_job=True))
