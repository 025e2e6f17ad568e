"""The files of gpu-check. They are up to date after each result, so an early end loses nothing."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from runner import FAILED, UNFINISHED, StepError

TITLE = "trainer's gpu-check"
FILES = (
    "report.txt",
    "results.json",
    "commands.log",
    "doctor.json",
    "profile.txt",
    "cudnn-device.json",
)
STEPS = ("doctor", "GPU tests", "two ranks", "speed", "cuDNN", "set-up")
SIDES = ("trainer", "--cuda-graph", "and --tune", "eager", "compiled")


@dataclass
class Result:
    step: str
    name: str
    status: str = FAILED
    detail: str = ""
    #: Of a timing: its network, precision, batch, side, step_seconds and mean_loss, and more.
    figures: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        detail = "".join(f"\n{'':12}{line}" for line in self.detail.splitlines())
        return f"{self.status:12}{self.step}: {self.name}{detail}"


def speed_table(timings: list[dict[str, Any]]) -> str:
    rows: dict[str, dict[str, float]] = {}
    for timing in timings:
        case = "{network:10}{precision:6}{batch:6}".format(**timing)
        rows.setdefault(case, {})[timing["side"]] = 1e3 * timing["step_seconds"]

    def cell(value: float | None) -> str:
        return f"{value:14.2f}" if value else f"{'-':>14}"

    lines = [
        "Milliseconds for an Adam step, in trainer and in PyTorch. The last two columns are the",
        "speed of trainer over torch.compile's, without and with --cuda-graph.\n",
        f"{'network':16}{'batch':>6}"
        + "".join(f"{name:>14}" for name in (*SIDES, "without", "with")),
    ]
    for case, times in rows.items():
        ratios = [
            times.get("compiled", 0) / times[side] if side in times else None for side in SIDES[:2]
        ]
        lines.append(case + "".join(map(cell, [*map(times.get, SIDES), *ratios])))
    return "\n".join(lines)


class Report:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card: str | None = None
        self.results: list[Result] = []
        self.lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        earlier = [folder / name for name in FILES if (folder / name).exists()]
        text = folder / "report.txt"
        if earlier and not (text.exists() and text.read_bytes().startswith(TITLE.encode())):
            raise FileExistsError(f"{earlier[0]} is not from an earlier check")
        for file in earlier:
            file.unlink()
        text.write_text(TITLE)

    def begin(self, card: str | None) -> None:
        self.card = card
        print(self.heading(), flush=True)

    def heading(self) -> str:
        place = self.card or "the CPU. There is no GPU, and nothing here says anything about one"
        return f"{TITLE}, on {place}.\n"

    def save(self, name: str, text: str) -> None:
        """Adds to one of the files."""
        assert name in FILES
        with self.lock, (self.folder / name).open("a") as file:
            file.write(text)

    def log(self, text: str) -> None:
        self.save("commands.log", text)

    @contextmanager
    def check(self, step: str, name: str) -> Iterator[Result]:
        """The body sets the result's status. Whatever it raises ends only this check."""
        result = Result(step, name)
        try:
            yield result
        except StepError as error:
            result.status, result.detail = error.status, str(error)
        except Exception as error:
            result.status, result.detail = FAILED, repr(error)
        with self.lock:
            self.results.append(result)
            print(result, flush=True)
            self.write("The check did not come to its end.")

    def has_passed(self) -> bool:
        """Timings may run out of time, but no check of the results may."""
        return not any(
            result.status == FAILED or (result.status == UNFINISHED and result.step != "speed")
            for result in self.results
        )

    def write(self, verdict: str) -> str:
        self.results.sort(key=lambda result: STEPS.index(result.step))
        lines = [self.heading()]
        for step in STEPS:
            counts = Counter(result.status for result in self.results if result.step == step)
            lines.append(f"{step:12}" + ", ".join(f"{n} {status}" for status, n in counts.items()))
        timings = [result.figures for result in self.results if result.figures]
        summary = "\n".join([*lines, "", speed_table(timings), "", verdict])
        (self.folder / "report.txt").write_text(
            "\n".join([summary, "", *map(str, self.results), ""])
        )
        document = {"gpu": self.card, "verdict": verdict, "results": [*map(asdict, self.results)]}
        (self.folder / "results.json").write_text(json.dumps(document, indent=1))
        return summary

    def finish(self) -> str:
        if self.has_passed():
            return self.write("No check failed.")
        return self.write("Some checks failed or did not finish: see commands.log.")
