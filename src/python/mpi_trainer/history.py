"""What `fit` returns."""

import html
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class History:
    """`history` maps each score's name to its values, one for each of the epochs in `epoch`.
    `folder` holds the run's checkpoints and its report."""

    history: dict[str, list[float]] = field(default_factory=dict)
    epoch: list[int] = field(default_factory=list)
    folder: Path = field(default_factory=Path)

    def add(self, epoch: int, scores: dict[str, float]) -> None:
        self.epoch.append(epoch)
        for name, value in scores.items():
            self.history.setdefault(name, []).append(value)

    def report_frame(self) -> str:
        """The report, as HTML for a notebook."""
        page = html.escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return (
            f'<div><iframe srcdoc="{page}" style="width:100%;height:40em;border:0"></iframe></div>'
        )
