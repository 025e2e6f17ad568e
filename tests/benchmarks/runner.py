"""Runs commands within one budget of time, and leaves none of their processes behind."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from networks import Command

PASSED, FAILED, SKIPPED, UNFINISHED = "passed", "failed", "skipped", "unfinished"


@dataclass
class Output:
    out: str = ""
    err: str = ""


class StepError(Exception):
    """Ends one step of a check with this status. The other steps go on."""

    def __init__(self, reason: str, status: str = FAILED, out: str = "") -> None:
        super().__init__(reason)
        self.status, self.out = status, out


def end_session(leader: "subprocess.Popen[bytes]") -> None:
    """mpirun and the tests give their children groups of their own, but all share the session."""
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == leader.pid:
                os.kill(int(entry.name), signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # A hung driver may not let go of it.
        leader.wait(1)


class Runner:
    """Times are given as shares of the budget. Any thread may run a command."""

    def __init__(self, seconds: float, log: Callable[[str], None]) -> None:
        # The rest is for starting, clearing up and the report.
        self.seconds = seconds - min(4, seconds / 4)
        self.start = time.monotonic()
        self.log = log

    def stop(self) -> None:
        self.seconds = 0

    def run(
        self,
        command: Command,
        until: float,
        longest: float = 1,
        codes: Collection[int] = (0,),
        variables: dict[str, str] | None = None,
    ) -> Output:
        """Ends it when `until` of the budget is spent, or when it has taken `longest` itself."""
        words = [str(word) for word in command]
        began = time.monotonic()

        def is_late() -> bool:
            end = min(self.start + until * self.seconds, began + longest * self.seconds)
            return time.monotonic() >= end

        if is_late():
            raise StepError("no time was left for it.", UNFINISHED)
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                process = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    env=os.environ | (variables or {}),
                    start_new_session=True,
                )
            except OSError as error:
                raise StepError(f"{error}.") from error
            while (code := process.poll()) is None and not is_late():
                time.sleep(0.01)
            end_session(process)
            for stream in (out, err):
                stream.seek(0)
            output = Output(*(stream.read().decode(errors="replace") for stream in (out, err)))

        ending = "ran out of time" if code is None else f"ended with code {code}"
        ending += f" after {time.monotonic() - began:.1f} s"
        self.log(f"$ {shlex.join(words)}\n{output.out[-8000:]}{output.err[-8000:]}[{ending}]\n\n")
        if code is None:
            raise StepError(f"it {ending}.", UNFINISHED, output.out)
        if code not in codes:
            last_lines = (output.err.strip() or output.out).strip().splitlines()[-8:]
            raise StepError("\n".join([f"it {ending}:", *last_lines]), FAILED, output.out)
        return output
