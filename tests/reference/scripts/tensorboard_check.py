#!/usr/bin/env python3
"""Checks that TensorBoard's own reader finds the values of history.csv in a run's folder.

pip install tensorboard && python tests/reference/scripts/tensorboard_check.py runs/001
"""

import csv
import math
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def check(run: Path) -> None:
    events = EventAccumulator(
        str(run / "tensorboard"), {"scalars": 0, "images": 0}, purge_orphaned_data=False
    ).Reload()
    with (run / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in rows[0].keys() - {"epoch"}:
        for row, event in zip(rows, events.Scalars(name), strict=True):
            if event.step != int(row["epoch"]) or not math.isclose(
                event.value, float(row[name]), rel_tol=1e-6
            ):
                sys.exit(f"{run}: {name} is {row[name]} in epoch {row['epoch']}, but not {event}")
    print(f"{run}: {len(rows)} epochs agree, beside {len(events.Tags()['images'])} pictures")


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        check(Path(folder))
