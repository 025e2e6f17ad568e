"""A peer as a process that stays warm, and sleeps until it is asked for some steps."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from networks import Command, Problem, python_for

# They keep glibc from returning each step's tensors to the system.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class Peer:
    """`launchers` has an entry for each rank: what stands before Python in its command."""

    def __init__(
        self, library: str, problem: Problem, options: Sequence[str], launchers: Sequence[Command]
    ) -> None:
        script = Path(__file__).with_name(f"{library}_peer.py")
        arguments = [python_for(library), script, problem.folder, problem.loss, problem.batch]
        self.log = problem.folder / "peer.log"
        with self.log.open("a") as log:
            self.ranks = [
                subprocess.Popen(
                    [str(word) for word in [*launcher, *arguments, *options]],
                    env=os.environ
                    | ALLOCATOR
                    | {"RANK": str(rank), "WORLD_SIZE": str(len(launchers))},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                )
                for rank, launcher in enumerate(launchers)
            ]
        self.first_loss = self.answer()

    def answer(self) -> float:
        # Some versions of Gloo greet on the standard output.
        lines = [
            next((line for line in rank.stdout if not line.startswith("[Gloo]")), "")
            for rank in self.ranks
            if rank.stdout
        ]
        if not all(lines):
            self.close()
            raise RuntimeError(self.log.read_text()[-2000:])
        return float(json.loads(lines[0]))

    def step_seconds(self, steps: int) -> float:
        for rank in self.ranks:
            print(steps, file=rank.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        for rank in self.ranks:
            rank.kill()
            rank.wait()


def own_problem() -> Problem:
    return Problem(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))


def serve(first_loss: float, step: Callable[[], object], steps_a_call: int = 1) -> None:
    """A peer's side of it. `step` returns once its work is done."""
    for _ in range(2):
        step()
    print(json.dumps(first_loss), flush=True)
    for line in sys.stdin:
        seconds = []
        for _ in range(max(int(line) // steps_a_call, 3)):
            start = time.perf_counter()
            step()
            seconds.append((time.perf_counter() - start) / steps_a_call)
        print(statistics.median(seconds), flush=True)
