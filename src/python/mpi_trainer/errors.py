"""What `fit` raises."""

import linecache
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

INTERRUPTED = 75


class TrainerError(RuntimeError):
    """Says what is wrong, and then what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}\n{remedy}".strip())
        self.cause = cause
        self.remedy = remedy


class Interrupted(SystemExit):
    """A signal or a time limit has stopped the run, which is saved. A script that does not catch
    this ends with the exit code 75, so that a batch job can put itself back in the queue."""

    def __init__(self) -> None:
        super().__init__(INTERRUPTED)


def users_line(frames: Iterable[Any]) -> str:
    """Of the innermost frame that is the user's own code, or else of a library's on top of the
    framework. The frames run from the outermost, as `traceback` gives them."""
    frameworks = {"keras", "tf_keras", "tensorflow", "torch", "jax", "mpi_trainer"}
    standard_library = sysconfig.get_path("stdlib")
    for frame in reversed(list(frames)):
        path = Path(frame.filename)
        is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
        if is_installed and frameworks & set(path.parts):
            continue
        if path.is_relative_to(Path(__file__).parent) or path.name.startswith("<eval"):
            continue
        if is_installed or not path.is_relative_to(standard_library):
            line = linecache.getline(frame.filename, frame.lineno).strip()
            return f"{path}:{frame.lineno}" + f", in `{line}`" * bool(line)
    return "the model"
