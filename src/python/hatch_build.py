"""Puts the program, its libraries and Open MPI into the wheel, as the bundle has them.

TRAINER_BUILD names a finished build. Without it, as under `pip install`, this builds the project.
"""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LAUNCH = Path(__file__).resolve().parents[2] / "launch"


class Bundle(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("TRAINER_BUILD")
        if not build:
            subprocess.run([LAUNCH / "build.sh", "-DTRAINER_TESTS=OFF"], check=True)
        self._scratch = tempfile.TemporaryDirectory()
        bundle = Path(self._scratch.name) / "bundle"
        subprocess.run(
            [LAUNCH / "bundle" / "gather.sh", bundle, build or LAUNCH.parent / "build"], check=True
        )
        (bundle / "bin" / "gpu-check").unlink()
        for unused in ("doc", "trainer"):
            shutil.rmtree(bundle / "share" / unused)
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False
        for file in bundle.rglob("*"):  # One by one, as a wheel can hold no links.
            if file.is_symlink():
                target = file.resolve()
                file.unlink()
                shutil.copy(target, file)
        build_data["force_include"][str(bundle)] = "mpi_trainer/bundle"
