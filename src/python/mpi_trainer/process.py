"""A running `trainer`: its events, its commands and its messages."""

import contextlib
import json
import math
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import Any

from mpi_trainer.errors import INTERRUPTED, TrainerError
from mpi_trainer.program import environment

Event = dict[str, Any]
_ERROR_MARK = "trainer: "


class Process:
    """Leaving the `with` block ends it, and all ranks that it has started."""

    def __init__(
        self, command: list[str], say: Callable[[str], None], joins_job: bool = False
    ) -> None:
        # In a session of its own, Ctrl-C does not reach an mpirun, which would kill the ranks.
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=environment(joins_job),
            start_new_session=not joins_job,
        )
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._commands, self.output = self._child.stdin, self._child.stdout
        self._error: list[str] = []
        self._relay = threading.Thread(target=self._pass_on, args=(self._child.stderr, say))
        self._relay.start()
        self.pid = self._child.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._commands.close()
        self._child.terminate()
        try:
            self._child.wait(timeout=10)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._relay.join()
        self.output.close()

    def _pass_on(self, lines: Any, say: Callable[[str], None]) -> None:
        with lines:
            for line in lines:
                if self._error or line.startswith(_ERROR_MARK):
                    self._error.append(line.removeprefix(_ERROR_MARK).strip())
                else:
                    say(line.rstrip("\n"))

    def events(self) -> Iterator[Event]:
        for line in self.output:
            if not line.startswith('{"event"'):  # NCCL_DEBUG writes here too.
                print(line, end="")
                continue
            event: Event = json.loads(line)
            for name, value in event.get("scores", {}).items():
                event["scores"][name] = math.nan if value is None else value
            yield event

    def command(self, name: str, **arguments: Any) -> None:
        """Returns once it has been obeyed."""
        self._send({name: arguments})
        if next(self.events(), None) is None:
            self.wait()
            raise TrainerError(f"trainer has ended before it could {name}.")

    def go_on(self) -> None:
        self._send("continue")

    def _send(self, command: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` will say why.
            print(json.dumps(command, ensure_ascii=False), file=self._commands, flush=True)

    def ask_to_stop(self, number: int, pid: int | None = None) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid or self.pid, number)

    def wait(self) -> int:
        """Returns the exit code of a run that is done or interrupted, and raises for any other."""
        code = self._child.wait()
        self._relay.join()
        if code in (0, INTERRUPTED):
            return code
        if self._error:
            raise TrainerError(self._error[0], "\n".join(self._error[1:]))
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
            raise TrainerError(
                "trainer was killed, perhaps because the host ran out of memory.",
                'Pass a memory_limit such as "8GiB", or use fewer ranks.',
            )
        raise TrainerError(f"trainer has ended with the exit code {code}.", "See its messages.")
