"""The progress bar and the program's messages, in a terminal or a notebook."""

import shutil
import sys
import threading
from typing import Any

from mpi_trainer.history import History


def is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class Display:
    """`verbose` is Keras's: 0 for notes only, 1 with a progress bar, and 2 without."""

    def __init__(self, verbose: int | str) -> None:
        self.is_quiet = not verbose
        # A notebook paints standard error red.
        self._stream = sys.stdout if is_notebook() else sys.stderr
        self._has_bar = verbose in (1, "auto") and (is_notebook() or self._stream.isatty())
        self._shown = 0
        self._lock = threading.Lock()

    def say(self, line: str) -> None:
        self._replace_bar(line, "\n")

    def show_progress(self, event: dict[str, Any], samples: int) -> None:
        if not self._has_bar:
            return
        done = event["samples"] / samples
        scores = ", ".join(f"{name} {value:.4g}" for name, value in event["scores"].items())
        bar = f"Epoch {event['epoch']} {'━' * round(20 * done):─<20} {done:4.0%} {scores}"
        self._replace_bar(bar[: shutil.get_terminal_size((120, 0)).columns - 1], "")

    def show_report(self, history: History) -> None:
        if is_notebook() and not self.is_quiet and (history.folder / "report.html").exists():
            sys.modules["IPython"].display.display_html(history.report_frame(), raw=True)

    def _replace_bar(self, text: str, end: str) -> None:
        with self._lock:
            start = "\r" if self._shown or not end else ""
            print(start + text.ljust(self._shown), end=end, file=self._stream, flush=True)
            self._shown = 0 if end else len(text)
